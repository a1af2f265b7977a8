package memory

import (
	"math"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	mebibyte = 1 << 20
	// outsideGo is the least that is left for the program's own pages, and for what the kernel holds.
	outsideGo = 24 * mebibyte
	unlimited = math.MaxInt64
)

// goLimitFor is the part of a container's limit that the Go runtime may use. Injection sets GOMEMLIMIT alike.
func goLimitFor(limit int64) int64 { return max(min(limit/10*9, limit-outsideGo), limit/2) }

// limitFor is the reverse.
func limitFor(goLimit int64) int64 { return max(goLimit/9*10, goLimit+outsideGo) }

// containerLimit returns unlimited if there is no cgroup, or it has no limit.
func containerLimit() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil || limit > unlimited {
		return unlimited
	}
	return int64(limit)
}

// findGoLimit takes the lower of what the container's limit allows and what was asked for.
func (b *Budget) findGoLimit(container int64) int64 {
	asked := b.fromEnvironment
	if b.configured > 0 {
		asked = goLimitFor(b.configured)
	}
	if container == unlimited {
		return asked
	}
	// Injection and the chart derive GOMEMLIMIT from the container's limit, rounded down to whole MiB. It cannot
	// change while the container runs, and must not keep a limit that was raised from being used.
	derived := b.firstContainerLimit != unlimited && b.fromEnvironment > goLimitFor(b.firstContainerLimit)-mebibyte
	if b.configured == 0 && derived && container != b.firstContainerLimit {
		return goLimitFor(container)
	}
	return min(goLimitFor(container), asked)
}

// inUse is the memory that a garbage collection would not give back, as of the last one.
func inUse() (bytes int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/mspan/inuse:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
		{Name: "/memory/classes/other:bytes"},
		{Name: "/memory/classes/profiling/buckets:bytes"},
	}
	metrics.Read(samples)
	for _, sample := range samples {
		bytes += int64(sample.Value.Uint64())
	}
	return bytes
}

// aimRuntime keeps the Go runtime a tenth below our limit for as long as that leaves it room to work. Its limit is
// soft: a burst overshoots it by several MiB when the garbage collector is short of processor time. b.mu is held.
func (b *Budget) aimRuntime() {
	aim := b.goLimit
	if b.goLimit != unlimited {
		tenth := b.goLimit / 10
		aim = b.goLimit - tenth
		// Among many scopes a rise is most likely such a burst, and no reason to give it more.
		if len(b.scopes) <= keptScopes {
			aim = min(b.goLimit, max(aim, b.inUse()+2*tenth))
		}
	}
	if aim != b.runtimeLimit {
		b.runtimeLimit = aim
		b.setLimit(aim)
	}
}
