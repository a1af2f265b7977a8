package informer

import (
	"io"
	"time"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

// This file makes the events of a history. They are random, but only such as the tap sends in each phase.

func pick[T any](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) play() {
	h.client = habit.Client{Named: h.oneIn(2), StopsInformers: h.oneIn(4)}
	h.client.BareWatches = pick(h, "", "", spec.BareWatchesKeep, spec.BareWatchesClear)
	h.client.PlainLists = pick(h, "", "", spec.PlainListsRead, spec.PlainListsRefill)
	h.state = New(pick(h, WithinLimits, WithinLimits, WithinLimits, OverCap), h.now)
	if h.oneIn(3) {
		h.load()
	}
	for n := 0; n < 60 && h.state.Phase != Closed; n++ {
		h.now = h.now.Add(pick(h, 0, 250*time.Millisecond, 3*time.Second, 20*time.Second, 4*time.Minute))
		switch {
		case h.oneIn(80):
			h.step(Dropped{})
		case h.state.Phase == Unsynced:
			pick(h, h.beginWatch, h.tryWithoutWatch)()
		case h.oneIn(4):
			h.disturb()
		case h.state.Phase == Watching:
			pick(h, h.review, h.endWatch, h.orderList)()
		default:
			pick(h, h.review, h.review, h.beginWatch, h.failToWatch)()
		}
	}
}

func (h *history) version() string { return pick(h, "5", "5", "6", "7") }

func (h *history) list() List {
	l := List{Contents: ledger.NewTable(), Version: h.version(), Began: h.now, At: h.now}
	if h.oneIn(4) {
		l.Contents = nil
		l.Unreadable = pick(h, nil, ErrOverflow, io.ErrUnexpectedEOF)
	}
	return l
}

func (h *history) watch() Watch {
	return Watch{
		From:    pick(h, habit.FromVersion, habit.FromVersion, habit.FromNothing, habit.StreamingList),
		Version: h.version(), Began: h.now, SingleName: h.oneIn(8), Reflector: h.oneIn(2), ClientGo: h.oneIn(2),
		Restart: pick(h, NoRecentRestart, RecentRestart, RecentRestartWithLoss),
	}
}

func (h *history) surroundings() Surroundings {
	client := h.client
	client.Reflector = h.state.Reflector
	return Surroundings{
		Client: client, Tries: h.tries, MaxStaleness: testLimit, Backlog: pick(h, 0, 0, 0, time.Minute),
		Subject: Subject{Seen: !h.oneIn(8), Gone: h.oneIn(8), Connections: h.random.IntN(2), Connected: h.now},
		Asking:  h.oneIn(8), Replaced: h.oneIn(8), OthersWatched: h.oneIn(2),
	}
}

func (h *history) load() {
	traits := Traits{
		Reflector: h.oneIn(2), Bare: h.oneIn(3), Listed: h.oneIn(2), Stopped: h.oneIn(4),
		Doubt: pick(h, "", "", view.CauseListBesideWatch),
	}
	saved := List{Contents: pick(h, nil, ledger.NewTable()), Version: h.version(), At: h.now}
	h.step(Loaded{Traits: traits, List: saved, ClosedByClient: h.oneIn(4)})
}

func (h *history) beginWatch() {
	w := h.watch()
	start := habit.Start{
		From: w.From, List: pick(h, habit.NoList, habit.NoList, habit.SameScope),
		Earlier: h.state.Earlier(w, h.now), SingleName: w.SingleName,
	}
	client := h.client
	client.Reflector = w.Reflector
	reading := client.OnWatch(start)
	if reading.Action == habit.TakeEvents {
		h.step(SnapshotAccepted{Watch: w, Snapshot: h.list()})
		return
	}
	h.step(WatchBegan{Watch: w, Reading: reading, List: h.list(), ListKind: start.List, Habits: h.client.Habits})
}

func (h *history) endWatch() {
	ending := Ending{By: pick(h, ByServer, ByTimeout, ByNetwork, ByClient, ByClientUnread)}
	if ending.By == ByServer {
		ending.Code = pick(h, 0, 410, 500)
	}
	h.tries = Tries{}
	h.step(WatchEnded{Ending: ending, Version: h.version(), At: h.now, Whole: true})
}

func (h *history) orderList() {
	switch {
	case h.oneIn(4) && h.state.MayHeal(h.now):
		h.step(HealOrdered{HealAfter: time.Second})
	case h.state.NeedsList() && h.state.RelistDue(h.now):
		h.step(RelistOrdered{})
	default:
		return
	}
	h.step(WatchEnded{Ending: Ending{Forced: true}, Version: h.version(), At: h.now, Whole: !h.oneIn(4)})
}

func (h *history) failToWatch() {
	h.step(RetryFailed{Began: h.now})
	h.tries.AddFailure(FailedTry{InformerLike: true, Resumes: h.oneIn(2), Code: pick(h, 0, 403, 404, 410)}, h.now)
	h.step(WatchRefused{Watch: h.watch()})
	if h.oneIn(3) {
		h.step(ListKept{List: h.list()})
	}
}

func (h *history) tryWithoutWatch() {
	h.tries.AddList(h.oneIn(2), h.now)
	if h.oneIn(2) {
		h.step(Polled{List: h.list(), Complete: true})
	} else {
		h.step(KeptTrying{Tries: h.tries, Hangs: h.oneIn(2)})
	}
}

func (h *history) disturb() {
	lister := habit.Client{Habits: h.client.Habits}
	h.step(pick[Event](h,
		ReadFailed{Err: ErrOverflow},
		ListedBeside{List: h.list(), Reading: lister.OnListBesideWatch(lister, true)},
		RefillBegan{},
		ProcessRestarted{},
		RestartConfirmed{},
	))
}

func (h *history) review() {
	if h.state.Capacity == OverCap && h.state.Phase == Watching && h.oneIn(2) {
		h.step(Admitted{})
	}
	h.step(MemoryChecked{Shed: h.state.Capacity != OverCap && h.oneIn(8)})
	if h.state.DoubtMayClear() && h.oneIn(2) {
		h.step(DoubtCleared{})
	}
	h.step(Reviewed{Surroundings: h.surroundings()})
	h.step(RetentionChecked{Tries: h.tries, Named: h.client.Named, CapReached: h.oneIn(8)})
}
