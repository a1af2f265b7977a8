package evidence

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// The time between two summaries.
const (
	DefaultInterval = time.Minute
	MinInterval     = time.Second
	MaxInterval     = time.Hour
)

const (
	// An episode's start or end makes the next summary come early, but at least earlySummary after the last.
	earlySummary = 10 * time.Second
	// earlySummaryDelay is how long such a summary waits, so that it also shows what followed.
	earlySummaryDelay = 2 * time.Second
	// Episodes are limited to this rate and burst, and so are the other events taken together.
	eventsPerSecond, eventBurst = 5, 1000
	// These bound what may wait for a slow reader. A quarter is reserved for summaries, because they alone
	// are enough to prove a breach.
	queueLines, queueBytes = 2048, 2 << 20
	closeTimeout           = 2 * time.Second
	// maxListed caps the objects or fields of one record, and maxText each text in them.
	maxListed, maxText = 20, 320
)

// Options configures a Log.
type Options struct {
	Cluster, ClusterID string
	// Instance names this replica, and should outlast a restart. The default is the host name.
	Instance string
	Version  string
	// Interval defaults to DefaultInterval.
	Interval time.Duration
	// ObjectNames lets episodes name their objects.
	ObjectNames bool
}

// Log is a view.Observer that writes evidence records. None of its methods but Close waits for the
// writer: what does not fit in the queue is dropped and counted.
type Log struct {
	view.Observers // none: it ignores CanaryLag, since Lag counts the canary like any other change

	options Options
	run     string
	queue   chan string
	done    chan struct{}

	queued           atomic.Int64
	records, dropped atomic.Uint64

	mu                sync.Mutex
	seq               uint64
	closed            bool
	summary           summariser
	firstEpisodeEvent time.Time // when an episode first began or ended since the last summary
	digest            string
	latest            *view.Snapshot
	findings          findingLog
	episodes          openEpisodes
	usages            map[string]loggedUsage // by subject
	// Episodes have a limit of their own, so that a flood of heals or changes cannot hide one.
	episodeLimit, eventLimit *rate.Limiter
	// earlyUsages limits the usage records that come between two summaries.
	earlyUsages *rate.Limiter
}

// NewLog starts a log on w.
func NewLog(w io.Writer, options Options) *Log {
	options.Instance = orHostname(options.Instance)
	options.Interval = cmp.Or(options.Interval, DefaultInterval)
	l := &Log{
		options:  options,
		run:      strings.ToLower(rand.Text()[:12]),
		queue:    make(chan string, queueLines),
		done:     make(chan struct{}),
		summary:  summariser{tracks: map[view.ID]*track{}, gaps: map[string][]GapPeriod{}},
		latest:   &view.Snapshot{},
		findings: findingLog{followed: map[findingKey]*followedFinding{}},
		episodes: openEpisodes{},

		episodeLimit: rate.NewLimiter(eventsPerSecond, eventBurst),
		eventLimit:   rate.NewLimiter(eventsPerSecond, eventBurst),
		earlyUsages:  rate.NewLimiter(rate.Every(time.Minute), earlyUsageBurst),
	}
	go l.write(w)
	l.enqueue(Record{Type: TypeStart, Time: time.Now(), Version: options.Version})
	return l
}

// Records counts the records written.
func (l *Log) Records() uint64 { return l.records.Load() }

// Dropped counts the records lost to the rate limit, a full queue or a failed write.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Lag implements view.Observer.
func (l *Log) Lag(id view.ID, lag view.Lag) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.summary.lag(id, lag)
}

// Judged implements view.Observer.
func (l *Log) Judged(snapshot *view.Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.summary.continues(snapshot) {
		l.flush()
	}
	l.summary.observe(snapshot)
	l.findings.observe(snapshot, false)
	l.latest = snapshot
	age := time.Duration(l.summary.nowMS-l.summary.fromMS) * time.Millisecond
	followsEpisode := !l.firstEpisodeEvent.IsZero() && time.Since(l.firstEpisodeEvent) >= earlySummaryDelay
	isDueEarly := followsEpisode && age >= earlySummary
	if age >= l.options.Interval || isDueEarly {
		l.flush()
	}
	if l.hasNewRights() && l.earlyUsages.Allow() {
		l.logUsage(false)
	}
}

