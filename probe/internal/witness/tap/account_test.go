package tap

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestEveryEntryOfTheAccountButItsCAIsLinked(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"..data", ".hidden", "ca.crt", "service-ca.crt", "token"} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	if got, want := accountEntries(dir), []string{"token", "namespace", ".hidden", "service-ca.crt"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
