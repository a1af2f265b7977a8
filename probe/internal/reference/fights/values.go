package fights

import (
	"hash/maphash"
	"maps"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

const (
	// reactionTime is how soon a controller undoes a change that it disagrees with.
	reactionTime = 2 * time.Second
	// longestTurn is how long a value may last if the two writers take even turns, as they do with many objects.
	longestTurn = 30 * time.Second
	// leastReturns is how many returns in a row a setting must make before they count. A lock that is taken by two
	// reconciles in quick succession returns too.
	leastReturns = 3

	// followFor is how long an object is followed after its first change, or its last return.
	followFor = 2 * time.Minute
	// After maxReads events with no return, an object is not read for skipFor. That bounds the cost of busy objects.
	maxReads = 12
	skipFor  = 30 * time.Second
	// maxFollowed caps the objects that are followed at once, and maxSettings the settings of each.
	maxFollowed = 128
	maxSettings = 128
)

// absent is the value of a setting that an object lacks. No hash of a value equals it.
const absent = 0

// valueReturns finds settings that keep returning to the value before their last. That shows the fights in which
// no field changes hands: the writers share a manager's name, or one of them only removes the field.
// It follows a sample of the objects that change, and keeps salted hashes in place of values.
type valueReturns struct {
	objects map[uint32]*followedObject
	swept   time.Time
}

type followedObject struct {
	until time.Time
	// reads counts its events since a setting last returned.
	reads    int
	settings map[uint64]*setting // by a hash of the path
}

type setting struct {
	value, earlier uint64
	since          time.Time
	earlierLasted  time.Duration
	// returns counts its returns in a row that looked like a fight.
	returns int
	// inEvent is true if the event that is being read has it.
	inEvent bool
}

// observe returns the fields that an event has set back as a fight does. Their ids include the value.
func (v *valueReturns) observe(id uint32, event *wire.Event, at time.Time) []field {
	if event.Type != wire.Modified {
		delete(v.objects, id)
		return nil
	}
	o := v.follow(id, at)
	if o == nil || o.reads >= maxReads {
		return nil
	}
	o.reads++
	if o.reads == maxReads {
		o.until = at.Add(skipFor)
	}
	returned, err := o.read(&event.Object, at)
	if err != nil {
		delete(v.objects, id)
		return nil
	}
	return returned
}

// follow returns an object's record, or nil if there is no room for one.
func (v *valueReturns) follow(id uint32, at time.Time) *followedObject {
	if at.Sub(v.swept) > time.Second {
		maps.DeleteFunc(v.objects, func(_ uint32, o *followedObject) bool { return at.After(o.until) })
		v.swept = at
	}
	if v.objects == nil {
		v.objects = map[uint32]*followedObject{}
	}
	o := v.objects[id]
	if o == nil && len(v.objects) < maxFollowed {
		o = &followedObject{until: at.Add(followFor), settings: map[uint64]*setting{}}
		v.objects[id] = o
	}
	return o
}

func (o *followedObject) read(object *wire.Object, at time.Time) (returned []field, err error) {
	err = object.EachSetting(func(read wire.Setting) {
		pathID := maphash.String(seed, read.Parent)*31 + maphash.Bytes(seed, read.Key)
		s := o.settings[pathID]
		if s == nil && len(o.settings) >= maxSettings {
			return
		}
		value := maphash.Bytes(seed, read.Value) | 1
		if s == nil {
			o.settings[pathID] = &setting{value: value, since: at, inEvent: true}
			return
		}
		s.inEvent = true
		if !s.set(value, at) {
			return
		}
		o.reads = 0
		o.until = at.Add(followFor)
		if s.returns >= leastReturns && len(returned) < maxFields {
			returned = append(returned, field{id: pathID ^ value, path: clip(read.Parent + "." + string(read.Key))})
		}
	})
	for _, s := range o.settings {
		if !s.inEvent {
			s.set(absent, at)
		}
		s.inEvent = false
	}
	return returned, err
}

// set takes the setting's present value, and reports whether that is a return as in a fight.
func (s *setting) set(value uint64, at time.Time) bool {
	if value == s.value {
		return false
	}
	lasted := at.Sub(s.since)
	isFight := value == s.earlier && undoesAsInAFight(s.value, lasted, s.earlierLasted)
	switch {
	case value == absent:
		// Only the writer who restores a setting can be named, so the removals are not counted.
	case isFight:
		s.returns++
	default:
		s.returns = 0
	}
	s.earlier = s.value
	s.earlierLasted = lasted
	s.value = value
	s.since = at
	return isFight
}

// undoesAsInAFight tells a fight from one writer that sets something for a moment, such as a lock, and takes it
// back. It is given the value that was undone, how long that lasted, and how long the one before had.
func undoesAsInAFight(undone uint64, lasted, earlierLasted time.Duration) bool {
	restoredAtOnce := undone == absent && lasted <= reactionTime
	bothReact := max(lasted, earlierLasted) <= reactionTime
	return restoredAtOnce || bothReact || areEvenTurns(lasted, earlierLasted)
}

// areEvenTurns reports whether two states lasted as they do when two writers each go over many objects.
func areEvenTurns(one, other time.Duration) bool {
	shorter, longer := min(one, other), max(one, other)
	return longer <= longestTurn && longer/2 <= shorter
}

// soleManager names the manager that owns a field and everything in it. It is empty if there are none or several.
func soleManager(owners []wire.Ownership, path string) string {
	manager := ""
	for _, owner := range owners {
		owned := fieldSet{}
		owned.add(owner.Fields)
		if !owned.hasPartOf(path) {
			continue
		}
		if manager != "" && manager != string(owner.Manager) {
			return ""
		}
		manager = string(owner.Manager)
	}
	return clip(manager)
}

func (s fieldSet) hasPartOf(path string) bool {
	for _, owned := range s {
		rest, within := strings.CutPrefix(owned, path)
		if within && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return true
		}
	}
	return false
}
