package ledger

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strconv"
	"testing"
	"time"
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
	for seed, keys := range []int{1, 5, 40, 300, pageKeys + 1, 40 * pageKeys} {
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

func TestTablesShareKeysAndNothingElse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var models [3]*tableModel
	for i := range models {
		models[i] = &tableModel{NewTable(), map[string]State{}, map[string]int{}, map[string]bool{}}
	}
	const keys = 500
	for step := range 20_000 {
		state := State{Version: strconv.Itoa(1 + random.IntN(2)), UID: 1}
		if random.IntN(2) == 0 {
			state = State{}
		}
		models[random.IntN(3)].put(strconv.Itoa(random.IntN(keys)), state, 1)
		if step%1000 != 0 {
			continue
		}
		want := maps.Clone(models[0].states)
		maps.DeleteFunc(want, func(key string, s State) bool { return models[1].states[key] == s })
		if !maps.Equal(maps.Collect(models[0].table.unlike(models[1].table)), want) {
			t.Fatalf("step %d: the difference of two tables is not the model's", step)
		}
		if !models[0].agrees(keys) || !models[1].agrees(keys) || !models[2].agrees(keys) {
			t.Fatalf("step %d: a table differs from its model", step)
		}
	}
}

func TestAnyKeyComesBackAsItWas(t *testing.T) {
	want := map[string]State{}
	table := NewTable()
	for _, key := range []string{"", "a", "ab", "abc", "abca", "///", "ns/a.b-9", "system:node", "A", "a\x00", "\x00", "\xff", "\xffa", "ü"} {
		want[key] = State{Version: strconv.Itoa(len(want) + 1), UID: 1}
		table.Put(key, want[key], 0)
	}
	if got := maps.Collect(table.All()); !maps.Equal(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestTheKeyStoreGivesMemoryBack(t *testing.T) {
	store := newKeyStore()
	var ids []keyID
	for n := range 50 * pageKeys {
		ids = append(ids, store.acquire(strconv.Itoa(n), func(keyID) bool { return false }))
	}
	rand.Shuffle(len(ids), reflect.Swapper(ids))
	for _, id := range ids {
		store.release(id)
	}
	if len(store.emptyPages) != len(store.pages)-1 || len(store.slots) != leastSlots {
		t.Fatalf("an emptied store keeps %d pages and %d slots", len(store.pages)-1-len(store.emptyPages), len(store.slots))
	}
}

func TestADroppedTableLetsGoOfItsKeys(t *testing.T) {
	kept := NewTable()
	kept.Put("shared", State{Version: "1", UID: 1}, 0)
	dropped := NewTable()
	dropped.Put("shared", State{Version: "2", UID: 1}, 0)
	dropped.Put("dropped", State{Version: "2", UID: 1}, 0)
	for deadline := time.Now().Add(time.Minute); allKeys.find("dropped") != 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the key is still stored")
		}
	}
	if kept.Get("shared").Version != "1" {
		t.Error("the other table lost its key")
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
