package config

import (
	"fmt"
	"strings"

	apiresource "k8s.io/apimachinery/pkg/api/resource"
)

// memorySize is in bytes, and is written as in a container's limits.
type memorySize int64

func (v *memorySize) Set(s string) error {
	const least, most = 48 << 20, 1 << 50
	size, err := apiresource.ParseQuantity(strings.TrimSuffix(strings.TrimSpace(s), "B")) // GOMEMLIMIT's MiB too
	if err != nil || size.CmpInt64(least) < 0 || size.CmpInt64(most) > 0 {
		return fmt.Errorf("%q is not a memory limit: write it like 128Mi, and give at least 48Mi", s)
	}
	*v = memorySize(size.Value())
	return nil
}
