// Package httplimit puts rate limits on net/http clients and servers.
//
// [Check] turns the result of any call into what a pool's handler should return, so
// that the pool waits out a rate limit and does not retry a 404.
//
// A [Transport] goes in an http.Client, or around an SDK's. It gives each host a
// bucket, and every attempt, retries included, waits for a permit from it. When
// the server names a wait, that holds all of the host's callers, who then resume at
// the rate. If you do not know the server's limit, give a ceiling, and set Spread to
// follow the quota in the server's headers or Adaptive to find the limit from its
// refusals. Classify teaches the transport a server's own way of refusing.
//
// [NewHandler] is the other side: a bucket for each client, and a 429 that says
// when to come back. [NewPlanHandler] gives each client a limit of its own.
// [RetryAfter] reads such answers, for code that makes its own calls. Nothing here
// needs to be stopped.
package httplimit