// Event implements view.Observer.
func (l *Log) Event(e view.Event) {
	record := Record{Type: Type(e.Kind), Time: e.Time, Subject: e.Subject, View: viewOf(e.ID)}
	if e.Episode != nil {
		record.Episode = episodeOf(e.Episode, l.options.ObjectNames)
	}
	if e.Change != nil {
		record.Definition = definitionOf(*e.Change)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.Episode != nil && l.firstEpisodeEvent.IsZero() {
		l.firstEpisodeEvent = time.Now()
	}
	l.episodes.event(e)
	l.limited(record)
}

// ConfigApplied records the digest of the settings now in force, if they differ from the last.
func (l *Log) ConfigApplied(subjects []spec.Subject) {
	encoded, _ := json.Marshal(subjects) // plain data, which always encodes
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(encoded))
	l.mu.Lock()
	defer l.mu.Unlock()
	if digest != l.digest {
		l.digest = digest
		l.limited(Record{Type: TypeConfig, Time: time.Now(), Config: &Config{Applied: true, Digest: digest, Subjects: len(subjects)}})
	}
}

// ConfigRejected records a failed reload. The reason is left out, since it may quote the file.
func (l *Log) ConfigRejected() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.digest = ""
	l.limited(Record{Type: TypeConfig, Time: time.Now(), Config: &Config{}})
}

// Close writes the last summary, and waits a short while for the queue to empty.
func (l *Log) Close() {
	l.mu.Lock()
	if !l.closed {
		l.logUsage(true)
		l.flush()
		l.enqueue(Record{Type: TypeStop, Time: time.Now()})
		l.closed = true
		close(l.queue)
	}
	l.mu.Unlock()
	select {
	case <-l.done:
	case <-time.After(closeTimeout):
	}
}

func (l *Log) flush() {
	l.firstEpisodeEvent = time.Time{}
	for _, record := range l.summary.flush() {
		l.enqueue(record)
	}
	l.findings.write(l.latest, l.options.ObjectNames, l.enqueue)
	for _, record := range l.episodes.updates(l.latest, l.options.ObjectNames) {
		l.enqueue(record)
	}
	l.logUsage(false)
}

func (l *Log) limited(record Record) {
	limit := l.eventLimit
	if record.Episode != nil {
		limit = l.episodeLimit
	}
	if limit.Allow() {
		l.enqueue(record)
		return
	}
	l.seq++
	l.dropped.Add(1)
}

// enqueue numbers a record and queues it. It returns false if the record was dropped.
func (l *Log) enqueue(record Record) bool {
	if l.closed {
		return false
	}
	l.seq++
	record.Format = Format
	record.Time = view.Stamp(record.Time)
	record.Cluster = l.options.Cluster
	record.ClusterID = l.options.ClusterID
	record.Instance = l.options.Instance
	record.Run = l.run
	record.Seq = l.seq
	record.Dropped = l.dropped.Load()
	encoded, err := json.Marshal(record)
	line := printable.ASCII(encoded) + "\n"
	lines, bytes := queueLines, int64(queueBytes)
	if record.Type != TypeSummary && record.Type != TypeStop {
		lines, bytes = lines*3/4, bytes*3/4
	}
	// Only this method sends, under the lock, so a queue with room cannot block.
	isFull := len(l.queue) >= lines || l.queued.Load()+int64(len(line)) > bytes
	if err != nil || isFull {
		l.dropped.Add(1)
		return false
	}
	l.queued.Add(int64(len(line)))
	l.queue <- line
	return true
}

func (l *Log) write(w io.Writer) {
	defer close(l.done)
	cut := false
	for line := range l.queue {
		l.queued.Add(-int64(len(line)))
		if cut {
			line = "\n" + line // the last write was cut short, and must not run into this record
		}
		n, err := w.Write([]byte(line))
		cut = err != nil && (cut || n > 0)
		if err != nil {
			l.dropped.Add(1)
		} else {
			l.records.Add(1)
		}
	}
}

func episodeOf(e *view.Episode, objectNames bool) *Episode {
	episode := &Episode{Episode: e.Stamped(), LimitMS: e.Limit.Milliseconds(), PeakMS: e.Peak.Milliseconds()}
	episode.BlastRadius = blastRadiusOf(e.BlastRadius, e.Onset, objectNames)
	if objectNames {
		for _, o := range e.Objects[:min(len(e.Objects), maxListed)] {
			episode.Objects = append(episode.Objects, Object{Key: clip(o.Key), Reason: o.Reason})
		}
	}
	return episode
}

func definitionOf(c view.DefinitionChange) *Definition {
	more := c.MoreFields + max(len(c.Fields)-maxListed, 0)
	c.Manager = clip(c.Manager)
	c.Fields = slices.Clone(c.Fields[:min(len(c.Fields), maxListed)])
	for i, f := range c.Fields {
		f.Version = clip(f.Version)
		f.Path = clip(f.Path)
		f.What = clip(f.What)
		c.Fields[i] = f
	}
	return &Definition{DefinitionChange: c, WindowMS: c.Window.Milliseconds(), MoreFields: more}
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "..."
}

func orHostname(name string) string {
	if name != "" {
		return name
	}
	name, _ = os.Hostname()
	return cmp.Or(name, "unknown")
}
