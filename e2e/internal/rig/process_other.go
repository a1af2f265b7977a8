//go:build !linux

package rig

import "syscall"

// childAttributes leaves the child in our process group, so that Ctrl-C reaches it: only Linux can
// tie a child's life to its parent's.
func childAttributes() *syscall.SysProcAttr { return nil }
