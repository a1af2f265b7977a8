package ledger

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
)

// tableModel does to plain maps what is done to a table.
type tableModel struct {
	table   *Table
	states  map[string]State
	sizes   map[string]int
	written map[string]bool
}

func (m *tableModel) put(key string, s State, size int) {
	m.table.Put(key, s, size)
	m.states[key], m.sizes[key], m.written[key] = s, size, true
	if !s.Exists() {
		delete(m.states, key)
		delete(m.sizes, key)
	}
}

func (m *tableModel) sweep() {
	for key := range m.table.unwritten() {
		m.table.Put(key, State{}, 0)
	}
	maps.DeleteFunc(m.states, func(key string, _ State) bool { return !m.written[key] })
	maps.DeleteFunc(m.sizes, func(key string, _ int) bool { return !m.written[key] })
}

func (m *tableModel) agrees(keys int) bool {
	var bytes int64
	for n := range keys {
		key := strconv.Itoa(n)
		if bytes += int64(m.sizes[key]); m.table.Get(key) != m.states[key] {
			return false
		}
	}
	return m.table.Len() == len(m.states) && m.table.Bytes() == bytes && maps.Equal(maps.Collect(m.table.All()), m.states)
}

func TestTableAgreesWithAMap(t *testing.T) {
	versions := []string{"1", "42", "18446744073709551615", "18446744073709551616", "007", "opaque"}
	for seed, keys := range []int{1, 5, 40, 300, pageRows + 1, 3 * pageRows} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		m := &tableModel{NewTable(), map[string]State{}, map[string]int{}, map[string]bool{}}
		for phase := range 40 {
			m.table.newRound()
			clear(m.written)
			deleting := []float64{0, 0.5, 1}[random.IntN(3)]
			for range random.IntN(3*keys + 1) {
				state := State{Version: versions[random.IntN(len(versions))], UID: UID(1 + random.IntN(9))}
				if random.Float64() < deleting {
					state = State{}
				}
				m.put(strconv.Itoa(random.IntN(keys)), state, random.IntN(5000))
			}
			if random.IntN(3) == 0 { // the other rounds are abandoned
				m.sweep()
			}
			if !m.agrees(keys) {
				t.Fatalf("seed %d, phase %d: the table differs from the model", seed, phase)
			}
		}
	}
}

func TestTableGivesMemoryBack(t *testing.T) {
	table := NewTable()
	for _, state := range []State{{Version: "x", UID: 1}, {}} {
		for n := range 5 * pageRows {
			table.Put(strconv.Itoa(n), state, 0)
		}
	}
	if r := table.rows; len(r.pages) != 1 || len(r.slots) != leastSlots || len(table.odd) != 0 {
		t.Fatalf("an emptied table keeps %d pages, %d slots and %d odd versions", len(r.pages), len(r.slots), len(table.odd))
	}
}

func TestAnyObjectCanComeFirst(t *testing.T) {
	table, first := NewTable(), map[string]bool{}
	for n := range 10 {
		table.Put(strconv.Itoa(n), State{Version: "1", UID: 1}, 0)
	}
	for range 1000 {
		for key := range table.All() {
			first[key] = true
			break
		}
	}
	if len(first) != table.Len() {
		t.Fatalf("only %d of %d came first, so the audit would never sample the others", len(first), table.Len())
	}
}
