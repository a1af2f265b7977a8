package web

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/internal/printable"
)

// UsagePath is where `stalewatch footprint` reads a sidecar.
const UsagePath = "/api/v1/usage"

// UsageReply holds the records that the evidence log would get now, so that the two add up alike.
type UsageReply struct {
	Records []evidence.Record `json:"records"`
}

func (o Options) serveUsage(w http.ResponseWriter, r *http.Request) {
	records := o.Usage(o.Snapshot())
	if !o.Privacy.showsNames(r) {
		for i := range records {
			records[i].Instance = "" // the pod's namespace and name
			records[i].Usage = &evidence.Usage{Usage: *records[i].Usage.Redact()}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	encoded, err := json.Marshal(UsageReply{Records: records})
	if err == nil {
		_, err = fmt.Fprintln(w, printable.Text(string(encoded)))
	}
	if err != nil {
		o.Logger.Debug("Could not send the usage", "err", err)
	}
}
