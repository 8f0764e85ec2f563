//go:build takeover

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// rollOut plays the controller of Deployments.
func (m move) rollOut() {
	for _, deployment := range m.objects("Deployment") {
		m.SetStatus("Deployment", deployment.GetName(), "{replicas: 1, readyReplicas: 1, availableReplicas: 1}")
	}
}

// objects leaves out what the server itself makes.
func (m move) objects(kinds ...string) (all []*object) {
	for _, kind := range kinds {
		all = append(all, m.List(kind)...)
	}
	return slices.DeleteFunc(all, func(o *object) bool { return !strings.Contains(o.GetName(), "site") })
}

func nameOf(o *object) string { return o.GetKind() + " " + o.GetName() }

// children has the uid and content of each.
func (m move) children() map[string]string {
	all := map[string]string{}
	for _, child := range m.objects(childKinds...) {
		all[nameOf(child)] = fmt.Sprint(child.GetUID(), child.Object["spec"], child.Object["data"])
	}
	return all
}

func (m move) versions() map[string]string {
	all := map[string]string{}
	for _, o := range m.objects(slices.Concat(childKinds, kroKinds)...) {
		all[nameOf(o)] = o.GetResourceVersion()
	}
	return all
}

func (m move) heldByKro() (names []string) {
	for _, o := range m.objects(slices.Concat(childKinds, kroKinds)...) {
		if strings.Contains(fmt.Sprint(o.GetFinalizers()), "kro.run") {
			names = append(names, nameOf(o))
		}
	}
	return names
}

func (m move) count(kind string, want int) error {
	return same("the number of kind "+kind, len(m.objects(kind)), want)
}

// allApplied checks that so many instances have had the children of their nodes config, deployment and pages written here.
func (m move) allApplied(instances int) error {
	applied := slices.DeleteFunc(m.objects("ConfigMap", "Deployment", "Service"), func(o *object) bool {
		return !strings.Contains(o.GetAnnotations()["bulkhead/member"], "fingerprint")
	})
	return errors.Join(same("children applied", len(applied), 4*instances), m.count("Site", sites-1))
}

func (m move) hasStatus(kind, name, fragment string) error {
	if status := fmt.Sprint(m.Get(kind, name).Object["status"]); !strings.Contains(status, fragment) {
		return fmt.Errorf("%s %s: %q is not in %s", kind, name, fragment, status)
	}
	return nil
}

func (m move) allReady(fragment string) error {
	for _, site := range m.List("Site") {
		if status := fmt.Sprint(site.Object["status"]); !strings.Contains(status, fragment) {
			return fmt.Errorf("%s: %q is not in %s", nameOf(site), fragment, status)
		}
	}
	return nil
}

// says checks that a text has the fragments in their order.
func (m move) says(text string, fragments ...string) {
	m.t.Helper()
	rest, found := text, false
	for _, fragment := range fragments {
		if _, rest, found = strings.Cut(rest, fragment); !found {
			m.t.Fatalf("%q is missing or out of order in:\n%s", fragment, text)
		}
	}
}
