// Package pool runs jobs on a pool of workers no faster than a set rate, and
// accounts for every job when it shuts down.
//
// A job is a value of your own type, and one handler runs them all. It moves one
// way: it is admitted, it waits, it takes a permit, it runs, and its result is
// reported. The permit is taken last, with a worker already free, so the rate
// holds at the handler: after a stall, across retries and during shutdown. Every
// job that is accepted ends exactly once. Its result goes to its [Pool.Do] caller
// or to [Config].OnDone, or else [Pool.Shutdown], [Pool.Stop] or [Pool.Remove]
// hands it back.
//
// Retries, priorities, keys, quotas, coalescing, expiry and the breaker are fields
// of [Config], and work together. [New] makes a pool, [NewBatched] one whose handler
// takes many jobs at once, and [NewFunc] one whose handler returns a value. [Map],
// [MapUnordered] and [ForEach] run a sequence through a pool of their own. All
// methods are safe for concurrent use, and a pool runs under testing/synctest.
package pool
