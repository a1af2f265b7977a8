package hookd

import (
	"time"

	"github.com/stalewatch/stalewatch/internal/kube"
)

func (*recorder) AdmitList(kube.Scope, int, int) bool { return true }
func (*recorder) Shed(kube.Scope) bool                { return false }
func (recorded) Shed() bool                           { return false }
func (c recorded) Resume(version string, _ time.Time) { c.note("%d resume v%s", c.id, version) }
