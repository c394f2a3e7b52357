package riverlimit

import (
	"context"
	"encoding/json"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// As in a pool, a job's refusals use no attempts until it has had this many and this long has passed.
const freeRefusals, freeRefusalsFor = 20, time.Hour

// A history is what a job carries from one process to the next. It is stored as JSON, under
// "drip" in the job's River metadata. A job that has none is at the start.
type history struct {
	Refusals     uint32    `json:"refusals,omitzero"` // how often its worker has returned Throttled
	FirstRefusal time.Time `json:"first_refusal,omitzero"`

	// OtherSnoozes is how many of River's snoozes say nothing about the rate, such as
	// those for a refusal, an outage or a Requeue.
	OtherSnoozes uint32 `json:"other_snoozes,omitzero"`

	snoozes uint32 // River's own count
}

func historyOf(job *rivertype.JobRow) history {
	var metadata struct {
		Snoozes uint32  `json:"snoozes"`
		Drip    history `json:"drip"`
	}
	_ = json.Unmarshal(job.Metadata, &metadata) // what cannot be read starts again
	metadata.Drip.snoozes = metadata.Snoozes
	return metadata.Drip
}

// turnedAway returns how often the job has been snoozed because its limiter was busy.
func (h *history) turnedAway() int { return int(h.snoozes - min(h.OtherSnoozes, h.snoozes)) }

// refuse records a refusal, and reports whether it is still one that uses no attempt.
func (h *history) refuse() (free bool) {
	if h.Refusals++; h.FirstRefusal.IsZero() {
		h.FirstRefusal = time.Now()
	}
	return h.Refusals <= freeRefusals || time.Since(h.FirstRefusal) < freeRefusalsFor
}

// snooze is river.JobSnooze for any reason but a busy limiter.
func (h *history) snooze(d time.Duration) error {
	h.OtherSnoozes++
	return river.JobSnooze(min(d, maxHold))
}

// save has River store h with the result of this attempt.
func (h *history) save(ctx context.Context) {
	_ = river.MetadataSet(ctx, "drip", *h) // it fails only outside River, where there is nowhere to store it
}
