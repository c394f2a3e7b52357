// Package pool runs jobs on a pool of workers no faster than a set rate, and
// accounts for every job when it shuts down.
//
// A job is a value of your own type, and one handler runs them all. [Run] works
// through a slice of jobs, and returns those that did not succeed. [New] makes a
// pool that takes jobs until [Pool.Shutdown]; [NewBatched] makes one whose handler
// takes many at once, and [NewFunc] one whose handler returns a value. [Map],
// [MapUnordered], [MapBatched] and [ForEach] work through a sequence.
//
// A job starts when a worker is free and every limit allows it, so the rate holds
// at the handler: after a stall, across retries and during shutdown. A job that
// waits holds no worker. Every job that is accepted ends exactly once. Its result
// goes to its [Pool.Do] caller or to Config.OnDone, or else [Pool.Shutdown],
// [Pool.Stop] or [Pool.Remove] hands it back, or it stays in the pool's [Store].
//
// The handler's error says what happens next. A plain one counts against
// Config.MaxAttempts, [Permanent] ends the job, [Throttled] waits as the server
// asks, and [Requeue] tries again later.
//
// Retries, priorities, keys, quotas, caps, coalescing, expiry and the breaker are
// fields of [Config], and work together. All methods are safe for concurrent use,
// and a pool runs under testing/synctest.
package pool
