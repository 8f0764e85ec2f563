package clustertest

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest/internal/tap"
)

// Request is one request of the code under test.
type Request struct {
	// Verb is RBAC's, except that a server-side apply is "apply".
	Verb string
	// Resource is empty for discovery and the like; Name is then the URL's path.
	Resource                     schema.GroupResource
	Subresource, Namespace, Name string
	DryRun                       bool
	// Code is the HTTP status of the answer, or 0 if there is none yet or none came.
	Code int
}

// String is one line, such as "apply deployments.apps default/web: 201".
func (r Request) String() string {
	words := []string{r.Verb, path.Join(r.Resource.String(), r.Subresource), path.Join(r.Namespace, r.Name)}
	if r.Name == "" && r.Namespace != "" {
		words[2] = "in " + r.Namespace
	}
	if r.DryRun {
		words = append(words, "(dry run)")
	}
	line := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
	if r.Code == 0 {
		return line + ": no answer"
	}
	return fmt.Sprintf("%s: %d", line, r.Code)
}

// Requests is a list of requests, in the order in which they started.
type Requests []Request

// Requests returns what has been sent through [Cluster.Config] since the start,
// or since [Cluster.ResetRequests].
func (c *Cluster) Requests() Requests {
	var requests Requests
	for _, e := range c.tap.Log() {
		requests = append(requests, Request{
			Verb: e.Verb, Resource: schema.GroupResource{Group: e.Group, Resource: e.Resource}, Subresource: e.Subresource,
			Namespace: e.Namespace, Name: e.Name, DryRun: e.DryRun, Code: e.Code,
		})
	}
	return requests
}

// ResetRequests forgets the requests so far.
func (c *Cluster) ResetRequests() { c.tap.ResetLog() }

// Writes returns the requests that tried to change something, refused or not.
func (rs Requests) Writes() Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !r.isWrite() })
}

// Reads returns all the others: gets, lists, watches, discovery and dry runs.
func (rs Requests) Reads() Requests { return slices.DeleteFunc(slices.Clone(rs), Request.isWrite) }

func (r Request) isWrite() bool { return tap.IsWrite(r.Verb) && !r.DryRun }

// String has a line for each request.
func (rs Requests) String() string {
	lines := make([]string, len(rs))
	for i, r := range rs {
		lines[i] = r.String()
	}
	return strings.Join(lines, "\n")
}
