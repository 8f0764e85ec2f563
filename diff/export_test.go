package diff

import "k8s.io/apimachinery/pkg/runtime"

// BothWays reports whether Compare would take its short cut, and what the merge finds.
func BothWays(desired, live runtime.Object, opts Options) (settled bool, merged Result, err error) {
	request, kind, err := readInput(desired, live, opts)
	if err != nil {
		return false, Result{}, err
	}
	c := &comparison{Request: request, kind: kind}
	settled = c.isSettled()
	c.Unheeded = nil // both ways vet it alike
	err = c.replay(&place{Shape: c.Root, want: c.Desired}, true)
	return settled, c.result, err
}
