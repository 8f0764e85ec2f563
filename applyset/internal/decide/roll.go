package decide

// An Item is one object of a rolling node.
type Item struct {
	// Ready is false for one that is missing, or whose write has failed or has not been answered.
	Ready bool
	// Due says that it is to be written or removed.
	Due bool
}

// Roll says which items may change now. They come in the order of their turns:
// the wanted ones as they are listed, and then the others, last first.
func Roll(items []Item, maxUnavailable int) (goes []bool) {
	unavailable := 0
	for _, item := range items {
		if !item.Ready {
			unavailable++
		}
	}
	goes = make([]bool, len(items))
	for i, item := range items {
		goes[i] = item.Due && (!item.Ready || unavailable < maxUnavailable)
		if goes[i] && item.Ready {
			unavailable++
		}
	}
	return goes
}
