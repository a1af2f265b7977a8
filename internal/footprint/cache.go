package footprint

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// Cache is what a subject holds of one resource. Bytes is an estimate.
type Cache struct {
	Group    string `json:"group"`
	Resource string `json:"resource"`
	Objects  int    `json:"objects"`
	Bytes    int64  `json:"bytes"`
	// Reads is nil unless the hook counts them.
	Reads *Reads `json:"reads,omitempty"`
}

// Reads counts the reads of a cache.
type Reads struct {
	Gets uint64 `json:"gets"`
	// Lists includes look-ups in an index. Scanned counts the objects that they walked.
	Lists   uint64 `json:"lists"`
	Scanned uint64 `json:"scanned"`
	// Objects counts the distinct objects that one process has read, at least.
	Objects uint64 `json:"objects"`
}

// Target spells the resource as kubectl does.
func (c Cache) Target() string { return Pair{Group: c.Group, Resource: c.Resource}.Target() }

// mergeCaches keeps the largest size of each cache, since each replica has its own, and adds up the reads.
func mergeCaches(sum, more []Cache) []Cache {
	for _, c := range more {
		at := slices.IndexFunc(sum, func(old Cache) bool { return old.Target() == c.Target() })
		if at < 0 {
			sum = append(sum, c)
			continue
		}
		old := sum[at]
		if old.Bytes > c.Bytes {
			c.Objects = old.Objects
			c.Bytes = old.Bytes
		}
		c.Reads = addReads(old.Reads, c.Reads)
		sum[at] = c
	}
	return sum
}

func addReads(a, b *Reads) *Reads {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return &Reads{Gets: a.Gets + b.Gets, Lists: a.Lists + b.Lists, Scanned: a.Scanned + b.Scanned, Objects: max(a.Objects, b.Objects)}
}

// Size is the estimate in the unit that fits, as in "210 MiB".
func (c Cache) Size() string {
	switch {
	case c.Bytes >= 10<<20:
		return fmt.Sprintf("%d MiB", c.Bytes>>20)
	case c.Bytes >= 10<<10:
		return fmt.Sprintf("%d KiB", c.Bytes>>10)
	default:
		return fmt.Sprintf("%d B", c.Bytes)
	}
}

// Read says how much of the cache was read, as in "has read 1". It is empty without the hook.
func (c Cache) Read() string {
	switch r := c.Reads; {
	case r == nil:
		return ""
	case r.Gets+r.Lists == 0:
		return "has read none, though its event handlers may need them"
	case r.Lists == 0:
		return "has read " + Thousands(r.Objects)
	default:
		return fmt.Sprintf("has made %s and %s, which walked %s", plural(r.Gets, "get"), plural(r.Lists, "list"), plural(r.Scanned, "object"))
	}
}

// Thousands writes a count as in "33,000".
func Thousands[T int | uint64](n T) string {
	digits := strconv.FormatUint(uint64(n), 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func plural[T int | uint64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Thousands(n) + " " + noun
}
