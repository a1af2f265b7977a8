// Package usage records which rights a subject uses, from the requests that pass the tap, and reads
// the rules of the account that the sidecar shares with it.
package usage

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/pace"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

// Recorder is a requests.Listener. It needs Run.
type Recorder struct {
	client  *kube.Client
	dropped func() uint64
	started time.Time
	wake    pace.Waker

	mu   sync.Mutex
	self credential
	// shared has the requests made with our own credentials, and foreign all others.
	shared, foreign *accountUsage
	rules           *footprint.Rules
	rulesErr        error
	// needsReading has a key for each namespace whose rules we follow. The value is true if its rules have not
	// been read, or if an answer of the API server has contradicted them.
	needsReading map[string]bool
	revision     uint64
	ownNeeds     int
	refusals     uint64
	refused      time.Time

	published publication
}

// NewRecorder makes a recorder. dropped counts the requests that it was not told of.
func NewRecorder(client *kube.Client, dropped func() uint64) *Recorder {
	return &Recorder{
		client: client, dropped: dropped, started: time.Now(), wake: pace.NewWaker(),
		self: ownCredential(client.Config()), shared: newAccountUsage(), foreign: newAccountUsage(), needsReading: map[string]bool{},
	}
}

// Began implements requests.Listener.
func (*Recorder) Began(*requests.Request) {}

// Finished implements requests.Listener.
func (r *Recorder) Finished(request *requests.Request) {
	seen := interpret(request)
	from := credentialOf(request.Header.Get("Authorization"))
	r.mu.Lock()
	defer r.mu.Unlock()
	account := r.foreign
	if from.matches(r.self) {
		account = r.shared
	}
	wasShared := r.isShared()
	uses := account.note(seen)
	for _, use := range uses {
		r.add(account, use)
		// The API server does not check the right to change owners on a create, so a create proves nothing of it.
		isImplied := seen.provesAll && use.Basis != footprint.ChangesOwners
		if use.Basis == footprint.Requested || isImplied {
			r.clearRefusal(account, use)
		}
	}
	if wasShared != r.isShared() {
		r.revision++
	}
	if (len(seen.kindUses) > 0 || seen.params != nil) && len(account.unresolved()) > 0 {
		r.wake.Wake()
	}
}

func (r *Recorder) add(account *accountUsage, use footprint.Use) {
	use.Last = time.Now().UTC().Truncate(time.Second)
	namespace := use.Namespaces[0]
	if !isNamespace(namespace) {
		// The text came from the subject, and no Role can be made in such a place.
		namespace = ""
		use.Namespaces = []string{""}
	}
	if account.add(use) {
		r.revision++
	}
	if use.Basis == footprint.Refused && account == r.subjectUsage() {
		r.refusals++
		r.refused = time.Now()
	}
	if account == r.shared {
		r.checkRules(use, namespace)
	}
}

func (r *Recorder) clearRefusal(account *accountUsage, allowed footprint.Use) {
	namespace := allowed.Namespaces[0]
	// If a rule lists names, one object may be allowed while another is still refused.
	if account == r.shared && r.rules != nil && r.rules.LimitsToNames(allowed.Pair, namespace) {
		return
	}
	if account.clearRefusal(allowed.Pair, namespace) {
		r.revision++
	}
}

// isShared reports whether the subject is known to use our own credentials.
func (r *Recorder) isShared() bool { return r.shared.requests > 0 }

// subjectUsage prefers the account whose rules we know. kube-controller-manager, for example, uses an
// account for each of its controllers besides its own.
func (r *Recorder) subjectUsage() *accountUsage {
	if r.isShared() {
		return r.shared
	}
	return r.foreign
}

// usage is called with the lock held.
func (r *Recorder) usage(now time.Time) *footprint.Usage {
	account := r.subjectUsage()
	u := &footprint.Usage{
		Watched:  []footprint.Period{{From: r.started.UTC().Truncate(time.Second), To: now.UTC().Truncate(time.Second)}},
		Uses:     account.tally.Uses(),
		Lost:     account.lost + uint64(len(account.unresolved())) + r.dropped(),
		TookOver: account.tookOver,
	}
	switch {
	case !r.isShared():
		u.NoRules = "stalewatch does not use the subject's credentials, and can ask for its own rules only"
	case r.rulesErr != nil && r.rules == nil:
		u.NoRules = r.rulesErr.Error()
	case r.rules == nil:
		u.NoRules = "they have not been read yet"
	}
	if r.isShared() {
		u.Account = r.self.account
		u.Rules = r.rules
		u.Foreign = r.foreign.requests
		u.Uses = append(u.Uses, r.sidecarNeeds()...)
	}
	u.Revision = r.revision
	return u
}

// sidecarNeeds leaves out the namespaces of a right that we need in all of them anyway.
func (r *Recorder) sidecarNeeds() []footprint.Use {
	needs := slices.DeleteFunc(r.client.Needs(), func(use footprint.Use) bool { return footprint.GrantedToEveryone(use.Pair) })
	size := 0
	for i := range needs {
		need := &needs[i]
		if slices.Contains(need.Namespaces, "") && r.rules != nil && r.rules.Allows(need.Pair, "") {
			need.Namespaces = []string{""}
			need.More = false
		}
		size += len(need.Namespaces)
		for _, namespace := range need.Namespaces {
			r.checkRules(*need, namespace)
		}
	}
	if size != r.ownNeeds {
		r.ownNeeds = size
		r.revision++
	}
	return needs
}

// withRules returns a copy of the rules in which one namespace has these. The old ones may be published.
func withRules(old *footprint.Rules, namespace string, rules []footprint.Rule) *footprint.Rules {
	next := footprint.Rules{In: map[string][]footprint.Rule{}}
	if old != nil {
		next = *old
		next.In = maps.Clone(old.In)
	}
	next.In[namespace] = rules
	return &next
}
