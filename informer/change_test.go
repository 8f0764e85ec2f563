package informer

import (
	"testing"
	"testing/synctest"
	"weak"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestChangesAndLabelIndexesDecodeNothingUntilAsked(t *testing.T) {
	bubble(t, func(t *testing.T, r *Registry, s *server) {
		var j journal
		var last Change
		s.put("a", "1", "red")
		l := lease(t, r, things, WatchOptions{LabelIndexes: []string{"color"}, OnChange: func(c Change) {
			last = c
			j.add(c.Type, c.Initial, c.Object.NamespacedName().Name, c.Object.UID(), c.Object.ResourceVersion(), c.Object.Label("color"), c.Object.Label("size"))
		}})
		j.expect(t, "ADDED true a 1 2 red")
		s.put("a", "1", "blue")
		j.expect(t, "MODIFIED false a 1 3 blue")
		for color, want := range map[string]int{"red": 0, "blue": 1, "": 0} {
			if list, err := l.ByIndex("color", color); err != nil || len(list.Items) != want {
				t.Errorf("%q has %v and %v, want %d objects", color, list, err, want)
			}
		}
		if never := (weak.Pointer[unstructured.Unstructured]{}); last.Object.decoded != never || last.Old.decoded != never {
			t.Error("an object was decoded for the handler or the index")
		}

		modified := last
		s.put("a", "2", "green")
		j.expect(t, "DELETED false a 1 3 blue", "ADDED false a 2 4 green")
		if event := modified.Event(); event.Old.Object["color"] != "red" || event.Object.Object["color"] != "blue" {
			t.Errorf("a change that was kept goes from %v to %v", event.Old, event.Object)
		}
		if event := last.Event(); event.Old != nil {
			t.Errorf("an added object was %v before", event.Old)
		}
	})
}

func TestALabelIndexIsApartFromAFunctionOfItsName(t *testing.T) {
	bubble(t, func(t *testing.T, r *Registry, s *server) {
		s.put("a", "1", "red")
		name := indexes{"color": func(u *unstructured.Unstructured) []string { return []string{u.GetName()} }}
		byName := lease(t, r, things, WatchOptions{Indexes: name})
		byColor := lease(t, r, things, WatchOptions{LabelIndexes: []string{"color"}})
		synctest.Wait()
		for value, l := range map[string]*Lease{"a": byName, "red": byColor} {
			if list, err := l.ByIndex("color", value); err != nil || len(list.Items) != 1 {
				t.Errorf("%s has %v and %v", value, list, err)
			}
		}
		if _, err := r.Watch(things, WatchOptions{Indexes: name, LabelIndexes: []string{"color"}}); err == nil {
			t.Error("one lease has two indexes of one name")
		}
	})
}
