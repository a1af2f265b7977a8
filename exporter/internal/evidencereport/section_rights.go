package evidencereport

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/footprint"
)

// Footprint sets one subject's rights against their use. It covers the whole of each run that logged its
// usage within the period, and so may begin earlier.
type Footprint struct {
	Cluster string `json:"cluster"`
	Subject string `json:"subject"`
	*footprint.Summary
}

// addFootprints comes after the views' controls, to which it adds its own.
func (t *tally) addFootprints(r *Report) {
	for _, s := range t.usages.Subjects() {
		if s.Requests() > 0 {
			r.Footprints = append(r.Footprints, Footprint{s.Cluster, s.Subject, s.Summarize()})
		}
	}
	if !slices.ContainsFunc(r.Footprints, func(f Footprint) bool { return f.RulesKnown }) {
		return
	}
	for _, c := range []Control{
		{"NIST CSF 2.0", "PR.AA-05", "Access permissions are managed and enforced", "rights granted against rights used"},
		{"CIS Controls v8", "5.5", "Inventory of service accounts", "what each controller's account is used for"},
		{"CIS Controls v8", "6.8", "Role-based access control", "the review of rights, once someone has acted on it"},
	} {
		if at := slices.IndexFunc(r.Controls, func(old Control) bool { return old.ID == c.ID }); at >= 0 {
			r.Controls[at].Support += "; " + c.Support
		} else {
			r.Controls = append(r.Controls, c)
		}
	}
}

// rightsSection lists the rights that a review should look at, and only counts the rest.
func rightsSection(p *page) *section {
	s := &section{
		Title: "Rights granted against rights used",
		Intro: "The rights that were refused (missing), and the high-risk ones that were granted and not seen in use (unseen). " +
			"The command stalewatch footprint lists them all.",
		Table: layout.NewTable("Controller", "Resource", "Verbs", "State", "Why it matters"),
	}
	var caveats []string
	for _, f := range p.Footprints {
		name := p.subject(f.Cluster, f.Subject)
		for _, row := range slices.Concat(f.Rows(footprint.Missing), f.Rows(footprint.Unseen)) {
			if row.State == footprint.Missing || row.Risk == footprint.High {
				s.Table.Add(name, row.Target, row.Verbs, string(row.State), row.Reason)
			}
		}
		s.say("%s, as %s. %s %s", name, cmp.Or(f.Account, "an unknown account"), f.Totals(), f.Watched())
		for _, caveat := range f.Caveats {
			if !allHave(p.Footprints, caveat) {
				s.say("%s: %s", name, caveat)
			} else if !slices.Contains(caveats, caveat) {
				caveats = append(caveats, caveat)
			}
		}
		unseen := f.Where(func(r footprint.Right) bool { return r.State == footprint.Unseen && r.Risk == footprint.High })
		if len(unseen) > 0 {
			s.highlight("%s holds %s that it was not seen to use.", name, layout.Plural(len(unseen), "high-risk right"))
		}
	}
	if len(caveats) > 0 {
		s.say("%s", strings.Join(caveats, " "))
	}
	return s
}

func allHave(footprints []Footprint, caveat string) bool {
	return !slices.ContainsFunc(footprints, func(f Footprint) bool { return !slices.Contains(f.Caveats, caveat) })
}
