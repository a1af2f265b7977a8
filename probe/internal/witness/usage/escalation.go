package usage

import (
	"regexp"
	"strings"

	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/probe/internal/witness/requests"
)

var (
	// escalationRefusal matches how RBAC refuses a role or binding that hands out more than its writer has.
	escalationRefusal = regexp.MustCompile(`^\S+ "[^"]*" is forbidden: user .* is attempting to grant RBAC permissions not currently held:\n`)
	// lackedRule matches each of the lines that follow.
	lackedRule = regexp.MustCompile(`(?m)^\{APIGroups:\["(.*?)"\], Resources:\["(.*?)"\], (?:ResourceNames:.*, )?Verbs:\["(.*?)"\]\}`)
)

// addRefusedGrant records the rights that the subject could not hand out, because it lacks them.
func (o *observation) addRefusedGrant(r *requests.Request) {
	if r.Refusal == nil || !escalationRefusal.MatchString(r.Refusal.Message) {
		return
	}
	const between = `" "`
	for _, match := range lackedRule.FindAllStringSubmatch(r.Refusal.Message, -1) {
		rule := footprint.Rule{Groups: strings.Split(match[1], between), Resources: strings.Split(match[2], between), Verbs: strings.Split(match[3], between)}
		for pair := range rule.Pairs() {
			if len(o.uses) >= footprint.MaxUses {
				return
			}
			o.add(footprint.Refused, pair, r.Namespace)
		}
	}
}
