package hook

import (
	"cmp"
	"reflect"
	"slices"
	"weak"
)

// feed is what one handler has added to one queue. A queue's keys do not say which resource they name. The
// feeds show it: only the handler of that resource adds the keys of its own objects.
type feed struct {
	progress *progress
	queue    *queueState
	// addsOwnKeys and addsOtherKeys are true once it has added the key of the object that changed, or another.
	addsOwnKeys, addsOtherKeys bool
	// independent is true once it has added the key of an object that has no owner of the same name.
	// Children are often named after their owner, and their keys then look like their own.
	independent bool
}

// feedTo returns the handler's feed of a queue. The caller holds work.mu.
func (p *progress) feedTo(q *queueState) *feed {
	for _, f := range p.feeds {
		if f.queue == q {
			return f
		}
	}
	f := &feed{progress: p, queue: q}
	p.feeds = append(p.feeds, f)
	q.feeds = append(q.feeds, weak.Make(f))
	return f
}

func (f *feed) note(e event, key any) {
	if name, isName := f.queue.names.read(key); !isName || name != e.key {
		f.addsOtherKeys = true
		return
	}
	f.addsOwnKeys = true
	// A deletion may come without its object, and so without its owners.
	if !e.gone && !e.namedAfterOwner {
		f.independent = true
	}
}

// rank is lowest for the feed whose objects the queue's keys most likely name.
func (f *feed) rank() int {
	switch {
	case f.independent && !f.addsOtherKeys:
		return 0
	case f.independent:
		return 1
	case f.addsOwnKeys:
		return 2
	default:
		return 3
	}
}

// primaryFeeds returns the feeds of the resource that the queue's keys name. A cache with an informer
// for each namespace has several. If no handler adds its own objects' keys, all feeds are returned.
func (q *queueState) primaryFeeds() []*feed {
	q.feeds = slices.DeleteFunc(q.feeds, func(f weak.Pointer[feed]) bool { return f.Value() == nil })
	var feeds []*feed
	for _, pointer := range q.feeds {
		if f := pointer.Value(); f != nil {
			feeds = append(feeds, f)
		}
	}
	if len(feeds) == 0 {
		return nil
	}
	best := slices.MinFunc(feeds, func(a, b *feed) int { return cmp.Compare(a.rank(), b.rank()) }).rank()
	return slices.DeleteFunc(feeds, func(f *feed) bool { return f.rank() != best })
}

// objectOf finds the object that a key names, and the feed that holds it. If there is none, it returns
// the first feed and no name: any other key could hold content, so it never leaves the process.
func (q *queueState) objectOf(key any, primary []*feed) (holder *feed, name objectKey, found bool) {
	if name, isName := q.names.read(key); isName {
		for _, f := range primary {
			if f.addsOwnKeys && f.progress.handled.has(name) {
				return f, name, true
			}
		}
	}
	return primary[0], objectKey{}, false
}

// keyNames reads a queue's keys as names of objects. It knows strings, and structs with the fields
// Namespace and Name, such as reconcile.Request and cache.ObjectName.
type keyNames struct {
	// The two fields' places in keyType, which is the type of the last struct. They are nil if it lacks them.
	keyType         reflect.Type
	namespace, name []int
}

func (n *keyNames) read(key any) (objectKey, bool) {
	v := reflect.ValueOf(key)
	if v.Kind() == reflect.String {
		return splitKey(v.String()), true
	}
	if v.Kind() != reflect.Struct {
		return objectKey{}, false
	}
	if v.Type() != n.keyType {
		*n = keyNames{keyType: v.Type(), namespace: stringField(v.Type(), "Namespace"), name: stringField(v.Type(), "Name")}
	}
	if n.namespace == nil || n.name == nil {
		return objectKey{}, false
	}
	namespace, namespaceErr := v.FieldByIndexErr(n.namespace)
	name, nameErr := v.FieldByIndexErr(n.name)
	if namespaceErr != nil || nameErr != nil {
		return objectKey{}, false // the field lies behind a nil pointer
	}
	return objectKey{namespace.String(), name.String()}, true
}

func stringField(t reflect.Type, name string) []int {
	if f, found := t.FieldByName(name); found && f.Type.Kind() == reflect.String {
		return f.Index
	}
	return nil
}
