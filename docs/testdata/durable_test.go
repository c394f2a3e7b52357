package main

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
)

func TestMailOutlivesItsProcessAndFailedMailCanBeSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "jobs.db")
		runFor := func(d time.Duration, serve func(*pool.Pool[Mail])) (sent []string) {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			require.NoError(t, runMailer(ctx, path, func(_ context.Context, m Mail) error {
				if m.To == "bounces" {
					return pool.Permanent(errors.New("no such mailbox"))
				}
				sent = append(sent, m.To)
				return nil
			}, serve))
			return sent
		}
		assert.Equal(t, []string{"a"}, runFor(100*time.Millisecond, func(p *pool.Pool[Mail]) {
			assert.NoError(t, p.SubmitAt(t.Context(), Mail{To: "tomorrow"}, time.Now().Add(24*time.Hour)))
			_, err := p.SubmitAll(t.Context(), []Mail{{To: "bounces"}, {To: "a"}, {To: "b"}})
			assert.NoError(t, err)
		}))
		assert.Equal(t, []string{"b"}, runFor(23*time.Hour, func(*pool.Pool[Mail]) {}))
		assert.Equal(t, []string{"tomorrow"}, runFor(2*time.Hour, func(*pool.Pool[Mail]) {}))

		db := must(sqlitestore.Open(path))
		defer db.Close()
		var resent []Mail
		p := must(pool.New(func(_ context.Context, m Mail) error {
			resent = append(resent, m)
			return nil
		}, pool.Config[Mail]{Workers: 1, Store: db.Queue("mail")}))
		require.NoError(t, p.Restore(t.Context()))
		for range 2 {
			require.NoError(t, resend(t.Context(), db.Queue("mail"), p))
		}
		must(p.Shutdown(t.Context()))
		assert.Equal(t, []Mail{{To: "bounces"}}, resent)
	})
}
