package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/web"
)

// FetchUsage reads what a running instance has seen of its subjects' rights and caches. address is as for Fetch.
func FetchUsage(ctx context.Context, address string) ([]evidence.Record, error) {
	return get(ctx, address, web.UsagePath, requestTimeout, decodeUsage)
}

func decodeUsage(body io.Reader) ([]evidence.Record, error) {
	var reply web.UsageReply
	err := json.NewDecoder(io.LimitReader(body, maxReportSize)).Decode(&reply)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the reply is not stalewatch's usage of at most %d MiB: %w", maxReportSize>>20, err)
	case reply.Records == nil:
		return nil, errors.New("the reply is JSON, but not stalewatch's usage")
	case len(reply.Records) == 0:
		return nil, errors.New("it records no usage: that takes the tap and the Rights gate, or for caches alone, the hook")
	}
	for _, r := range reply.Records {
		if r.Format > evidence.Format {
			return nil, fmt.Errorf("the usage has format %d, and this release reads %d: upgrade stalewatch here", r.Format, evidence.Format)
		}
		if err := r.Usage.Validate(); err != nil {
			return nil, fmt.Errorf("a record is damaged: %w", err)
		}
	}
	return reply.Records, nil
}
