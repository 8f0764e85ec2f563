package main

import (
	"bytes"
	"os"
	"testing"
)

func TestGeneratedIsCurrent(t *testing.T) {
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile("../builtin/generated.go"); err != nil || !bytes.Equal(got, want) {
		t.Errorf("generated.go does not match client-go (%v): run go generate ./schemas/...", err)
	}
}
