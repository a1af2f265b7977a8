package evidencereport

import (
	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Control is a control that the report is supporting evidence for.
type Control struct {
	Framework string `json:"framework"`
	ID        string `json:"id"`
	Topic     string `json:"topic"`
	Support   string `json:"support"`
}

// assignControls gives each view the controls that it supports, and returns those in use. A view with
// no proven time supports none: a log of not knowing is no evidence of monitoring.
func assignControls(r *Report) []Control {
	redefined := map[viewKey]bool{}
	for _, h := range r.Happenings {
		if h.Type == evidence.TypeDefinition {
			redefined[viewKey{h.Cluster, h.Subject, evidence.View{Group: h.Group, Resource: h.Resource}}] = true
		}
	}
	proven := func(v *View) bool { return v.Fresh+v.Stale > 0 }
	traffic := func(v *View) bool {
		return proven(v) && (v.Witness == view.WitnessTap || v.Witness == view.WitnessHook)
	}
	secrets := func(v *View) bool { return proven(v) && v.GroupResource() == "secrets" }
	identities := func(v *View) bool {
		isIdentity := v.GroupResource() == "secrets" || v.GroupResource() == "serviceaccounts" || v.Group == "rbac.authorization.k8s.io"
		return proven(v) && isIdentity
	}
	definitions := func(v *View) bool {
		return redefined[viewKey{v.Cluster, v.Subject, evidence.View{Group: v.Group, Resource: v.Resource}}]
	}
	const nist, cis, owasp = "NIST CSF 2.0", "CIS Controls v8", "OWASP NHI Top 10"
	used := []Control{}
	for _, c := range []struct {
		Control
		applies func(*View) bool
	}{
		{Control{nist, "DE.CM-09", "Software, runtimes and their data are monitored", "time proven fresh or stale, and every breach"}, proven},
		{Control{nist, "DE.CM-01", "Network services are monitored", "breaches caused by silent or failing watches"}, traffic},
		{Control{nist, "DE.CM-03", "Activity and technology usage are monitored", "which field manager changed a definition"}, definitions},
		{Control{nist, "PR.AA-05", "Access permissions are managed and enforced", "how late changes to credentials and rights arrived"}, identities},
		{Control{nist, "PR.PS-01", "Configuration management is applied", "material changes to definitions"}, definitions},
		{Control{nist, "PR.PS-04", "Log records are generated for monitoring", "a log in which gaps and lost records show"}, proven},
		{Control{cis, "4.1", "Secure configuration process", "material changes to definitions"}, definitions},
		{Control{cis, "8.2", "Collect audit logs", "a log in which gaps and lost records show"}, proven},
		{Control{cis, "8.5", "Collect detailed audit logs", "in part: time, source and cause, but no user name or address"}, proven},
		{Control{cis, "8.9", "Centralize audit logs", "this report, if made from your central log store"}, proven},
		{Control{cis, "8.11", "Conduct audit log reviews", "this report, once someone has reviewed it"}, proven},
		{Control{owasp, "NHI1:2025", "Improper offboarding", "the worst lag of deletions"}, identities},
		{Control{owasp, "NHI7:2025", "Long-lived secrets", "the worst lag of rotations"}, secrets},
	} {
		supported := false
		for i := range r.Views {
			v := &r.Views[i]
			if v.Controls == nil {
				v.Controls = []string{}
			}
			if c.applies(v) {
				v.Controls, supported = append(v.Controls, c.ID), true
			}
		}
		if supported {
			used = append(used, c.Control)
		}
	}
	return used
}

func doesNotProve() []string {
	return []string{
		"A change that reached the controller may never have been acted on, or acted on wrongly. Each line covers its own stage only.",
		"Anything may have happened in unproven time.",
		"Only these logs count. They say nothing of a resource or replica that they leave out, nor of a replica before its first record or after its last.",
		"Ages run from when stalewatch saw a change, not from when it was written, and times come from each instance's clock.",
		"The log is not signed. Whoever can write to it can forge or remove records.",
		"This is supporting evidence for the controls listed. It does not establish compliance with any of them.",
	}
}
