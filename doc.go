// Package drip is the root of a library that runs jobs no faster than a set rate,
// and accounts for every job when it shuts down. It exports nothing itself:
//
//   - [github.com/drip/drip/pool] is the worker pool. Start there.
//   - [github.com/drip/drip/ticker] has rates, and limiters to wait on.
//   - [github.com/drip/drip/queue] has the leaky bucket.
//   - [github.com/drip/drip/httplimit] limits HTTP clients and servers.
package drip
