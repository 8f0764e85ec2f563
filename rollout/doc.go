// Package rollout changes the graph of many parents safely. [Preview] says what a
// candidate graph would do to them, and a [Rollout] admits them to it in waves.
//
// # State
//
// All that a rollout must know after a restart is in the parents' revisions: see
// [bulkhead.Revisions]. It writes nothing itself. It lists the parents when it
// gets a graph and before each wave, and hears of the rest from the engine.
//
// # Failure
//
// A parent that was Ready and fails on the new graph stops the rollout for as long
// as it fails. One that does not become Ready holds the next wave back. The parents
// that are not admitted keep their own graph, or are only observed if that is lost.
//
// # Concurrency
//
// A Rollout is safe for concurrent use. Only one may run for a parent: with shards, each has its own.
package rollout
