//go:build unix

package redislimit_test

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/testprog"
)

// A holder is a real process that wants every slot.
type holder struct {
	*testprog.Process
	t *testing.T
}

// says waits for the holder's nth line, and returns when that happened.
func (h holder) says(n int, want string) time.Time {
	h.t.Helper()
	var (
		event string
		at    int64
	)
	_, err := fmt.Sscan(h.Await(&h.Stdout, n)[n-1], &event, &at)
	require.NoError(h.t, err)
	require.Equal(h.t, want, event)
	return time.Unix(0, at)
}

func TestLeasesBetweenRealProcesses(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for leases to run out")
	}
	t.Parallel()
	// In each, first holds the slots through the proxy, and second waits for them.
	keeps := func(t *testing.T, first, second holder, d time.Duration) {
		time.Sleep(d)
		require.Empty(t, second.Stdout.String())
		first.Signal(os.Interrupt)
		assert.WithinRange(t, second.says(1, "held"), first.says(2, "done"), time.Now())
	}
	tests := map[string]func(t *testing.T, n *network, first, second holder){
		"killed": func(t *testing.T, _ *network, first, second holder) {
			first.Signal(os.Kill)
			killed := time.Now()
			assert.WithinRange(t, second.says(1, "held"), killed.Add(10*time.Second), killed.Add(15*time.Second))
		},
		"stopped briefly": func(t *testing.T, _ *network, first, second holder) {
			first.Signal(syscall.SIGSTOP)
			time.Sleep(5 * time.Second)
			first.Signal(syscall.SIGCONT)
			keeps(t, first, second, 10*time.Second)
		},
		"stopped for longer than the lease": func(t *testing.T, _ *network, first, second holder) {
			first.Signal(syscall.SIGSTOP)
			second.says(1, "held")
			first.Signal(syscall.SIGCONT)
			assert.WithinDuration(t, time.Now(), first.says(2, "lost"), time.Second)
			assert.Zero(t, first.Wait())
			time.Sleep(2 * time.Second)
			second.Signal(os.Interrupt)
			second.says(2, "done")
		},
		"cut off": func(t *testing.T, n *network, first, second holder) {
			n.SetDelay(time.Hour)
			cut := time.Now()
			assert.WithinRange(t, second.says(1, "held"), first.says(2, "lost").Add(time.Second), cut.Add(15*time.Second))
		},
		"a call of four leases": func(t *testing.T, _ *network, first, second holder) {
			keeps(t, first, second, 48*time.Second)
		},
		"Redis restarts": func(t *testing.T, n *network, first, second holder) {
			n.server.Kill()
			time.Sleep(2 * time.Second)
			require.NoError(t, n.server.Restart())
			keeps(t, first, second, 15*time.Second)
		},
		"Redis restarts while the holder is cut off": func(t *testing.T, n *network, first, second holder) {
			n.SetDelay(time.Hour)
			n.server.Kill()
			require.NoError(t, n.server.Restart())
			assert.WithinRange(t, second.says(1, "held"), first.says(2, "lost"), time.Now())
		},
	}
	var running sync.WaitGroup // they only sleep, so all run at once, however few the cores
	defer running.Wait()
	for name, test := range tests {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				n := newNetwork(t, 2*ms)
				first := holder{testprog.Start(t, "", "hold", n.Addr), t}
				first.says(1, "held")
				second := holder{testprog.Start(t, "", "hold", n.server.Addr), t}
				eventually(t, "the second waits", func() bool { return len(n.admin.PubSubChannels(t.Context(), "*").Val()) == 1 })
				test(t, n, first, second)
			})
		})
	}
}
