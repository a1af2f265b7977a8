package evidence

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// usageEvery is how often a subject's usage is written when nothing but its counts has changed.
	usageEvery = time.Hour
	// A newly used right is logged without waiting for a summary. If a crash kept it out of the log, a drafted
	// role would lack it. Such records are at least earlyUsageGap apart, and at most earlyUsageBurst in a row.
	earlyUsageGap   = 2 * time.Second
	earlyUsageBurst = 10
)

// Usage is all that one process has seen of a subject's rights and caches since it started, so a reader
// needs only its last. One that is too long for a line comes in several records with the same time.
type Usage struct {
	footprint.Usage
	// Part counts from 0. Parts is left out if there is only one.
	Part  int `json:"part,omitempty"`
	Parts int `json:"parts,omitempty"`
}

// started tells apart the usage before and after a reload that restarted the tap.
func (u *Usage) started() int64 {
	if len(u.Watched) == 0 {
		return 0
	}
	return u.Watched[0].From.Unix()
}

// UsageRecords returns the usage of each subject as it would be logged now, but never in parts.
func (l *Log) UsageRecords(snapshot *view.Snapshot) []Record {
	records := []Record{}
	for i := range snapshot.Subjects {
		subject := &snapshot.Subjects[i]
		if usage := subject.Footprint(); usage != nil {
			records = append(records, Record{
				Format: Format, Type: TypeUsage, Time: view.Stamp(snapshot.Taken), Subject: subject.Name,
				Cluster: l.options.Cluster, Instance: l.options.Instance, Run: l.run, Usage: &Usage{Usage: *usage},
			})
		}
	}
	return records
}

// loggedUsage is what is remembered of the last record of a subject's usage.
type loggedUsage struct {
	at       time.Time
	started  int64
	revision uint64
	caches   int
}

// hasNewRights reports whether a subject's use of rights has changed, and may be logged again by now.
func (l *Log) hasNewRights() bool {
	return slices.ContainsFunc(l.latest.Subjects, func(s view.Subject) bool {
		last := l.usages[s.Name]
		return s.Usage != nil && s.Usage.Revision != last.revision && l.latest.Taken.Sub(last.at) >= earlyUsageGap
	})
}

// logUsage writes the usage of each subject whose usage has changed or is due. If all is set, it writes every subject's.
func (l *Log) logUsage(all bool) {
	logged := map[string]loggedUsage{}
	for _, record := range l.UsageRecords(l.latest) {
		last := l.usages[record.Subject]
		next := loggedUsage{last.at, record.Usage.started(), record.Usage.Revision, len(record.Usage.Caches)}
		isDue := all || next != last || record.Time.Sub(last.at) >= usageEvery
		if isDue && record.Time.After(last.at) {
			next.at = record.Time
			for _, part := range split(record.Usage.Usage) {
				record.Usage = part
				l.enqueue(record)
			}
		}
		logged[record.Subject] = next
	}
	l.usages = logged
}

// split spreads the lists of a usage over parts that each fit in a line.
func split(whole footprint.Usage) []*Usage {
	first := &Usage{Usage: whole}
	first.Uses = nil
	first.Caches = nil
	parts := []*Usage{first}
	used := 0
	partFor := func(item any) *Usage {
		encoded, _ := json.Marshal(item) // plain data, which always encodes
		used += len(encoded) + 1
		if used > lineBudget {
			parts = append(parts, &Usage{})
			used = len(encoded)
		}
		return parts[len(parts)-1]
	}
	if whole.Rules != nil {
		first.Rules = &footprint.Rules{Read: whole.Rules.Read, Incomplete: whole.Rules.Incomplete}
		for _, namespace := range slices.Sorted(maps.Keys(whole.Rules.In)) {
			partFor(namespace).addRules(namespace) // a namespace without rules is recorded too
			for _, rule := range whole.Rules.In[namespace] {
				partFor(rule).addRules(namespace, rule)
			}
		}
	}
	for _, use := range whole.Uses {
		part := partFor(use)
		part.Uses = append(part.Uses, use)
	}
	for _, cache := range whole.Caches {
		part := partFor(cache)
		part.Caches = append(part.Caches, cache)
	}
	for i, part := range parts {
		if len(parts) > 1 {
			part.Watched = whole.Watched
			part.Part = i
			part.Parts = len(parts)
		}
	}
	return parts
}

func (u *Usage) addRules(namespace string, rules ...footprint.Rule) {
	if u.Rules == nil {
		u.Rules = &footprint.Rules{}
	}
	if u.Rules.In == nil {
		u.Rules.In = map[string][]footprint.Rule{}
	}
	u.Rules.In[namespace] = append(u.Rules.In[namespace], rules...)
}

// joinParts undoes split.
func joinParts(parts map[int]*Usage) *footprint.Usage {
	whole := parts[0]
	for i := 1; i < len(parts); i++ {
		whole.Uses = append(whole.Uses, parts[i].Uses...)
		whole.Caches = append(whole.Caches, parts[i].Caches...)
		if rules := parts[i].Rules; rules != nil {
			for namespace, own := range rules.In {
				whole.addRules(namespace, own...)
			}
		}
	}
	return &whole.Usage
}
