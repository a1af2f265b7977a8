package tap

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/judge/ledger"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/informer"
)

const (
	savedFormat = 2
	// maxSavedFile bounds one file, and so also the temporary file that replaces it.
	maxSavedFile = 1 << 20
	// checksumHead begins every saved file. The checksum covers the rest, which continues the same JSON object.
	checksumHead = `{"format":%d,"checksum":"%08x",`
)

// savedCache is the file from which an informer is known again after a restart of the tap, with no
// relist. Like the cache in memory, it has keys, versions and fingerprints only.
type savedCache struct {
	Scope        kube.Scope      `json:"scope"`
	Impersonates bool            `json:"impersonates"`
	Traits       informer.Traits `json:"traits"`
	Closed       bool            `json:"closed"`
	Version      string          `json:"version"`
	// Objects is nil, unlike an empty map, if the contents are not saved.
	Objects map[string]ledger.State `json:"objects"`
	Bytes   int64                   `json:"bytes"`
	ledger.Notes
}

// savedSummary is the file with what the tap knows of the subject as a whole.
type savedSummary struct {
	// Caches counts the informers that should each have a file, and those that were still starting.
	Caches int `json:"caches"`
	// BareCaches counts the caches that are fed by watches from no version. A restart that finds fewer
	// saved has lost the only record of what they hold.
	BareCaches int `json:"bareCaches"`
	// UnsavedObjects is true if one of those may have been sent objects that its file lacks.
	UnsavedObjects bool `json:"unsavedObjects,omitempty"`
	// Exit is set once the subject has exited after a relist that the tap forced.
	Exit exitAfterRelist `json:"exit,omitzero"`
}

// encodeSaved returns a struct as JSON, with its format and a checksum.
func encodeSaved[T savedCache | savedSummary](value *T) ([]byte, error) {
	object, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	members := bytes.TrimPrefix(object, []byte("{"))
	return append(headOf(members), members...), nil
}

func headOf(members []byte) []byte {
	return fmt.Appendf(nil, checksumHead, savedFormat, crc32.ChecksumIEEE(members))
}

// readSaved reads a file only if it is exactly as encodeSaved made it.
func readSaved[T savedCache | savedSummary](path string) (*T, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSavedFile {
		return nil, errors.New("it is too large, or not a plain file")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	headLength := len(headOf(nil))
	if len(content) < headLength || !bytes.HasPrefix(content, headOf(content[headLength:])) {
		return nil, fmt.Errorf("it is damaged, or not of format %d", savedFormat)
	}
	var value T
	if err := json.Unmarshal(content, &value); err != nil {
		return nil, err
	}
	return &value, nil
}

// spaceFor is what a file takes of a volume, which gives out whole pages.
func spaceFor(size int) int {
	page := os.Getpagesize()
	return (size + page - 1) / page * page
}
