package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/load"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

var chosenCrowds = pflag.IntSlice("scope-rows", nil, "scopes, growth: the numbers of the rows to run, from 1; by default all")

// crowdMode says how stalewatch comes by its scopes.
type crowdMode int

const (
	tapped      crowdMode = iota // a client watches them through the tap
	oneSubject                   // a config file names them
	subjectEach                  // the same, with a subject for each namespace, so that each scope is a view
)

// crowd is many scopes of one object each.
type crowd struct {
	load.TenantOptions
	what       string
	namespaces int
	mode       crowdMode
	// limitMiB is the container's limit.
	limitMiB int
}

func (c crowd) scopes() int { return c.Resources * c.namespaces }

func (c crowd) config() string {
	numbered := func(prefix string, count int) (names []string) {
		for i := range count {
			names = append(names, fmt.Sprint(prefix, i))
		}
		return names
	}
	namespaces := numbered("tenant-", c.namespaces)
	if c.mode == oneSubject {
		namespaces = []string{strings.Join(namespaces, ", ")}
	}
	// The resources are in the core group, where a status is read only if its generation is declared.
	config := "version: 1\ndefaults: {status: {observedGeneration: [status.observedGeneration]}}\nsubjects:\n"
	for i, names := range namespaces {
		config += fmt.Sprintf("- {name: subject-%d, namespaces: [%s], resources: [%s]}\n", i, names, strings.Join(numbered("things", c.Resources), ", "))
	}
	return config
}

// manyScopes runs stalewatch under a memory limit, with thousands of small scopes that all change at once.
func (b *bench) manyScopes(t rig.T) {
	small := load.TenantOptions{Resources: 1, ObjectBytes: 20_000}
	large := load.TenantOptions{Resources: 1, ObjectBytes: 220_000}
	largeWithStatus := load.TenantOptions{Resources: 10, ObjectBytes: 220_000, Status: true}
	hundredLargerKinds := load.TenantOptions{Resources: 100, ObjectBytes: 20_000, Status: true}
	hundredKinds := load.TenantOptions{Resources: 100, ObjectBytes: 2000, Status: true}
	out := table{crowdHead()}
	for i, c := range []crowd{
		{small, "5,000 scopes of a 20 KB object, behind the tap", 5000, tapped, containerMiB},
		{large, "1,500 watches of a 220 KB object, behind the tap", 1500, tapped, containerMiB},
		{largeWithStatus, "1,500 scopes of a 220 KB object with a status", 150, oneSubject, containerMiB},
		{hundredLargerKinds, "5,000 scopes of a 20 KB object with a status, in 100 views", 50, oneSubject, containerMiB},
		{hundredKinds, "5,000 scopes of a 2 KB object with a status, in 5,000 views", 50, subjectEach, 256},
	} {
		if len(*chosenCrowds) == 0 || slices.Contains(*chosenCrowds, i+1) {
			b.progress("%s, in %d MiB", c.what, c.limitMiB)
			var r crowdResult
			b.within(t, func(t rig.T) { r = b.runCrowd(t, c, fmt.Sprint("scopes-", i+1)) })
			b.atMost("Peak RSS with "+c.what, "%.0f MiB", r.peakMiB, float64(c.limitMiB))
			if c.mode == tapped {
				b.verdict("Their requests that failed or were cut", fmt.Sprintf("%d of %d", r.failed, r.requests), "none", r.failed == 0)
			}
			out = append(out, r.row(c))
		}
	}
	out.print("Many small scopes, from a synthetic server")
}

// scopeCost compares 500 scopes with 5,000, under a limit that they all fit in.
func (b *bench) scopeCost(t rig.T) {
	const few, many, roomyMiB = 500, 5000, 2048
	out := table{crowdHead()}
	for i, c := range []crowd{
		{TenantOptions: load.TenantOptions{Resources: 1, ObjectBytes: 2000}, what: "behind the tap", mode: tapped},
		// A config file may give one subject no more than 200 namespaces.
		{TenantOptions: load.TenantOptions{Resources: 25, ObjectBytes: 2000, Status: true}, what: "with a status", mode: oneSubject},
		{TenantOptions: load.TenantOptions{Resources: 100, ObjectBytes: 2000, Status: true}, what: "with a status, each a view", mode: subjectEach},
	} {
		if len(*chosenCrowds) > 0 && !slices.Contains(*chosenCrowds, i+1) {
			continue
		}
		results := map[int]crowdResult{}
		for _, scopes := range []int{few, many} {
			sized := c
			sized.what = thousands(scopes) + " scopes " + c.what
			sized.namespaces = scopes / c.Resources
			sized.limitMiB = roomyMiB
			b.progress("%s", sized.what)
			b.within(t, func(t rig.T) { results[scopes] = b.runCrowd(t, sized, fmt.Sprintf("growth-%d-%d", i+1, scopes)) })
			out = append(out, results[scopes].row(sized))
		}
		moreKiB := 1024 * (results[many].peakMiB - results[few].peakMiB)
		moreScopes := results[many].followed - results[few].followed
		b.atMost("Peak RSS for each further scope "+c.what, "%.0f KiB", moreKiB/float64(moreScopes), 25)
		b.atMost("A scrape of 5,000 of them over one of 500", "%.1f", results[many].scrapeMs/results[few].scrapeMs, 15)
	}
	out.print("What a scope costs")
}

