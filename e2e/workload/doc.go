// Package workload puts a controller through the life of many parents, on a
// control plane of its own, and reports what each phase cost.
//
// Requests are counted in the API server's audit log, so the controller is a
// black box. A watch counts once. A phase lasts from its action until its goal
// is met, and then until the controller has been quiet for a while. CPU and
// memory are measured on Linux only, and are zero elsewhere.
//
// A [Run] is for one goroutine.
package workload
