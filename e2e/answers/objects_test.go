package answers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

func TestALateGhostIsNamedAmongManyAndAfterTheStall(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	secrets := c.Secrets(t, c.Namespace(t))
	var outdated []string
	for i := range 30 {
		outdated = append(outdated, fmt.Sprint("a", i))
	}
	secrets.Create(append(outdated, "revoked")...)
	s, proxy := tapped(t, c, secrets, "--evidence.object-names")
	delivered := sw.View("secrets", "delivered")

	lift := proxy.StallAll(fault.Match{Agent: sample.ClientGo})
	secrets.Update(outdated...)
	s.Eventually(sw.Stale(delivered))
	secrets.Delete("revoked")
	s.Eventually(sw.Divergent(delivered, 0, 30, 1, 0))
	listed := "20 of 31 objects, starting with " + secrets.Key("revoked")
	contains(t, page(t, s, "/", 200), "30 outdated, 1 ghost", listed)

	lift()
	s.Eventually(sw.Fresh(delivered))
	contains(t, page(t, s, "/", 200), listed)
	contains(t, page(t, s, "/api/v1/report", 200), `"name": "revoked"`)
	text, _, _ := sw.Command(t, "check", "--url="+s.URL)
	contains(t, text, listed)

	s.Terminate()
	evidence, _, _ := rig.Run(t, rig.Command{Path: rig.Stalewatch(t), Args: []string{"evidence", "-"}, Stdin: strings.NewReader(s.Stdout())})
	contains(t, evidence, "20 of 31 are named: "+secrets.Key("revoked")+" (ghost)")
}
