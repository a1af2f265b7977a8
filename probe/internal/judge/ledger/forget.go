package ledger

// Forgetter is a follower that lets go of its objects when the reference does.
type Forgetter interface{ Forget() }

// Forget drops every object, for lack of memory. The next list counts as a first one.
func (r *Reference) Forget() {
	*r = Reference{Full: r.Full, objects: NewTable(), followers: r.followers, forgotten: true}
	for _, f := range r.followers {
		forget(f)
	}
}

func forget(f Follower) {
	if forgetter, ok := f.(Forgetter); ok {
		forgetter.Forget()
	}
}

// Forget implements Forgetter. Until the reference has listed again the cache keeps only its position.
// From there it goes on as one whose list went unseen.
func (c *Cache) Forget() {
	c.ref = nil
	c.forgotten = true
	if c.held != nil {
		c.Resume(c.position, c.lastReceived)
	}
}

// overRecordLimit stops the records from growing. One list can make a record for every object, with no
// pause in which anyone else could notice.
func (c *Cache) overRecordLimit() bool {
	const askEvery = 4096
	if !c.forgotten && len(c.diffs)%askEvery == askEvery-1 && c.ref.Full != nil {
		c.forgotten = c.ref.Full()
	}
	return c.forgotten
}

// Forgotten reports whether contents that the cache is given now would be dropped.
func (c *Cache) Forgotten() bool { return c.forgotten }

// Forget implements Forgetter.
func (w *Watermark) Forget() { w.listed = false }
