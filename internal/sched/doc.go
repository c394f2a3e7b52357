// Package sched knows where each of a pool's jobs is, and which may start next.
//
// It is plain data. It has no lock, goroutine or timer, and it never calls a user's
// function. Time comes in through [Schedule.Advance], and whatever the schedule needs
// done comes out of [Schedule.Poll] as an [Event].
//
// A job goes through these verbs:
//
//	Arrive ─► Admit ─► Enqueue ─► Start ─► Conclude ─► Finish ─► End ─► Free
//	   │        ▲                   ▲                    │
//	   └► Block ┘                   └─────── Retry ──────┘
//
// It can also leave while it waits: by Withdraw, by a Merge, or because the schedule
// lets go of it, which an event tells.
//
// The jobs of one key are a flow. An attempt starts when its flow has passed every gate:
// those in gates.go, and the quotas and caps in resources.go. A flow that is told to wait
// is parked in that gate's line. Every verb ends by placing the flows that it touched.
//
// Only schedule.go has methods on [Schedule]. The other files are its parts, and never see
// it. The largest are the router, which moves flows, and above it the keeper, which moves jobs.
package sched
