// Package config holds the manifests that ship with the operator.
package config

import "embed"

// CRDs has the schemas that the graph is checked against.
//
//go:embed crd standins
var CRDs embed.FS
