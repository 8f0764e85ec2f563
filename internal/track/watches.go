package track

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/informer"
)

// A watch is held for as long as the graph names its kind or a parent's last pass read it.
type watch struct {
	key    watchKey
	lease  *informer.Lease
	pinned bool
	users  map[*Parent]bool
}

type watchKey struct {
	informer.Target
	members bool // of children, whose label says whom to wake; else of a reference
}

// Config is what [Watches] need.
type Config struct {
	Registry *informer.Registry
	Parents  *Parents
	// Cluster is the address of the one that the registry watches, unless the parents are there.
	Cluster string
	// Children selects the engine's own children, and no one else's.
	Children string
	// States likewise selects its state objects.
	States string
	// PerNamespace has children watched in their own namespace.
	PerNamespace bool
	// OnWatch hears of each change in a watch's health.
	OnWatch func(informer.Health)
}

// Watches are those of one engine's children and references.
type Watches struct {
	Config
	onHealth func() // set before the first lease is taken

	mu               sync.Mutex
	running, stopped bool
	byKey            map[watchKey]*watch
	// ofChildren are those among them, which every pass asks for. The references may be thousands.
	ofChildren map[*watch]bool
	// using has each parent's watches, and whether its present pass has read them.
	using map[*Parent]map[*watch]bool
	lost  lostStates
}

// NewWatches returns watches that do not run yet.
func NewWatches(config Config) *Watches {
	return &Watches{
		Config:     config,
		byKey:      map[watchKey]*watch{},
		ofChildren: map[*watch]bool{},
		using:      map[*Parent]map[*watch]bool{},
		lost:       lostStates{signal: make(chan struct{}, 1)},
	}
}

func (ws *Watches) stateKey(namespace string) watchKey {
	key := ws.childrenKey(stateKind, namespace)
	key.LabelSelector = ws.States
	return key
}

func (ws *Watches) isOfStates(w *watch) bool { return w.key.LabelSelector == ws.States }

func (ws *Watches) childrenKey(kind schema.GroupVersionKind, namespace string) watchKey {
	key := watchKey{informer.Target{Kind: kind, LabelSelector: ws.Children}, true}
	if ws.PerNamespace {
		key.Namespace = namespace
	}
	return key
}

// setLabel has the id of the set that a watch's objects belong to.
func (ws *Watches) setLabel(w *watch) string {
	if ws.isOfStates(w) {
		return applyset.StateOfLabel
	}
	return applyset.PartOfLabel
}

// membersOf reads a set's objects from a watch of children or of state objects.
func (ws *Watches) membersOf(w *watch, id string) (*unstructured.UnstructuredList, error) {
	return w.lease.ByIndex(ws.setLabel(w), id)
}

// use makes p a user of a watch before p reads it, so that no change goes
// unheard. The watch is nil if it has nothing to offer: the engine is not running.
func (ws *Watches) use(p *Parent, key watchKey) (*watch, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.stopped {
		return nil, nil
	}
	w, err := ws.hold(key)
	if err != nil {
		return nil, err
	}
	if ws.using[p] == nil {
		ws.using[p] = map[*watch]bool{}
	}
	w.users[p] = true
	ws.using[p][w] = true
	if !ws.running {
		return nil, nil
	}
	return w, nil
}

// hold registers a watch. Its lease waits until the engine runs.
func (ws *Watches) hold(key watchKey) (*watch, error) {
	w := ws.byKey[key]
	if w == nil {
		w = &watch{key: key, users: map[*Parent]bool{}}
		if ws.running {
			if err := ws.open(w); err != nil {
				return nil, err
			}
		}
		ws.byKey[key] = w
	}
	return w, nil
}

func (ws *Watches) open(w *watch) (err error) {
	opts := informer.WatchOptions{
		ShareByName: !w.key.members,
		ReadOnly:    true,
		OnChange:    func(c informer.Change) { ws.tellUsers(w, c) },
		OnHealth: func(health informer.Health) {
			ws.Parents.Wake("the watch of "+health.Target.String()+" is "+string(health.State), ws.priorityFor(w), ws.usersOf(w)...)
			ws.onHealth()
			ws.OnWatch(ws.placed(health))
		},
	}
	if w.key.members {
		opts.OnChange = func(c informer.Change) { ws.tellOwners(w, c) }
		opts.LabelIndexes = []string{ws.setLabel(w)}
	}
	w.lease, err = ws.Registry.Watch(w.key.Target, opts)
	if err == nil && w.key.members {
		ws.ofChildren[w] = true
		time.AfterFunc(firstPageTime, ws.onHealth)
	}
	return err
}

// firstPageTime is how long a new cache may be silent before a resync goes on without it.
const firstPageTime = time.Second

// AreOnTheirWay reports whether caches of children are about to be there, so that a resync before them would have to be repeated.
func (ws *Watches) AreOnTheirWay() bool {
	return slices.ContainsFunc(ws.ofChildrenInOrder(), func(w *watch) bool {
		health := w.lease.Health()
		hasJustBegun := health.State == informer.Syncing && health.Cause == "" && time.Since(health.Since) < firstPageTime
		return hasJustBegun || isFilling(health)
	})
}

