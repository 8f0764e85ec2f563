// Package diff tells what a forced server-side apply would change, without
// asking the server.
//
// [Compare] replays the apply with structured-merge-diff, the library that the
// server merges with, and compares the outcome with the live object as the server
// would store both. It draws on the kind's schema and on the live object's
// managedFields. Each makes the answer sharper, and neither is required. Where
// it cannot know, it reports an unsure change.
//
// Null, absent, an empty list and an empty map are the same. An empty struct is
// not, if it means something by being there: namespaceSelector: {} selects every
// namespace. Nor is an empty value that would wipe a full one.
//
// The functions do no I/O, change no argument and are safe for concurrent use.
// A [Result] shares no memory with the objects, and holds no value of a Secret.
package diff
