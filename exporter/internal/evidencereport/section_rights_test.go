package evidencereport

import (
	"strings"
	"testing"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	samples "github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/view"
)

func logWithUsage(t *testing.T, usage *footprint.Usage) string {
	return played(t, func(l *evidence.Log) {
		show(l, time.Minute, func(elapsed time.Duration) view.Subject {
			subject := current(elapsed)
			subject.Usage = usage
			return subject
		})
	})
}

func TestRightsAreSetAgainstTheirUse(t *testing.T) {
	got := strings.Join(strings.Fields(text(t, logWithUsage(t, samples.Usage("shop")))), " ")
	for _, want := range []string{
		"holds 2 high-risk rights that it was not seen to use", "secrets list, watch unseen reads Secrets", "events create missing",
		"2 used, 1 needed, 3 unseen, 1 missing", "Not seen to happen: a deletion, a failover", "arrived; rights granted against rights used", "6.8",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %q:\n%s", want, got)
		}
	}
}

func TestUsageWithoutRulesSupportsNoControlOnRights(t *testing.T) {
	usage := samples.Usage("shop")
	usage.Rules = nil
	usage.NoRules = "other credentials"
	if got := text(t, logWithUsage(t, usage)); strings.Contains(got, "Role-based") || !strings.Contains(got, "other credentials") {
		t.Error(got)
	}
}
