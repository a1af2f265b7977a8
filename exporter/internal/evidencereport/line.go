package evidencereport

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/view"
)

const (
	// maxWrapping is how deep inside a log shipper's JSON a record may lie.
	maxWrapping = 4
	// maxFalseStarts is how many braces on a line may begin something that is not JSON.
	maxFalseStarts = 16
	// maxSummary is well above what the writer can put in one summary.
	maxSummary = 24 * time.Hour
	maxName    = 1024
)

var errCut = errors.New("a record is cut short, or is not JSON on one line")

// formatError is a format that this release does not know.
type formatError int

func (e formatError) Error() string {
	return fmt.Sprintf("the record has format %d, and this release reads formats up to %d: use a newer stalewatch", int(e), evidence.Format)
}

// joiner puts back together the lines that a container runtime split.
type joiner struct{ pending []byte }

// join returns nothing until the last part of a line has come.
func (j *joiner) join(line []byte) []byte {
	part, more, ok := runtimePart(line)
	isWholeLine := !more && len(j.pending) == 0
	if !ok || isWholeLine {
		return line
	}
	if len(j.pending)+len(part) <= maxLine {
		j.pending = append(j.pending, part...)
	}
	if more {
		return nil
	}
	line = j.pending
	j.pending = j.pending[:0]
	return line
}

func (j *joiner) holdsRecord() bool { return bytes.Contains(j.pending, []byte(evidence.Marker)) }

// runtimePart reads a piece of standard output in the CRI's format or in Docker's.
func runtimePart(line []byte) (part []byte, more, ok bool) {
	if bytes.HasPrefix(line, []byte(`{"log":"`)) && bytes.Contains(line, []byte(`"stream":"stdout"`)) {
		part = []byte(gjson.GetBytes(line, "log").Str)
		// Shippers keep the field and strip the newline, so a whole object also ends the line.
		return part, !bytes.HasSuffix(part, []byte("\n")) && !bytes.HasSuffix(part, []byte("}")), true
	}
	_, rest, _ := bytes.Cut(line, []byte(" "))
	if part, ok = bytes.CutPrefix(rest, []byte("stdout P ")); ok {
		return part, true, true
	}
	part, ok = bytes.CutPrefix(rest, []byte("stdout F "))
	return part, false, ok
}

// extract finds the records on a line, whatever stands around them. An error tells of one that
// could not be read; others may come with it.
func extract(line []byte) ([]*evidence.Record, error) {
	var e extraction
	e.search(line, maxWrapping)
	return e.records, e.err
}

type extraction struct {
	records []*evidence.Record
	err     error
}

func (e *extraction) search(text []byte, depth int) {
	marker := []byte(evidence.Marker)
	// Nearly every record runs to the end of its line, and is then scanned once less.
	if start := bytes.IndexByte(text, '{'); start >= 0 && bytes.Contains(text, marker) && e.decode(text[start:]) {
		return
	}
	for falseStarts := 0; bytes.Contains(text, marker); {
		start := bytes.IndexByte(text, '{')
		if start < 0 || falseStarts == maxFalseStarts {
			e.skip(text)
			return
		}
		e.skip(text[:start])
		text = text[start:]
		var object json.RawMessage
		if json.NewDecoder(bytes.NewReader(text)).Decode(&object) != nil {
			// A record that was cut may have a whole one right behind it.
			skip := 1 + max(bytes.Index(text[1:], []byte(`{"`+evidence.Marker)), 0)
			e.skip(text[:skip])
			text = text[skip:]
			falseStarts++
			continue
		}
		if bytes.Contains(object, marker) && !e.decode(object) {
			e.unwrap(gjson.ParseBytes(object), depth)
		}
		text = text[len(object):]
	}
}

// skip notes a broken record in text that is not JSON. A metric or a message may have the marker in it too,
// but only in a record is it followed by a quote.
func (e *extraction) skip(text []byte) {
	hasMarkerAsKey := bytes.Contains(text, []byte(evidence.Marker+`"`)) || bytes.Contains(text, []byte(evidence.Marker+`\"`))
	if e.err == nil && hasMarkerAsKey {
		e.err = errCut
	}
}

func (e *extraction) unwrap(wrapper gjson.Result, depth int) {
	if depth == 0 {
		return
	}
	wrapper.ForEach(func(_, value gjson.Result) bool {
		switch {
		case value.IsArray():
			e.unwrap(value, depth-1)
		case value.IsObject(), value.Type == gjson.String:
			e.search([]byte(value.String()), depth-1)
		}
		return true
	})
}

