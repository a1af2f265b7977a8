package sw

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Report holds the parts of /api/v1/report that most tests need.
type Report struct {
	Verdict  string
	Subjects []struct {
		Name     string
		Problems []string
		Leader   *struct {
			Holder               string
			Known, Live, Standby bool
		}
		Resources []struct {
			Group, Resource string
			Views           []ReportView
		}
	}
}

// ReportView is the report's verdict on one view.
type ReportView struct {
	Stage, Witness, Verdict, Cause        string
	Explanation, Detail, Remedy, NextStep string
	StalenessSeconds                      *float64
	Scopes                                []string
	Objects                               []struct{ Namespace, Name, Reason, ReferenceVersion, HeldVersion string }
}

// Divergent maps each listed object, as "namespace/name" or "name", to its reason.
func (v ReportView) Divergent() map[string]string {
	objects := map[string]string{}
	for _, o := range v.Objects {
		objects[strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")] = o.Reason
	}
	return objects
}

// View returns the one view that the labels select.
func (r *Report) View(view Labels) (ReportView, error) {
	var found []ReportView
	for _, s := range r.Subjects {
		for _, res := range s.Resources {
			for _, v := range res.Views {
				if view.within(Labels{"subject": s.Name, "group": res.Group, "resource": res.Resource, "stage": v.Stage, "witness": v.Witness}) {
					found = append(found, v)
				}
			}
		}
	}
	if len(found) != 1 {
		return ReportView{}, fmt.Errorf("the report has %d views with %v, want 1", len(found), view)
	}
	return found[0], nil
}

// Report fetches the report.
func (s *Stalewatch) Report() *Report {
	s.t.Helper()
	var r Report
	s.DecodeReport(&r)
	return &r
}

// DecodeReport fetches the report into a struct of the caller's, for the fields that Report lacks.
func (s *Stalewatch) DecodeReport(into any) {
	s.t.Helper()
	page, err := rig.Page(nil, s.URL+"/api/v1/report")
	rig.Check(s.t, err)
	rig.Check(s.t, json.Unmarshal([]byte(page), into))
}

// AwaitReport waits until the report gives a view this verdict and cause, with advice, and lists
// exactly these objects unless they are nil.
func (s *Stalewatch) AwaitReport(view Labels, verdict, cause string, objects map[string]string) ReportView {
	s.t.Helper()
	var v ReportView
	rig.Eventually(s.t, "stalewatch's report", func() (err error) {
		switch v, err = s.Report().View(view); {
		case err != nil:
			return err
		case v.Verdict != verdict || v.Cause != cause:
			return fmt.Errorf("%v is %s with cause %q, want %s with %q", view, v.Verdict, v.Cause, verdict, cause)
		case objects != nil && !maps.Equal(v.Divergent(), objects):
			return fmt.Errorf("%v lists %v, want %v", view, v.Divergent(), objects)
		case cause != "" && (v.Explanation == "" || v.Remedy+v.NextStep == ""):
			return fmt.Errorf("cause %q comes with no explanation or no advice", cause)
		}
		return nil
	})
	return v
}
