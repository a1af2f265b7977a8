package hook

import (
	"math"
	"reflect"
)

// Measuring has a budget of steps, one for each value visited. Each object adds a few steps to the budget,
// so the mean cost of an event is bounded however large the objects are.
const (
	stepsPerObject = 4
	stepsPerUpdate = 1       // most updates leave the size about as it was
	maxSteps       = 200_000 // also the allowance at the start, so that small caches are measured whole
	maxDepth       = 64
	meanWindow     = 256
)

// sizer estimates the heap that objects occupy. It measures as many as its allowance covers, and
// gives the rest the mean of the latest.
type sizer struct {
	steps   int
	mean    float64
	samples int
}

func newSizer() sizer { return sizer{steps: maxSteps} }

func (s *sizer) size(obj any, isNew bool) (bytes int32, measured bool) {
	earned := stepsPerUpdate
	if isNew {
		earned = stepsPerObject
	}
	s.steps = min(s.steps+earned, maxSteps)
	if s.steps <= 0 {
		return int32(s.mean), false
	}
	bytes = int32(min(s.behind(reflect.ValueOf(obj), 0), math.MaxInt32))
	s.samples = min(s.samples+1, meanWindow)
	s.mean += (float64(bytes) - s.mean) / float64(s.samples)
	return bytes, true
}

// behind returns the bytes that v points to. It leaves out unexported fields, which in API types
// hold only small or shared things, such as a time's location.
func (s *sizer) behind(v reflect.Value, depth int) int {
	s.steps--
	if depth > maxDepth || s.steps < -maxSteps || !v.IsValid() || !v.CanInterface() {
		return 0
	}
	total := 0
	switch v.Kind() {
	case reflect.String:
		total = allocated(v.Len())
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return 0
		}
		elem := v.Elem()
		total = s.behind(elem, depth+1)
		boxedInPlace := elem.Kind() == reflect.Pointer || elem.Kind() == reflect.Map
		if !boxedInPlace {
			total += allocated(int(elem.Type().Size()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			total += s.behind(v.Field(i), depth+1)
		}
	case reflect.Slice:
		elem := v.Type().Elem()
		total = allocated(v.Cap() * int(elem.Size()))
		if elem.Kind() > reflect.Complex128 { // not bytes or numbers
			for i := range v.Len() {
				total += s.behind(v.Index(i), depth+1)
			}
		}
	case reflect.Map:
		if v.IsNil() {
			return 0
		}
		total = mapSize(v.Len(), int(v.Type().Key().Size()+v.Type().Elem().Size()))
		for entries := v.MapRange(); entries.Next(); {
			s.steps -= 4 // iterating by reflection allocates
			total += s.behind(entries.Key(), depth+1) + s.behind(entries.Value(), depth+1)
		}
	default:
	}
	return total
}

func allocated(bytes int) int { return (bytes + 7) &^ 7 }

// mapSize follows Go's maps: a header, and slots that double from 8 and are at most 7/8 full.
func mapSize(entries, slotSize int) int {
	const header = 48
	if entries == 0 {
		return header
	}
	slots := 8
	for entries > 8 && slots*7/8 < entries {
		slots *= 2
	}
	return header + slots*(slotSize+1)
}
