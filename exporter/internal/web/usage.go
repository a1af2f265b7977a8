package web

import (
	"encoding/json"
	"net/http"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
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
	if err := json.NewEncoder(w).Encode(UsageReply{Records: records}); err != nil {
		o.Logger.Debug("Could not send the usage", "err", err)
	}
}
