package redislimit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// keepListening is how long a listener outlasts the last renewal by a lease with waiters.
const keepListening = 3 * renewEvery

// listen makes sure that a shard has a listener: a goroutine that hears of the grants that
// it makes to this process. That only saves time, since a grant is also in the reply to the
// next renewal. It ends when nobody has waited for a while, or with the client.
//
// listen needs s's lock.
func (s *Slots) listen(where shard, now time.Time) {
	if _, ok := s.listeners[where.addr]; !ok {
		go s.subscribe(where)
	}
	s.listeners[where.addr] = now
}

func (s *Slots) subscribe(where shard) {
	ctx, channel := context.Background(), "drip:"+s.name
	subscription := where.client.Subscribe(ctx, channel)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, callTimeout); err == nil {
		s.catchUp()
	} else if errors.As(err, new(redis.Error)) {
		slog.Warn("drip: free slots will be noticed late", "channel", channel, "err", err)
	}

	messages, check := subscription.ChannelWithSubscriptions(), time.NewTicker(renewEvery)
	defer check.Stop()
	for {
		select {
		case message, open := <-messages:
			if m, ok := message.(*redis.Message); ok {
				s.hear(m.Payload)
			} else if open {
				s.catchUp() // it has subscribed again
			} else if s.dropListener(where, 0) {
				return
			}
		case <-check.C:
			if s.dropListener(where, keepListening) {
				return
			}
		}
	}
}

// dropListener forgets a shard's listener if it has been unwanted for so long, and reports whether it has.
func (s *Slots) dropListener(where shard, unwanted time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.listeners[where.addr]) < unwanted {
		return false
	}
	delete(s.listeners, where.addr)
	return true
}

// hear acts on a grant, which slots.lua describes.
func (s *Slots) hear(message string) {
	var (
		since  instant
		ticket int64
	)
	fields := strings.SplitN(message, " ", 3)
	if _, err := fmt.Sscan(message, &since, &ticket); err != nil || len(fields) < 3 {
		return
	}
	s.mu.Lock()
	l := s.leases[fields[2]]
	s.mu.Unlock()
	if l != nil {
		l.update(func(time.Time) { l.grant(since, ticket) })
	}
}

// catchUp asks about the grants that were made while nobody listened.
func (s *Slots) catchUp() {
	s.mu.Lock()
	leases := slices.Collect(maps.Values(s.leases))
	s.mu.Unlock()
	for _, l := range leases {
		l.update(func(time.Time) { l.changed = l.changed || l.waiters.Len() > 0 })
	}
}
