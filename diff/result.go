package diff

// Result is what an apply would do. With no Changes, it would leave the content as it is.
type Result struct {
	// Changes are in the order of field names and list items.
	Changes []Change
	// Claimed and Released are the paths that the manager would start and stop
	// owning. An apply can do that even if there are no Changes.
	Claimed, Released []string
}

// Change is one difference between the live object and the outcome of the apply.
type Change struct {
	// Path is in the syntax of Options.IgnorePaths.
	Path string `json:"path"`
	Op   Op     `json:"op"`
	// Old and New are JSON data, with "***" in place of secret values.
	Old any `json:"old,omitempty"`
	New any `json:"new,omitempty"`
	// Unsure is set if only the server knows what would come of it, and Reason says why.
	Unsure bool   `json:"unsure,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Masked is set if the change touches a Secret's data or one of Options.SecretPaths.
	Masked bool `json:"masked,omitempty"`
	// Owned is set if the manager's Apply entry in managedFields lists the path,
	// something beneath it, or an atomic value above it, whether or not live has it.
	Owned bool `json:"owned,omitempty"`
	// Managers are the other managers whose entries do so, sorted.
	Managers []string `json:"managers,omitempty"`
}

// Op is what a Change does.
type Op string

// The operations.
const (
	Add     Op = "add"
	Remove  Op = "remove"
	Replace Op = "replace"
	// Reorder moves the items of a list that merges by key. Old and New name them in order.
	Reorder Op = "reorder"
)
