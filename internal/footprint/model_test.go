package footprint

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The world is small enough to ask a model of RBAC about every request that there is.
var (
	allGroups     = []string{"", "apps"}
	allResources  = []string{"pods", "pods/status", "secrets", "secrets/finalizers"}
	allVerbs      = []string{"get", "list", "watch", "create", "use"}
	allNamespaces = []string{"", "a", "b", "c"}
	allNames      = []string{"", "x", "y"}
)

type question struct {
	Pair
	namespace, name string
}

func allQuestions() []question {
	var all []question
	for p := range (Rule{Groups: allGroups, Resources: allResources, Verbs: allVerbs}).Pairs() {
		for _, namespace := range allNamespaces {
			for _, name := range allNames {
				all = append(all, question{p, namespace, name})
			}
		}
	}
	return all
}

// modelAllows is RBAC, written without the code under test.
func modelAllows(in map[string][]Rule, q question) bool {
	has := func(list []string, values ...string) bool {
		return slices.ContainsFunc(values, func(v string) bool { return slices.Contains(list, v) })
	}
	resources := []string{q.Resource, "*"}
	if at := strings.Index(q.Resource, "/"); at > 0 {
		resources = append(resources, "*"+q.Resource[at:])
	}
	return slices.ContainsFunc(slices.Concat(in[""], in[q.namespace]), func(r Rule) bool {
		return has(r.Groups, q.Group, "*") && has(r.Verbs, q.Verb, "*") && has(r.Resources, resources...) &&
			(len(r.Names) == 0 || has(r.Names, q.name))
	})
}

func randomRules(random *rand.Rand) map[string][]Rule {
	pick := func(from []string, more ...string) []string {
		from = slices.Concat(from, from, more)
		return union([]string{from[random.IntN(len(from))]}, []string{from[random.IntN(len(from))]})
	}
	in := map[string][]Rule{}
	for _, namespace := range allNamespaces {
		in[namespace] = nil
		for range random.IntN(5) {
			rule := Rule{Groups: pick(allGroups, "*"), Resources: pick(allResources, "*", "*/status"), Verbs: pick(allVerbs, "*")}
			if random.IntN(4) == 0 {
				rule.Names = pick(allNames[1:])
			}
			in[namespace] = append(in[namespace], rule)
		}
	}
	return in
}

func usageOf(in map[string][]Rule, asked []question) *Usage {
	tally := Tally{}
	for _, q := range asked {
		basis := Refused
		if modelAllows(in, q) {
			basis = Requested
		}
		tally.Add(Use{Pair: q.Pair, Basis: basis, Namespaces: []string{q.namespace}, Count: 1, Last: start.Add(time.Minute)})
	}
	return &Usage{Rules: &Rules{Read: start, In: in}, Uses: tally.Uses()}
}

func rulesOf(d *Draft) map[string][]Rule {
	in := map[string][]Rule{}
	for _, g := range d.Grants {
		in[g.Namespace] = append(in[g.Namespace], Rule{Groups: []string{g.Group}, Resources: []string{g.Resource}, Verbs: []string{g.Verb}, Names: g.Names})
	}
	return in
}

func forRandomWorlds(t *testing.T, check func(in map[string][]Rule, asked []question)) {
	questions := allQuestions()
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		asked := make([]question, 1+random.IntN(25))
		for i := range asked {
			asked[i] = questions[random.IntN(len(questions))]
		}
		check(randomRules(random), asked)
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestADraftAllowsWhatWasDoneAndNothingNew(t *testing.T) {
	questions := allQuestions()
	drafts := 0
	forRandomWorlds(t, func(in map[string][]Rule, asked []question) {
		allowed := slices.DeleteFunc(slices.Clone(asked), func(q question) bool { return !modelAllows(in, q) })
		for _, narrow := range []bool{false, true} {
			draft, err := usageOf(in, asked).Draft(narrow)
			if err != nil {
				if len(allowed) > 0 {
					t.Error(err)
				}
				continue
			}
			drafts++
			drafted := rulesOf(draft)
			for _, q := range questions {
				if modelAllows(drafted, q) && !modelAllows(in, q) {
					t.Errorf("the draft newly allows %+v", q)
				}
			}
			for _, q := range allowed {
				list := question{q.With("list"), q.namespace, q.name}
				if !modelAllows(drafted, q) || q.Verb == "watch" && modelAllows(in, list) && !modelAllows(drafted, list) {
					t.Errorf("the draft refuses %+v, or the list that goes with it", q)
				}
			}
			if len(draft.Ungranted) > 0 {
				t.Errorf("ungranted: %+v", draft.Ungranted)
			}
		}
	})
	if drafts < 150 {
		t.Errorf("only %d worlds had a draft", drafts)
	}
}

func TestStatesFollowTheModel(t *testing.T) {
	forRandomWorlds(t, func(in map[string][]Rule, asked []question) {
		u := usageOf(in, asked)
		want := map[Pair]State{}
		for _, q := range asked {
			if !modelAllows(in, q) {
				want[q.Pair] = Missing
			} else if want[q.Pair] == "" {
				want[q.Pair] = Used
			}
		}
		kept := map[Pair]bool{}
		if draft, err := u.Draft(false); err == nil {
			for _, g := range draft.Grants {
				kept[g.Pair] = true
			}
		}
		for _, r := range u.Compare() {
			state, wasAsked := want[r.Pair]
			delete(want, r.Pair)
			switch {
			case wasAsked && r.State != state, !wasAsked && (r.State == Used || r.State == Missing):
				t.Errorf("%s is %s, want %q", r.Pair, r.State, state)
			case r.State != Missing && kept[r.Pair] == (r.State == Unseen):
				t.Errorf("%s is %s, and kept is %t", r.Pair, r.State, kept[r.Pair])
			case r.Reason == "":
				t.Errorf("%s has no reason", r.Pair)
			}
		}
		if len(want) > 0 {
			t.Errorf("left out: %v", want)
		}
	})
}

func TestUsageAddsUpHoweverItIsSplit(t *testing.T) {
	forRandomWorlds(t, func(in map[string][]Rule, asked []question) {
		half := len(asked) / 2
		first, second := usageOf(in, asked[:half]), usageOf(in, asked[half:])
		want := usageOf(in, asked).Compare()
		for _, sum := range []*Usage{Merge(first, second), Merge(second, first)} {
			if diff := cmp.Diff(want, sum.Compare()); diff != "" {
				t.Error(diff)
			}
		}
	})
}
