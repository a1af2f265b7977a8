package layout

import "strings"

// meanings explains the words that a newcomer cannot be expected to know.
var meanings = map[string]string{
	"view":    "one resource of one controller, judged at one stage",
	"stage":   "how far a change has come on its way into the controller",
	"witness": "how stalewatch learns what the controller knows",
	"limit":   "how far behind a controller may be before it counts as stale",
	"episode": "a stretch of time in which a view was stale",

	"delivered":  "the stage at which the controller has read a change from its watch",
	"cached":     "the stage at which a change is in the controller's cache",
	"handled":    "the stage at which the controller's event handlers have seen a change",
	"reconciled": "the stage at which the controller has acted on a change",

	"tap":     "a proxy in the pod that sees the controller's requests",
	"hook":    "a library in the controller that reports on its caches",
	"metrics": "the controller's own gauges of what its caches hold",
	"status":  "what the controller writes on each object: its observed generation, conditions and finalizer",

	"ghost":    "deleted in the cluster, and still held by the controller",
	"replaced": "deleted and made again, and the controller holds the old one",
	"missing":  "in the cluster, and the controller has not seen it",
	"outdated": "the controller holds an older version",
	"behind":   "the controller lacks a change to it, and may or may not hold it",
	"standby":  "another replica was the leader, so this one was not judged",

	"unfinished":  "the controller began to reconcile it, and has reported no outcome",
	"terminating": "deleted, and still held by the controller's finalizer",

	"scope": "one resource in one namespace or all, with one selector",
	"pin":   "the manifest that the controller was shipped with",

	"unknown_field": "the API server stored the write without this field",

	"refused":         "the write carried an old version, and the API server turned it down",
	"hit_replacement": "the write reached a newer object of the same name",
	"revived":         "the write made again an object that had been deleted",
	"overwrote":       "the write went over a change that the controller had not seen",
	"duplicated":      "the controller made a child again before it had seen the first, and then deleted the surplus",
	"while_stale":     "the write was made while one of the controller's caches was stale",
}

// Term is a word and its meaning.
type Term struct{ Word, Meaning string }

// Glossary explains each word once, where a page first uses it. Make one for each page rendered.
type Glossary map[string]bool

// Explain returns the meanings of those words that have one and have not been explained yet.
func (g Glossary) Explain(words []string) []Term {
	var terms []Term
	for _, word := range words {
		terms = append(terms, g.Define(word, meanings[word])...)
	}
	return terms
}

// Define is Explain for a word whose meaning the caller knows, such as a cause.
func (g Glossary) Define(word, meaning string) []Term {
	if meaning == "" || g[word] {
		return nil
	}
	g[word] = true
	return []Term{{word, strings.TrimSuffix(meaning, ".")}}
}
