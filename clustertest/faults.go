package clustertest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bulkhead/bulkhead/clustertest/internal/tap"
)

// Forbid answers 403 to some verbs on a kind, or to all if none is given. The
// verbs are RBAC's, so an apply needs "patch", and "create" too for a new
// object. A kind stands for its subresources as well; "Deployment/status" is
// only that one. Forbidding "watch" ends the watches that are open, which a real
// server would let run for some minutes more.
//
// Like every fault, it lasts until lift is called, which may be done more than once.
func (c *Cluster) Forbid(kind string, verbs ...string) (lift func()) {
	c.helper()
	return c.inject("forbid", kind, "", tap.Fault{Effect: tap.Forbid, Verbs: slices.Clone(verbs)})
}

// Fail answers the next requests with some verbs on a kind, or with any if none
// is given, with an error code from 400 to 599. It ends by itself after that many
// times. The requests do not reach the server, and open watches go on. A 429 has
// a Retry-After of one second, so client-go repeats the request by itself.
func (c *Cluster) Fail(kind string, code, times int, verbs ...string) (lift func()) {
	c.helper()
	return c.inject("fail", kind, "", tap.Fault{Effect: tap.Fail, Verbs: slices.Clone(verbs), Code: code, Times: times})
}

// BreakConversion answers as if every object of a kind needed a conversion
// webhook that is down. Open watches end. New watches and most lists get 429 with
// a Retry-After; a list with a limit and no selector, and all else, gets 500.
func (c *Cluster) BreakConversion(kind string) (lift func()) {
	c.helper()
	return c.inject("break the conversion of", kind, "", tap.Fault{Effect: tap.BreakConversion})
}

// Hang leaves some verbs on a kind unanswered, or all if none is given, and
// silences its open watches if "watch" is among them. A request that is still
// waiting when the fault is lifted goes on to the server.
func (c *Cluster) Hang(kind string, verbs ...string) (lift func()) {
	c.helper()
	return c.inject("hang", kind, "", tap.Fault{Effect: tap.Hang, Verbs: slices.Clone(verbs)})
}

// Reject refuses to create or change one object, as an admission webhook does
// that denies a request with a message and no code of its own: with a 400.
// The object can still be read and deleted.
func (c *Cluster) Reject(kind, object, message string) (lift func()) {
	c.helper()
	return c.inject("reject", kind, object, tap.Fault{Effect: tap.Reject, Verbs: []string{"create", "update", "patch"}, Message: message})
}

// Lag holds back the events of all watches of a kind, open or new, so that
// caches go stale and see no error. Lifting it delivers them, in order.
func (c *Cluster) Lag(kind string) (lift func()) {
	c.helper()
	return c.inject("lag", kind, "", tap.Fault{Effect: tap.Lag})
}

func (c *Cluster) inject(what, kind, object string, fault tap.Fault) (lift func()) {
	c.helper()
	lift = func() {}
	c.do(what+" "+kind, func(ctx context.Context) error {
		known := []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
		for _, verb := range fault.Verbs {
			if !slices.Contains(known, verb) {
				return fmt.Errorf("unknown verb %q: want one of %s (an apply is a patch)", verb, strings.Join(known, ", "))
			}
		}
		if fault.Effect == tap.Fail && (fault.Code < 400 || fault.Code > 599 || fault.Times < 1) {
			return fmt.Errorf("code %d, %d times: want a code from 400 to 599, at least once", fault.Code, fault.Times)
		}
		name, subresource, _ := strings.Cut(kind, "/")
		r, err := c.named(ctx, name)
		if err != nil {
			return err
		}
		if subresource != "" && !slices.Contains(r.subresources, subresource) {
			return fmt.Errorf("%s has no subresource %q", r.Kind, subresource)
		}
		if fault.Effect == tap.Reject {
			if fault.Namespace, fault.Name, err = r.split(object); err != nil {
				return err
			}
		}
		fault.Kind, fault.Resource, fault.Subresource = r.GroupVersionKind, r.plural, subresource
		lift = c.tap.Inject(fault)
		return nil
	})
	return lift
}
