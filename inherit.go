package bulkhead

import "github.com/bulkhead/bulkhead/applyset"

// Nodes lets a teardown put the children that it inherits in order.
func (r *reads) Nodes() []applyset.Node {
	if r.program == nil {
		return nil
	}
	return r.program.nodes
}
