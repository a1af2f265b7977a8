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

var chosenCrowds = pflag.IntSlice("scope-rows", nil, "scopes: the numbers of the rows to run, from 1; by default all")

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
	hundredKinds := load.TenantOptions{Resources: 100, ObjectBytes: 2000, Status: true}
	out := table{{"Case", "Limit, MiB", "Peak RSS, MiB", "Scopes followed", "Scrape, ms", "Millicores at rest"}}
	for i, c := range []crowd{
		{small, "5,000 scopes of a 20 KB object, behind the tap", 5000, tapped, containerMiB},
		{large, "1,500 watches of a 220 KB object, behind the tap", 1500, tapped, containerMiB},
		{largeWithStatus, "1,500 scopes of a 220 KB object with a status", 150, oneSubject, containerMiB},
		{hundredKinds, "5,000 scopes with a status, in 100 views", 50, oneSubject, containerMiB},
		{hundredKinds, "5,000 scopes with a status, in 5,000 views", 50, subjectEach, 256},
	} {
		if len(*chosenCrowds) == 0 || slices.Contains(*chosenCrowds, i+1) {
			b.progress("%s, in %d MiB", c.what, c.limitMiB)
			b.within(t, func(t rig.T) { out = append(out, b.runCrowd(t, c, i+1)) })
		}
	}
	out.print("Many small scopes, from a synthetic server")
}

func (b *bench) runCrowd(t rig.T, c crowd, number int) (row []string) {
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
	var pings, failed int64
	for change := range 2 {
		server.Change()
		if client != nil {
			await(t, sidecar.Process, func() error {
				pings++
				if client.Ping() != nil {
					failed++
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
	millicores := 1000 * (sidecar.CPUTime() - before) / (rest / 2)
	followed := int(server.Followed.Load())
	_, scrapeTime := scrape(t, sidecar.url, 3)

	peak := sidecar.PeakMiB()
	b.atMost("Peak RSS with "+c.what, "%.0f MiB", peak, float64(c.limitMiB))
	if client != nil {
		failed += client.Ended.Load()
		b.verdict("Their requests that failed or were cut", fmt.Sprintf("%d of %d", failed, pings+int64(c.scopes())), "none", failed == 0)
	}
	b.saveCrowdProfiles(t, sidecar, number)
	return []string{
		c.what, strconv.Itoa(c.limitMiB), fmt.Sprintf("%.0f", peak), thousands(followed), fmt.Sprintf("%.0f", scrapeTime), strconv.Itoa(int(millicores)),
	}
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

func (b *bench) saveCrowdProfiles(t rig.T, c *contender, number int) {
	if b.profiles == "" {
		return
	}
	for kind, page := range map[string]string{"heap": "heap?gc=1", "cpu": "profile?seconds=5"} {
		profile, err := rig.Page(nil, c.url+"/debug/pprof/"+page)
		rig.Check(t, err)
		rig.Check(t, os.WriteFile(filepath.Join(b.profiles, fmt.Sprintf("scopes-%d.%s.pprof", number, kind)), []byte(profile), 0o644))
	}
}