// decode reports whether the text is one record, sound or not.
func (e *extraction) decode(text []byte) bool {
	record := new(evidence.Record)
	err := json.Unmarshal(text, record)
	switch {
	case record.Format == 0 && (!json.Valid(text) || !gjson.GetBytes(text, evidence.Marker).Exists()):
		return false
	case record.Format > evidence.Format:
		e.err = formatError(record.Format)
		return true
	case err == nil:
		err = validate(record)
	}
	if err == nil {
		e.records = append(e.records, record)
	} else if e.err == nil {
		e.err = fmt.Errorf("a record is damaged: %w", err)
	}
	return true
}

func validate(r *evidence.Record) error {
	hasOrigin := r.Instance != "" && r.Run != ""
	hasSequence := r.Seq > 0 && r.Seq <= 1<<53
	switch {
	case r.Format < 1 || r.Type == "" || !hasOrigin || !hasSequence:
		return errors.New("it lacks its format, type, instance, run or sequence number")
	case max(len(r.Cluster), len(r.ClusterID), len(r.Instance), len(r.Run), len(r.Subject), len(r.Version), longestName(r.View)) > maxName:
		return fmt.Errorf("it has a name over %d bytes", maxName)
	case !plausible(r.Time):
		return errors.New("its time is missing or not in this century")
	}
	switch r.Type {
	case evidence.TypeSummary:
		return validateSummary(r)
	case evidence.TypeEpisodeStart, evidence.TypeEpisodeUpdate, evidence.TypeEpisodeEnd:
		if !isValidEpisode(r.Episode, r.Type) {
			return errors.New("its episode lacks a time or an age")
		}
	case evidence.TypeUsage:
		return r.Usage.Validate()
	case evidence.TypeDefinition:
		if r.Definition == nil {
			return errors.New("it lacks its definition")
		}
	case evidence.TypeFinding:
		if r.Finding == nil || len(r.Finding.Kind) > maxName {
			return errors.New("it lacks its finding")
		}
		for _, when := range r.Finding.Times {
			hasValidEnd := when.To.IsZero() || plausible(when.To)
			if !plausible(when.From) || !hasValidEnd {
				return errors.New("an example's time is missing or not in this century")
			}
		}
	case evidence.TypeConfig:
		if r.Config == nil {
			return errors.New("it lacks its config")
		}
	}
	return nil
}

func isValidEpisode(e *evidence.Episode, recordType evidence.Type) bool {
	if e == nil {
		return false
	}
	hasValidEnd := recordType != evidence.TypeEpisodeEnd || plausible(e.End)
	return plausible(e.Onset) && plausible(e.Start) && hasValidEnd && areValidMS(e.PeakMS, e.LimitMS)
}

func validateSummary(r *evidence.Record) error {
	if r.Summary == nil || r.Summary.From.After(r.Time) || r.Time.Sub(r.Summary.From) > maxSummary {
		return errors.New("its summary covers no plausible time")
	}
	length := r.Time.UnixMilli() - r.Summary.From.UnixMilli()
	verdicts := view.Verdicts()
	for _, g := range r.Summary.Gaps {
		if !areValidMS(g.FromMS, g.ToMS) || len(g.Cause) > maxName {
			return errors.New("a gap has impossible bounds")
		}
	}
	for _, c := range r.Summary.Views {
		if c.Resource == "" || longestName(c.View) > maxName || !areValidMS(c.LimitMS, c.WorstLagMS, c.WorstDeletionLagMS) {
			return errors.New("a view has no proper name, limit or lag")
		}
		for _, s := range c.Spans {
			if !slices.Contains(verdicts, s.Verdict) {
				return fmt.Errorf("%.40q is not a verdict", s.Verdict)
			}
			liesInSummary := 0 <= s.FromMS && s.FromMS <= s.ToMS && s.ToMS <= length
			hasValidBounds := areValidMS(s.MinMS, s.MaxMS) && s.MinMS <= s.MaxMS
			if !liesInSummary || !hasValidBounds || len(s.Cause) > maxName {
				return errors.New("a span lies outside its summary, or has impossible bounds")
			}
		}
	}
	return nil
}

func longestName(v evidence.View) int {
	return max(len(v.Group), len(v.Resource), len(v.Stage), len(v.Witness))
}

func plausible(t time.Time) bool { return t.Year() >= 2000 && t.Year() < 2100 }

// areValidMS keeps sums of milliseconds far from overflowing.
func areValidMS(all ...int64) bool {
	for _, ms := range all {
		if ms < 0 || ms > 1<<42 {
			return false
		}
	}
	return true
}
