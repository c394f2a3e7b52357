package sched

import (
	"cmp"
	"time"

	"github.com/drip/drip/internal/order"
	"github.com/drip/drip/internal/pace"
)

// A load is the part of a lane that decides how large its next batch is.
type load struct {
	bytes    int64              // of the ready jobs
	ages     order.Agenda[*Job] // the ready jobs, by when they fell due, if that differs from their order
	halvedTo int                // the most in the next batch, after one that cost too much; or zero
}

// cut appends the jobs that l's next attempt would have. It moves none of them.
func (s *Schedule) cut(l *lane, batch []*Job) []*Job {
	most := cmp.Or(l.halvedTo, s.cfg.MaxSize)
	if most == 1 || l.breaker.open {
		return append(batch, s.front(l))
	}
	var bytes int64
	for j := range l.ready.All() {
		bytes += int64(j.bytes)
		if len(batch) == most || len(batch) > 0 && s.cfg.MaxBytes > 0 && bytes > int64(s.cfg.MaxBytes) {
			break
		}
		batch = append(batch, j)
	}
	return batch
}

// gathersUntil returns the time until which l's ready jobs wait for company. They
// do not if the batch is full, or if none can come.
func (s *Schedule) gathersUntil(l *lane) time.Duration {
	if s.fillsBatch(l.ready.Len(), l.bytes) || l.breaker.open || l.bill != nil || s.closed || s.size >= s.cfg.Capacity || s.keyFull(l) {
		return 0
	}
	if s.byAge {
		return pace.Add(l.ages.Next(), s.cfg.MaxWait)
	}
	return pace.Add(l.ready.First().Value.due, s.cfg.MaxWait)
}

func (s *Schedule) fillsBatch(jobs int, bytes int64) bool {
	return jobs >= s.cfg.MaxSize || s.cfg.MaxBytes > 0 && bytes >= int64(s.cfg.MaxBytes)
}

// flushBatches ends every wait for company, in a pool that is full.
func (s *Schedule) flushBatches() {
	for s.gathering.Len() > 0 && s.size >= s.cfg.Capacity {
		s.place(s.gathering.First().Value)
	}
}
