package informer

import (
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
)

// Action is something that the caller of Step must do, in the order given. Its Kind says which other fields are set.
type Action struct {
	Kind      Kind
	Contents  *ledger.Table
	Version   string
	At        time.Time
	Doubt     ledger.Doubt
	Notes     ledger.Notes
	OutOfDate bool
}

// Kind is the kind of an Action.
type Kind int

// These actions call the method of the same name on the informer's cache.Cache.
const (
	Replace      Kind = iota // Contents, Version, At
	Merge                    // Contents, Version, At
	Repair                   // Contents, Version, At
	MayHaveTaken             // Contents, Version, OutOfDate, At
	Resume                   // Version, At
	Presume                  // Version, At
	Rewatch                  // At
	TakeBackUnread
	Recall       // Notes
	SetDoubt     // Doubt
	SetCondition // the state's Reported
	Close
)

// These actions are for the rest of the tap.
const (
	StartFeed       Kind = iota + Close + 1 // pass on the events of a watch that began from Version, at At
	Assess                                  // gather the Surroundings, and step with Assessed
	CountRelist                             // count a relist in the metrics
	WithdrawCopy                            // remove the contents from the informer's file
	RecordRollback                          // remember that a list took the cache back from Version, at At
	InheritRollback                         // give a new cache the scope's last rollback, if that was shortly before At
	ExpireWatch                             // end the open watch with a 410
	ExpireNextWatch                         // answer the next watch from Version with a 410
)
