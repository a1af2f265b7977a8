package incident

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// ownSignals is what an operator without stalewatch would have had to go on.
type ownSignals struct {
	url    string
	before sw.Metrics
}

func observe(url string) *ownSignals {
	before, _ := sw.Scrape(nil, url+"/metrics") // a controller that is not up yet has counted nothing
	return &ownSignals{url: url, before: before}
}

func (o *ownSignals) since() (health, metrics string) {
	health = "no answer"
	if status, _, err := rig.Get(o.url + "/healthz"); err == nil {
		health = fmt.Sprint(status)
	}
	after, err := sw.Scrape(nil, o.url+"/metrics")
	if err != nil {
		return health, "no answer"
	}
	var signs []string
	for _, s := range after {
		if sign := trouble(s, o.before.Sum(s.Name, s.Labels)); sign != "" && !slices.Contains(signs, sign) {
			signs = append(signs, sign)
		}
	}
	if len(signs) == 0 {
		return health, "no sign"
	}
	slices.Sort(signs)
	return health, strings.Join(signs, ", ")
}

// trouble names the series if its change is one that the usual controller alerts fire on.
func trouble(s sw.Sample, before float64) string {
	rose := s.Value > before
	switch {
	case s.Name == "rest_client_requests_total" && rose && s.Labels["code"] == "<error>":
		return "failed requests"
	case s.Name == "rest_client_requests_total" && rose && s.Labels["code"] >= "400":
		return "requests with " + s.Labels["code"]
	case s.Name == "leader_election_master_status" && s.Value < before:
		return "leader gauge fell"
	case s.Name == "workqueue_depth" && rose:
		return "queue grew"
	case rose && (strings.HasSuffix(s.Name, "errors_total") || strings.HasSuffix(s.Name, "panics_total")):
		return "`" + s.Name + "` rose"
	}
	return ""
}
