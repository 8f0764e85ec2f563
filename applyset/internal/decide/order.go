package decide

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/bulkhead/bulkhead/internal/object"
)

// An unwanted member waits for those that depend on it, and for the instances of the set's own CRDs. The first kind of wait is
// always for a deeper member, and the second never holds one that an instance waits for. So the waits form no cycle.

// holders are the unwanted members that others may have to wait for, greatest depth first.
func (r *round) holders() []Member {
	holders := make([]Member, 0, len(r.free))
	for _, i := range r.free {
		m := r.Members[i]
		isUntried := m.Verdict.Action == "" && r.inProgress(m).Why == 0 && !r.releases(m)
		if (isUntried || !r.Abandon) && !r.waitsForItsUser(m) {
			holders = append(holders, m)
		}
	}
	return holders
}

// waitsForItsUser reports whether a member is a claim that is being deleted, and only waits for the Pods of another member.
func (r *round) waitsForItsUser(claim Member) bool {
	if !object.Terminating(claim.Object) || !slices.Equal(claim.Object.GetFinalizers(), []string{"kubernetes.io/pvc-protection"}) {
		return false
	}
	return slices.ContainsFunc(r.free, func(i int) bool {
		m := r.Members[i]
		return m.Key.Namespace == claim.Key.Namespace && m.Key != claim.Key && hasText(m.Object.Object["spec"], claim.Key.Name)
	})
}

func hasText(value any, text string) bool {
	switch value := value.(type) {
	case map[string]any:
		return hasText(slices.Collect(maps.Values(value)), text)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return hasText(item, text) })
	}
	return value == text
}

// order makes each member wait for those that must go before it.
func (r *round) order() func(Member) Hold {
	holders := r.holders()
	dependsOn := r.edges()
	rules := []func(Member) Hold{dependentsFirst(holders, dependsOn), r.instancesFirst(holders, dependsOn)}
	if r.Teardown {
		rules = append(rules, r.unknownFirst(holders, dependsOn))
	}
	return func(m Member) (hold Hold) {
		for _, rule := range rules {
			hold = cmp.Or(hold, rule(m))
		}
		return hold
	}
}

func dependentsFirst(holders []Member, dependsOn edges) func(Member) Hold {
	dependent := map[string]string{}
	deepest := map[string]*Member{}
	for i, m := range holders {
		if deepest[m.Node] == nil {
			deepest[m.Node] = &holders[i]
			dependsOn.visit(m.Node, dependent, m.Node)
		}
	}
	return func(m Member) Hold {
		// Edges from two versions of a graph can form a cycle. Depths cannot.
		if id, found := dependent[m.Node]; found && deepest[id].Depth > m.Depth {
			return Hold{Why: GoesLater, By: deepest[id].Key}
		}
		return Hold{}
	}
}

// instancesFirst keeps the operator of the set's own CRD until the instances have gone, as it must take their finalizers off.
// Nothing says which members that operator is, so all wait that do not go before an instance.
func (r *round) instancesFirst(holders []Member, dependsOn edges) func(Member) Hold {
	definitions := filtered(r.Members, func(m Member) bool { return object.IsDefinition(m.Key.Ref) })
	isInstance := func(m Member) bool {
		return slices.ContainsFunc(definitions, func(definition Member) bool { return contains(definition, m.Key) })
	}
	instances := filtered(holders, isInstance)
	if len(instances) == 0 {
		return func(Member) Hold { return Hold{} }
	}
	deepest := map[string]Member{}
	for _, m := range slices.Backward(instances) {
		deepest[m.Node] = m
	}
	goesBefore := r.awaitedBy(instances, holders, dependsOn)
	staying := sets.New(slices.Collect(maps.Values(r.Wanted))...)
	return func(m Member) Hold {
		sibling, hasSibling := deepest[m.Node]
		switch {
		case isInstance(m):
		case hasSibling && sibling.Depth >= m.Depth:
			return Hold{Why: GoesLater, By: sibling.Key}
		case !goesBefore(m) && !staying.Has(m.Node):
			return Hold{Why: GoesLater, By: instances[0].Key}
		}
		return Hold{}
	}
}

// awaitedBy returns a test for the members that some others may have to wait for, by any chain of edges or depths.
func (r *round) awaitedBy(waiting, holders []Member, dependsOn edges) func(Member) bool {
	floor := waiting[len(waiting)-1].Depth
	holdsByDepth := func(m Member) bool { return r.Teardown && dependsOn.unknownBelow(m) > floor }
	dependents := dependsOn.reversed()
	reached := map[string]string{}
	for _, m := range slices.Concat(waiting, filtered(holders, holdsByDepth)) {
		dependents.visit(m.Node, reached, m.Node)
	}
	return func(m Member) bool { return holdsByDepth(m) || reached[m.Node] != "" && m.Depth > floor }
}

// unknownBelow returns the depth below which a member may depend on anything, by way of a node whose edges are not known.
func (e edges) unknownBelow(m Member) int {
	for _, id := range m.DependsOn {
		if _, isKnown := e[id]; !isKnown {
			return m.Depth - 1
		}
	}
	return 0
}

// unknownFirst goes by depth where the edges are not known: those of the objects that
// cannot be seen, and those of a node that has no member and is not in the graph.
func (r *round) unknownFirst(holders []Member, dependsOn edges) func(Member) Hold {
	limit := 0 // what is less deep than this waits
	first := Key{}
	for _, s := range r.Unseen.Scopes() {
		if r.Unseen[s] > limit && !r.Abandon {
			limit = r.Unseen[s]
			first = Key{Ref: s.Ref("")}
		}
	}
	for _, m := range holders {
		if depth := dependsOn.unknownBelow(m); depth > limit {
			limit = depth
			first = m.Key
		}
	}
	return func(m Member) Hold {
		if m.Depth < limit {
			return Hold{Why: GoesLater, By: first}
		}
		return Hold{}
	}
}

func (e edges) reversed() edges {
	reversed := edges{}
	for id, dependencies := range e {
		for _, dependency := range dependencies {
			reversed[dependency] = append(reversed[dependency], id)
		}
	}
	return reversed
}

func filtered(members []Member, passes func(Member) bool) (some []Member) {
	for _, m := range members {
		if passes(m) {
			some = append(some, m)
		}
	}
	return some
}
