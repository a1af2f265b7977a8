package tap

import (
	"os"
	"slices"
	"strings"
)

// accountEntries names what the subject must still find once the tap's folder is mounted over its
// service account's: all but ca.crt and the kubelet's own hidden folders. If the real folder is not
// mounted here too, these are the files that every account has.
func accountEntries(dir string) []string {
	names := []string{"token", "namespace"}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != "ca.crt" && !strings.HasPrefix(name, "..") && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
