package rig

import "syscall"

// childAttributes makes the child die with us, even when a timeout or SIGKILL skips the cleanups.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
