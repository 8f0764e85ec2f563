// Package schemas finds the schema of a Kubernetes kind: in the Go types that
// client-go links, in your own Go types, in CRD files or in a cluster.
//
// A Source is safe for concurrent use. What it returns is shared between
// callers and must not be changed. Schemas may be recursive, so a walk needs
// data to follow or a set of the schemas it has seen.
//
// An error that wraps ErrNotFound means that the source does not have the
// kind. Any other error means that it could not find out.
package schemas
