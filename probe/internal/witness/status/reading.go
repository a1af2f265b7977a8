package status

import (
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
)

// reading is what a rule finds in one version of an object. It holds no content, and may be kept.
type reading struct {
	// Progress has the highest observed generation that the subject wrote.
	ledger.Progress
	reports bool // there is an observed generation, even if it is -1
	// impossible is an observed generation that the object has never had, or 0.
	impossible int64
	// claim is set if another manager says that the object's generation was observed.
	claim *claim

	phase  phase
	failed bool
	// overwritten is true if there are conditions, and other managers own them all.
	overwritten bool
	exempt      bool
	terminating bool
	// timeout lengthens the object's limit while work on it is under way.
	timeout time.Duration
	// class is a hash of the object's class, if the rule has one.
	class uint64

	// authors are the managers of its status. statusWritten is the last write by one that counts as the
	// subject, by the API server's clock.
	authors       []string
	statusWritten time.Time

	// answer is set only for an object that is behind, failing or terminating.
	answer
}

// claim is another manager's statement that an object's generation was observed.
type claim struct {
	manager string
	// inAtomicList is true if the subject may have written the value, in a list that the manager then changed.
	inAtomicList bool
}

// source is one version of an object, with its parsed metadata. It holds content, and must not be kept.
type source struct {
	json     []byte
	metadata gjson.Result
	managedFields
}

func parse(object []byte) *source {
	metadata := gjson.GetBytes(object, "metadata")
	return &source{json: object, metadata: metadata, managedFields: readManagedFields(metadata)}
}

func (s *source) uid() ledger.UID { return ledger.Fingerprint(s.metadata.Get("uid").Str) }

// reader reads objects by a rule. Its hashes are salted, and mean nothing outside this process.
type reader struct {
	rule
	seed maphash.Seed
}

// read uses only what was written by managers that count as the subject. It ignores the observed
// generation disproved, which was once higher than the object's generation and has not been rewritten.
func (rd reader) read(object *source, countsAsSubject func(manager string) bool, disproved int64) reading {
	r := reading{
		Progress:    ledger.Progress{UID: object.uid(), Generation: object.metadata.Get("generation").Int()},
		exempt:      rd.isExempt(object.json),
		terminating: object.metadata.Get("deletionTimestamp").Str != "",
	}
	root := ownedValue{Result: gjson.ParseBytes(object.json)}
	for _, o := range object.statusOwners {
		if !slices.Contains(r.authors, o.manager) {
			r.authors = append(r.authors, o.manager)
		}
		if countsAsSubject(o.manager) {
			r.statusWritten = pace.Later(r.statusWritten, o.written)
		} else {
			root.owners = object.statusOwners // only now is it worth finding out who owns what
		}
	}
	rd.readGenerations(&r, root, countsAsSubject, disproved)

	var conditions []condition
	all := root.find([]string{"status", "conditions[]"})
	for _, value := range all {
		if !value.isForeign(countsAsSubject) {
			conditions = append(conditions, readCondition(value.Result))
		}
	}
	r.overwritten = len(all) > 0 && len(conditions) == 0
	r.phase, r.failed = readPhase(conditions, r.Observed)
	if r.phase != finished || r.terminating {
		r.timeout = rd.timeout(object.json)
	}
	if rd.class != "" {
		r.class = maphash.String(rd.seed, gjson.GetBytes(object.json, rd.class).String())
	}
	if r.Behind() || r.failed || r.terminating {
		r.answer = rd.readAnswer(object, conditions, r.statusWritten)
	}
	return r
}

func (rd reader) readGenerations(r *reading, root ownedValue, countsAsSubject func(manager string) bool, disproved int64) {
	for _, field := range rd.generations {
		for _, value := range root.find(field.steps) {
			for _, n := range field.numbersIn(value.Result) {
				switch {
				case value.isForeign(countsAsSubject):
					if n == r.Generation {
						r.claim = &claim{manager: value.owners[0].manager, inAtomicList: value.inAtomicList}
					}
				case n > r.Generation, n > 0 && n == disproved:
					r.impossible = max(r.impossible, n)
				default:
					r.reports = true
					r.Observed = max(r.Observed, n)
				}
			}
		}
	}
}

func (f generationField) numbersIn(value gjson.Result) []int64 {
	var numbers []int64
	for _, text := range values(value) {
		if f.separator != "" {
			text, _, _ = strings.Cut(text, f.separator)
		}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}