// ofChildrenInOrder returns the running watches of children.
func (ws *Watches) ofChildrenInOrder() (running []*watch) {
	ws.mu.Lock()
	running = slices.Collect(maps.Keys(ws.ofChildren))
	ws.mu.Unlock()
	slices.SortFunc(running, func(a, b *watch) int {
		x := a.key.Kind
		y := b.key.Kind
		return cmp.Or(cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Group, y.Group), cmp.Compare(x.Version, y.Version))
	})
	return running
}

// KindsWith names the kinds of which the caches have children of a set.
func (ws *Watches) KindsWith(id string) (kinds []string) {
	for _, w := range ws.ofChildrenInOrder() {
		if list, err := ws.membersOf(w, id); err == nil && len(list.Items) > 0 && !ws.isOfStates(w) {
			kinds = append(kinds, w.key.Kind.GroupKind().String())
		}
	}
	return slices.Compact(kinds)
}

// unserved returns the word of one of p's watches that an optional kind is not served, which spares the pass a look at discovery.
func (ws *Watches) unserved(p *Parent, kind schema.GroupVersionKind) (err error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.using[p] {
		if w.key.Kind != kind || w.lease == nil {
			continue
		}
		w.lease.MarkOptional()
		if health := w.lease.Health(); health.Cause == informer.NotServed && meta.IsNoMatchError(health.Err) {
			ws.using[p][w] = true
			err = health.Err
		}
	}
	return err
}

// markUnread starts to note which watches p's pass reads.
func (ws *Watches) markUnread(p *Parent) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.using[p] {
		ws.using[p][w] = false
	}
}

// releaseUnread drops p from the watches that it has not read since markUnread.
func (ws *Watches) releaseUnread(p *Parent) {
	ws.change(func() (touched []*watch) {
		for w, read := range ws.using[p] {
			if !read {
				delete(ws.using[p], w)
				delete(w.users, p)
				touched = append(touched, w)
			}
		}
		if len(ws.using[p]) == 0 {
			delete(ws.using, p)
		}
		return touched
	})
}

// Release drops a parent from all watches.
func (ws *Watches) Release(p *Parent) {
	if !p.TornDown {
		ws.noteLostStateOf(p)
	}
	ws.markUnread(p)
	ws.releaseUnread(p)
}

// Pin holds the watches for the state objects and some kinds of child even with no parent, in place of those pinned before.
// It asks for the kinds under its lock, so that of two calls the later wins.
func (ws *Watches) Pin(kinds func() []schema.GroupVersionKind) {
	ws.change(func() []*watch {
		for _, w := range ws.byKey {
			w.pinned = false
		}
		keys := []watchKey{ws.stateKey("")}
		for _, kind := range kinds() {
			keys = append(keys, ws.childrenKey(kind, ""))
		}
		for _, key := range keys {
			if !ws.stopped && !ws.PerNamespace {
				if w, err := ws.hold(key); err == nil { // else the pass that needs it will say why
					w.pinned = true
				}
			}
		}
		return slices.Collect(maps.Values(ws.byKey))
	})
}

// Start opens the watches, and calls onHealth whenever the health of one may have changed.
func (ws *Watches) Start(onHealth func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.running = true
	ws.onHealth = onHealth
	for key, w := range ws.byKey {
		if ws.open(w) != nil {
			delete(ws.byKey, key)
		}
	}
}

// Stop releases them for good.
func (ws *Watches) Stop() {
	ws.change(func() []*watch {
		ws.running = false
		ws.stopped = true
		return slices.Collect(maps.Values(ws.byKey))
	})
}

// change runs edit under the lock, and releases those of the watches that it returns which nothing needs.
func (ws *Watches) change(edit func() []*watch) {
	var released []*informer.Lease
	ws.mu.Lock()
	for _, w := range edit() {
		isUsed := w.pinned || len(w.users) > 0
		isNeeded := isUsed && !ws.stopped
		if ws.byKey[w.key] == w && !isNeeded {
			delete(ws.byKey, w.key)
			delete(ws.ofChildren, w)
			if w.lease != nil {
				released = append(released, w.lease)
			}
		}
	}
	ws.mu.Unlock()
	for _, lease := range released {
		lease.Release()
		ws.onHealth()
		ws.OnWatch(ws.placed(lease.Health()))
	}
}

// Health returns that of each watch.
func (ws *Watches) Health() []informer.Health {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	var all []informer.Health
	for _, w := range ws.byKey {
		if w.lease != nil {
			all = append(all, ws.placed(w.lease.Health()))
		}
	}
	slices.SortFunc(all, func(a, b informer.Health) int { return cmp.Compare(a.Target.String(), b.Target.String()) })
	return all
}

func (ws *Watches) placed(health informer.Health) informer.Health {
	health.Cluster = ws.Cluster
	return health
}
