package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"time"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: None, users: ["system:apiserver"]}
- {level: Metadata}
`

// AuditEvent is one request, as the API server logged it on arrival.
type AuditEvent struct {
	Verb       string
	RequestURI string
	UserAgent  string
	User       struct{ Username string }
	ObjectRef  struct{ APIGroup, Resource, Namespace, Name string }
	// Response is set only under a policy of the test's own, which logs answers.
	Response struct{ Code int } `json:"responseStatus"`
	Received time.Time          `json:"requestReceivedTimestamp"`
}

func (c *Cluster) auditFlags() []string {
	c.auditFile = rig.File(c.t, "audit.log", "")
	return []string{
		"--audit-policy-file=" + rig.File(c.t, "policy.yaml", auditPolicy),
		"--audit-log-path=" + c.auditFile,
		"--audit-log-maxsize=4096",
	}
}

// AuditLog returns the requests that a user has made so far. It needs Options.Audit.
func (c *Cluster) AuditLog(t rig.T, user Access) []AuditEvent {
	t.Helper()
	log, err := os.ReadFile(c.auditFile)
	rig.Check(t, err)
	var events []AuditEvent
	// The last line may be half written.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var e AuditEvent
		rig.Check(t, json.Unmarshal(line, &e))
		if e.User.Username == user.Name {
			events = append(events, e)
		}
	}
	return events
}
