package hook

import (
	"sync/atomic"
	"unsafe"
)

// stripedCounter is a counter that many goroutines add to without passing one cache line around.
type stripedCounter struct {
	stripes [1 << stripeBits]struct {
		count atomic.Int64
		_     [56]byte
	}
}

const stripeBits = 5

// add picks a stripe by where the goroutine's stack lies, which seldom changes.
func (c *stripedCounter) add() {
	const smallestStack, goldenRatio = 2048, 0x9e3779b97f4a7c15
	var onStack byte
	place := uint64(uintptr(unsafe.Pointer(&onStack))) / smallestStack
	c.stripes[place*goldenRatio>>(64-stripeBits)].count.Add(1)
}

func (c *stripedCounter) isZero() bool {
	for i := range c.stripes {
		if c.stripes[i].count.Load() != 0 {
			return false
		}
	}
	return true
}

// take returns the count, and starts again from 0.
func (c *stripedCounter) take() (sum int64) {
	for i := range c.stripes {
		sum += c.stripes[i].count.Swap(0)
	}
	return sum
}
