package drill

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// Report is the result of a drill.
type Report struct {
	Findings []Finding    `json:"findings"`
	Runs     []RunSummary `json:"runs"`
	// Notes say what was not played, and what was seen only once.
	Notes   []string `json:"notes,omitempty"`
	Seconds float64  `json:"seconds"`
}

// Finding is one effect of a fault on a resource.
type Finding struct {
	Fault    Fault  `json:"fault"`
	Group    string `json:"group"`
	Resource string `json:"resource"`
	Effect   Effect `json:"effect"`
	// Objects are those affected, each as "resource namespace/name".
	Objects []string `json:"objects"`
	// Story says what the fault did, and Missed for which changes the controller got no event.
	Story       string         `json:"story"`
	Missed      []string       `json:"missed,omitempty"`
	Differences []string       `json:"differences"`
	Writes      []FindingWrite `json:"writes,omitempty"`
	Remedy      string         `json:"remedy"`
	Replay      string         `json:"replay"`
}

// FindingWrite is a write that made a difference.
type FindingWrite struct {
	// Seconds are counted from the workload's start.
	Seconds     float64  `json:"seconds"`
	Verb        string   `json:"verb"`
	Object      string   `json:"object"`
	CacheLacked []string `json:"cacheLacked,omitempty"`
}

// RunSummary is one run. A clean one has no fault.
type RunSummary struct {
	Fault    Fault  `json:"fault,omitempty"`
	Group    string `json:"group,omitempty"`
	Resource string `json:"resource,omitempty"`
	At       string `json:"at,omitempty"`
	// Played is false if the fault's moment did not come.
	Played bool `json:"played"`
	// Seconds is the whole run, and FaultSeconds the fault's own delay.
	Seconds      float64 `json:"seconds"`
	FaultSeconds float64 `json:"faultSeconds,omitempty"`
}

func summarize(t trial, r *record) RunSummary {
	summary := RunSummary{
		Fault: t.fault, Group: t.resource.Group, Resource: t.resource.Name, Played: r.fault.story != "",
		Seconds: seconds(r.cost), FaultSeconds: seconds(r.fault.held),
	}
	if t.fault != Lag {
		summary.At = t.at.moment.String()
	}
	return summary
}

func seconds(d time.Duration) float64 { return math.Round(d.Seconds()*10) / 10 }

func title(f Fault, group, resource string) string {
	return fmt.Sprintf("%s on %s", f, view.Resource{Group: group, Name: resource})
}

// Text renders the report for a terminal.
func (r *Report) Text() string {
	var out strings.Builder
	out.WriteString(stories(r.Findings))
	for _, note := range r.Notes {
		fmt.Fprintf(&out, "Note: %s\n", printable.Line(note))
	}
	clean, withFault := 0, 0
	for _, run := range r.Runs {
		if run.Fault == "" {
			clean++
		} else if run.Played {
			withFault++
		}
	}
	fmt.Fprintf(&out, "Findings: %d. Clean runs: %d. Runs with a fault: %d. Time: %s.\n", len(r.Findings), clean, withFault, time.Duration(r.Seconds)*time.Second)
	return printable.Text(out.String())
}

// stories tells the findings of one trial as one story.
func stories(findings []Finding) string {
	var out strings.Builder
	told := map[string]bool{} // a write can have several effects
	for i, f := range findings {
		if i == 0 || findings[i-1].Replay != f.Replay {
			clear(told)
			fmt.Fprintf(&out, "FOUND by %s\n  %s\n", title(f.Fault, f.Group, f.Resource), printable.Line(f.Story))
			if len(f.Missed) > 0 {
				fmt.Fprintf(&out, "  It got no event for %s.\n", printable.Line(some(f.Missed, maxStoryLines, "; ")))
			}
		}
		fmt.Fprintf(&out, "\n  %s\n", f.Effect)
		var differences, writes []string
		for _, text := range f.Differences {
			if len(f.Objects) > 0 { // the others quote a command's output, which has its own indent
				text = printable.Line(text)
			}
			differences = append(differences, strings.ReplaceAll(text, "\n", "\n    "))
		}
		fmt.Fprintf(&out, "    %s\n", some(differences, maxStoryLines, "\n    "))
		for _, w := range f.Writes {
			line := fmt.Sprintf("at %.1fs: %s %s", w.Seconds, w.Verb, printable.Line(w.Object))
			if len(w.CacheLacked) > 0 {
				line += "\n      while its cache lacked " + printable.Line(some(w.CacheLacked, 2, "; "))
			}
			if !told[line] {
				writes = append(writes, line)
			}
			told[line] = true
		}
		if len(writes) > 0 {
			fmt.Fprintf(&out, "    %s\n", some(writes, 3, "\n    "))
		}
		if i == len(findings)-1 || findings[i+1].Replay != f.Replay {
			fmt.Fprintf(&out, "\n  Remedy: %s\n  Replay: %s\n\n", f.Remedy, f.Replay)
		}
	}
	return out.String()
}

// JSON renders the report for programs.
func (r *Report) JSON() string {
	encoded, _ := json.MarshalIndent(r, "", "  ") // these types cannot fail
	return printable.Text(string(encoded)) + "\n"
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Seconds  float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
	Notes    string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit renders the report with one test case for each fault and resource that was played.
func (r *Report) JUnit() string {
	suite := junitSuite{Name: "stalewatch-drill", Seconds: r.Seconds, Notes: printable.Text(strings.Join(r.Notes, "\n"))}
	for _, run := range r.Runs {
		if run.Fault == "" || !run.Played {
			continue
		}
		name := title(run.Fault, run.Group, run.Resource)
		i := slices.IndexFunc(suite.Cases, func(c junitCase) bool { return c.Name == name })
		if i < 0 {
			i = len(suite.Cases)
			suite.Cases = append(suite.Cases, junitCase{Name: name, Class: suite.Name})
		}
		suite.Cases[i].Seconds = math.Round((suite.Cases[i].Seconds+run.Seconds)*10) / 10
	}
	for i, c := range suite.Cases {
		findings := slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return title(f.Fault, f.Group, f.Resource) != c.Name })
		if len(findings) > 0 {
			suite.Cases[i].Failure = &junitFailure{Message: string(findings[0].Effect), Text: printable.Text(stories(findings))}
			suite.Failures++
		}
	}
	suite.Tests = len(suite.Cases)
	encoded, _ := xml.MarshalIndent(suite, "", "  ") // these types cannot fail
	return xml.Header + string(encoded) + "\n"
}
