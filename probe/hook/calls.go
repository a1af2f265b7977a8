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
	var short [32]uintptr
	addresses := short[:runtime.Callers(2, short[:])]
	for size := len(short); len(addresses) == size; {
		size *= 4
		addresses = make([]uintptr, size)
		addresses = addresses[:runtime.Callers(2, addresses)]
	}
	marks := depthMarks()
	innermost := slices.Index(addresses, marks.call)
	if innermost < 0 {
		return nil
	}
	number := 0
	for addresses[innermost+number+1] == marks.recursion {
		number++
	}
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
