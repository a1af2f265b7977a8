package footprint

import (
	"cmp"
	"slices"
)

// Row is the rights on one resource that share their state, risk and reason.
type Row struct {
	Target, Verbs string
	State         State
	Risk          Risk
	Reason        string
}

// Rows lists the rights in one state for a table, the high-risk ones first.
func (s *Summary) Rows(state State) []Row {
	var rows []Row
	index := map[Row]int{}
	for _, r := range s.Where(func(r Right) bool { return r.State == state }) {
		row := Row{Target: r.Target(), State: state, Risk: r.Risk, Reason: r.Reason}
		if state == Unseen && !r.Wildcard {
			row.Reason = r.Danger // they would all give the same time
		}
		if r.OnlyIn != nil {
			row.Reason += "; granted cluster-wide"
		}
		if at, found := index[row]; found {
			rows[at].Verbs += ", " + r.Verb
			continue
		}
		index[row] = len(rows)
		row.Verbs = r.Verb
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Risk, b.Risk) })
	return rows
}

// AllRows lists every right, the most pressing state first.
func (s *Summary) AllRows() []Row {
	var rows []Row
	for _, state := range States() {
		rows = append(rows, s.Rows(state)...)
	}
	return rows
}
