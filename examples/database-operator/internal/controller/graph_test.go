package controller

// These tests walk the graph with no cluster at all.

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead/bulkhead/examples/database-operator/internal/selfsigned"
	"github.com/bulkhead/bulkhead/graph"
)

const offlineDatabase = `{apiVersion: sql.example.com/v1alpha1, kind: Database, metadata: {name: orders, namespace: default},
  spec: {version: "16", members: 2, storage: 1Gi, passwordRotation: 2, certificateLifetime: 3h, finalBackupURL: "s3://vault/orders"}}`

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(text), object))
	return object
}

func walk(t *testing.T, now time.Time, existing ...*unstructured.Unstructured) *graph.Result {
	t.Helper()
	offline := graph.Offline{Existing: existing, Observed: map[string]map[string]any{"archive": {"url": "s3://archive"}}}
	return compiled(t).Walk(t.Context(), parse(t, offlineDatabase), offline, graph.WalkOptions{Now: now})
}

func field(t *testing.T, object *unstructured.Unstructured, path ...string) string {
	t.Helper()
	value, found, err := unstructured.NestedString(object.Object, path...)
	if !found {
		t.Fatalf("%s has no %v: %v", object.GetName(), path, err)
	}
	return value
}

func TestGraphHasNoWarnings(t *testing.T) {
	equal(t, "the warnings", fmt.Sprint(compiled(t).Warnings()), "[]")
}

func TestWhenThePasswordIsKept(t *testing.T) {
	for name, test := range map[string]struct {
		answered, value string
		kept            bool
		wantAnswered    string
	}{
		"the request is answered":    {"2", "b2xk", true, "2"},
		"the request is new":         {"1", "b2xk", false, "2"},
		"the Database is stale":      {"3", "b2xk", true, "3"},
		"someone emptied the Secret": {"2", "", false, "2"},
	} {
		t.Run(name, func(t *testing.T) {
			live := parse(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, data: {password: %q},
  metadata: {name: orders-password, namespace: default, annotations: {%s: %q}}}`, test.value, rotationAnnotation, test.answered))

			secret := walk(t, time.Now(), live).Object("password")

			equal(t, "it is kept", field(t, secret, "data", "password") == test.value, test.kept)
			equal(t, "the request that it answers", secret.GetAnnotations()[rotationAnnotation], test.wantAnswered)
		})
	}
}

func TestWhenTheCertificateIsKept(t *testing.T) {
	pair, err := selfsigned.New(host, 3*time.Hour)
	must(t, err)
	other, err := selfsigned.New(host, 3*time.Hour)
	must(t, err)
	encode := base64.StdEncoding.EncodeToString

	for name, test := range map[string]struct {
		key  []byte
		age  time.Duration
		kept bool
	}{
		"before two thirds of its life": {pair.Key, 119 * time.Minute, true},
		"after two thirds of its life":  {pair.Key, 121 * time.Minute, false},
		"with the key of another":       {other.Key, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			live := parse(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: orders-tls, namespace: default},
  data: {tls.crt: %s, tls.key: %s}}`, encode(pair.Certificate), encode(test.key)))

			secret := walk(t, time.Now().Add(test.age), live).Object("certificate")

			equal(t, "it is kept", field(t, secret, "data", "tls.crt") == encode(pair.Certificate), test.kept)
		})
	}
}

func TestEachMemberMountsAVolumeOfItsOwn(t *testing.T) {
	result := walk(t, time.Now())

	var made, mounted []string
	for _, claim := range result.Objects("volumes") {
		made = append(made, claim.GetName())
	}
	for _, member := range result.Objects("members") {
		volumes, _, err := unstructured.NestedSlice(member.Object, "spec", "template", "spec", "volumes")
		must(t, err)
		mounted = append(mounted, field(t, &unstructured.Unstructured{Object: volumes[0].(map[string]any)}, "persistentVolumeClaim", "claimName"))
	}
	equal(t, "the claims", made, []string{"orders-0-data", "orders-1-data"})
	equal(t, "the mounts", mounted, made)
}
