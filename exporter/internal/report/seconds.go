package report

import (
	"strings"
	"time"
)

// Seconds is a duration: a number in JSON, and rounded for people elsewhere.
type Seconds float64

func secondsOf(d time.Duration) Seconds {
	return Seconds(d.Round(time.Millisecond).Milliseconds()) / 1000
}

// Duration converts back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

func (s Seconds) String() string {
	d := s.Duration()
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Hour:
		d = d.Round(time.Second)
	default:
		d = d.Round(time.Minute)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
