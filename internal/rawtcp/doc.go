// Package rawtcp reads and writes a TCP connection without telling Go's scheduler of each system call.
//
// The calls never block, so the scheduler has nothing to do about them. But each one that it hears of
// wakes its monitor thread, which then polls for a while. In a process that handles one small event
// at a time, that is about a third of the CPU time of a read: see BenchmarkSparseEvents.
package rawtcp
