package hook

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// handlerCalls lets a queue find the handler that is adding to it. A queue is given only a key, and
// Go has no variables that belong to a goroutine. So each running handler takes a small number, and
// is called through that many extra frames, which the queue counts on its own stack.
type handlerCalls struct {
	count atomic.Int32

	mu      sync.Mutex
	running []*handler // by number; nil where a number is free
}

// run calls deliver so that current finds h.
func (c *handlerCalls) run(h *handler, deliver func()) {
	number := c.enter(h)
	defer c.leave(number)
	callAtDepth(number, deliver)
}

func (c *handlerCalls) enter(h *handler) (number int) {
	c.count.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	number = slices.Index(c.running, nil)
	if number < 0 {
		c.running = append(c.running, h)
		return len(c.running) - 1
	}
	c.running[number] = h
	return number
}

func (c *handlerCalls) leave(number int) {
	c.count.Add(-1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[number] = nil
}

// current returns the handler that this goroutine is inside, or nil.
func (c *handlerCalls) current() *handler {
	if c.count.Load() == 0 {
		return nil
	}
	// Walking the stack is the main cost, and the handler's call is usually near the top.
	var short [12]uintptr
	addresses := short[:]
	for {
		depth := runtime.Callers(2, addresses)
		if number, found := numberIn(addresses[:depth]); found {
			return c.numbered(number)
		}
		if depth < len(addresses) {
			return nil
		}
		addresses = make([]uintptr, 4*len(addresses))
	}
}

// numberIn counts the extra frames of the innermost handler, if the addresses show them all.
func numberIn(addresses []uintptr) (number int, found bool) {
	marks := depthMarks()
	innermost := slices.Index(addresses, marks.call)
	if innermost < 0 {
		return 0, false
	}
	number = slices.IndexFunc(addresses[innermost+1:], func(address uintptr) bool { return address != marks.recursion })
	return number, number >= 0
}

func (c *handlerCalls) numbered(number int) *handler {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.running[number]
}

//go:noinline
func callAtDepth(depth int, f func()) {
	if depth == 0 {
		f()
		return
	}
	callAtDepth(depth-1, f)
}

// returnAddresses are where callAtDepth goes on after its two calls.
type returnAddresses struct{ call, recursion uintptr }

var depthMarks = sync.OnceValue(func() returnAddresses {
	var addresses [2]uintptr
	callAtDepth(1, func() { runtime.Callers(2, addresses[:]) })
	return returnAddresses{call: addresses[0], recursion: addresses[1]}
})
