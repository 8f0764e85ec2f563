package crd

// Claim returns the merge patch of the metadata that makes another tool's CRD ours, held by a definition.
func Claim(holder string) map[string]any {
	return map[string]any{"labels": map[string]any{Label: "true"}, "annotations": map[string]any{holderAnnotation: holder}}
}