// crowdResult is what one run measured.
type crowdResult struct {
	peakMiB, scrapeMs    float64
	followed, millicores int
	// requests are those that went through the tap.
	requests, failed int64
}

func crowdHead() []string {
	return []string{"Case", "Limit, MiB", "Peak RSS, MiB", "Scopes followed", "Scrape, ms", "Millicores at rest"}
}

func (r crowdResult) row(c crowd) []string {
	return []string{
		c.what, strconv.Itoa(c.limitMiB), fmt.Sprintf("%.0f", r.peakMiB), thousands(r.followed), fmt.Sprintf("%.0f", r.scrapeMs), strconv.Itoa(r.millicores),
	}
}

func (b *bench) runCrowd(t rig.T, c crowd, profileName string) (r crowdResult) {
	server := load.StartTenants(t, c.TenantOptions)
	var flags []string
	if c.limitMiB != containerMiB {
		flags = append(flags, fmt.Sprintf("--memory-limit=%dMi", c.limitMiB))
	}
	if b.profiles != "" {
		flags = append(flags, "--web.pprof")
	}
	var sidecar *contender
	var client *load.Client
	if c.mode == tapped {
		var via cluster.Access
		sidecar, via = startTap(t, server.Access, append(flags, fmt.Sprint("--max-scopes=", c.scopes()))...)
		client = load.NewClient(t, via.Config())
		client.Watch(c.namespaces, "/api/v1/namespaces/tenant-%d/things0"+load.StreamingList)
	} else {
		sidecar = startStalewatch(t, shadow, "", server.Access, append(flags, "--config.file="+rig.File(t, "config.yaml", c.config()))...)
	}

	awaitFollowing(t, sidecar, server)
	for change := range 2 {
		server.Change()
		if client != nil {
			await(t, sidecar.Process, func() error {
				r.requests++
				if client.Ping() != nil {
					r.failed++
				}
				if client.Ended.Load() == 0 && client.Bytes.Load() < int64((change+2)*c.scopes()*c.ObjectBytes) {
					return errors.New("the change has not come through the tap")
				}
				return nil
			})
		}
	}
	// Every scope that has changed is verified within this time.
	const rest = 30 * time.Second
	time.Sleep(rest / 2)
	before := sidecar.CPUTime()
	time.Sleep(rest / 2)
	r.millicores = int(1000 * (sidecar.CPUTime() - before) / (rest / 2))
	r.followed = int(server.Followed.Load())
	_, r.scrapeMs = scrape(t, sidecar.url, 3)
	r.peakMiB = sidecar.PeakMiB()
	if client != nil {
		r.requests += int64(c.scopes())
		r.failed += client.Ended.Load()
	}
	b.saveCrowdProfiles(t, sidecar, profileName)
	return r
}

// awaitFollowing returns once the number of scopes that are followed has stopped growing.
func awaitFollowing(t rig.T, c *contender, server *load.Tenants) {
	await(t, c.Process, func() error {
		before := server.Followed.Load()
		time.Sleep(3 * time.Second)
		if now := server.Followed.Load(); now == 0 || now > before {
			return fmt.Errorf("%d scopes are followed, after %d", now, before)
		}
		return nil
	})
}

func (b *bench) saveCrowdProfiles(t rig.T, c *contender, name string) {
	if b.profiles == "" {
		return
	}
	for kind, page := range map[string]string{"heap": "heap?gc=1", "cpu": "profile?seconds=5"} {
		profile, err := rig.Page(nil, c.url+"/debug/pprof/"+page)
		rig.Check(t, err)
		rig.Check(t, os.WriteFile(filepath.Join(b.profiles, name+"."+kind+".pprof"), []byte(profile), 0o644))
	}
}
