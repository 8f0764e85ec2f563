package gate_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/gate"
	"github.com/bulkhead/bulkhead/internal/object"
)

func ticket(kind, namespace string, i int) gate.Ticket {
	ref := object.Ref{Kind: kind, Namespace: namespace, Name: fmt.Sprint(i)}
	return gate.Ticket{Verb: "write", Owner: ref, Object: ref}
}

// try has 100 Secrets ask once, and returns how many were let through.
func try(g *gate.Gate, err error) (sent int) {
	for i := range 100 {
		if turn, _ := g.Enter(ticket("Secret", "a", i)); turn != nil && err != nil {
			sent++
			turn.Failed(err)
		} else if turn != nil {
			sent++
			turn.Passed()
		}
	}
	return sent
}

func TestAFailureHoldsUpOnlyWhatItsCauseReaches(t *testing.T) {
	for name, c := range map[string]struct {
		err       error
		sent      int
		near, far bool // whether another Secret may go
	}{
		"one object":  {apierrors.NewBadRequest("a webhook says no"), 100, true, true},
		"a namespace": {apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "a"), 8, false, true},
		"the kind":    {errors.New("timeout"), 8, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := &gate.Gate{}
			sent := try(g, c.err)
			near, far := g.Check(ticket("Secret", "a", 100)) == nil, g.Check(ticket("Secret", "b", 0)) == nil
			if sent != c.sent || near != c.near || far != c.far || g.Check(ticket("ConfigMap", "a", 0)) != nil {
				t.Errorf("%s: %d were sent; another may go in that namespace: %v, in another: %v", name, sent, near, far)
			}
		})
	}
}

func TestProbesAreFewAndOneThatPassesBringsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, down := &gate.Gate{}, errors.New("timeout")
		sent := 0
		for range 600 {
			sent += try(g, down)
			time.Sleep(time.Second)
		}
		if sent < 100 || sent > 200 {
			t.Errorf("%d requests in ten minutes", sent)
		}
		time.Sleep(5 * time.Second)
		for range 5 {
			try(g, nil)
		}
		if sent := try(g, nil); sent != 100 {
			t.Errorf("only %d go after the repair", sent)
		}
	})
}

func TestAnInvitationThatIsNotUsedLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, request := &gate.Gate{}, ticket("Secret", "a", 0)
		turn, _ := g.Enter(request)
		turn.Failed(errors.New("timeout"))
		time.Sleep(time.Until(g.Sweep(request.Owner)))
		if refusal, next := g.Check(request), g.Sweep(request.Owner); refusal != nil || !next.IsZero() {
			t.Errorf("it was refused for %v, and is due again at %v", refusal, next)
		}
	})
}

// Such as Services, whose addresses the server allocates one at a time.
func TestAKindThatIsSlowAndWorksNeverFillsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const objects, perTick = 2000, 4
		g, woken := &gate.Gate{}, make(chan object.Ref, 10*objects)
		g.OnInvite(func(owner object.Ref) { woken <- owner })
		var flying []*gate.Turn
		passed, most, wasted := 0, 0, 0
		for tick := 0; passed < objects && tick < 2*objects; tick++ {
			var asking []gate.Ticket
			for i := tick * perTick; i < min((tick+1)*perTick, objects); i++ {
				asking = append(asking, ticket("Service", "a", i))
			}
			for tick%20 == 0 && len(woken) > 0 { // the workers are behind
				owner := <-woken
				asking = append(asking, gate.Ticket{Verb: "write", Owner: owner, Object: owner})
			}
			before := len(flying)
			for _, request := range asking {
				if turn, _ := g.Enter(request); turn != nil {
					flying = append(flying, turn)
				} else {
					wasted++
				}
			}
			time.Sleep(100 * time.Millisecond)
			for _, turn := range flying[before:] {
				turn.Stall()
			}
			most = max(most, len(flying))
			if len(flying) > 0 {
				flying[0].Passed()
				flying, passed = flying[1:], passed+1
			}
		}
		g.OnInvite(nil)
		if passed < objects || most > 2*64+perTick || wasted > objects {
			t.Errorf("%d of %d got through, with up to %d at once and %d refusals", passed, objects, most, wasted)
		}
	})
}
