//go:build unix

package redislimit_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/redislimit"
	"github.com/drip/drip/internal/testserver"
	"github.com/drip/drip/ticker"
)

// A cluster is a real Redis Cluster of two shards, and a client for it.
type cluster struct {
	*redis.ClusterClient
	shards []*testserver.Server
}

func newCluster(t *testing.T) cluster {
	c := cluster{shards: testserver.StartRedisCluster(t, 2)}
	c.ClusterClient = c.connect(t)
	return c
}

func (c cluster) connect(t *testing.T) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.shards[0].Addr, c.shards[1].Addr}})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

// tenantsOn returns n names that a shard has, when they follow prefix.
func (c cluster) tenantsOn(t *testing.T, shard int, prefix string, n int) (tenants []string) {
	for i := 0; len(tenants) < n; i++ {
		node, err := c.MasterForKey(t.Context(), fmt.Sprint(prefix, i))
		require.NoError(t, err)
		if node.Options().Addr == c.shards[shard].Addr {
			tenants = append(tenants, fmt.Sprint(i))
		}
	}
	return tenants
}

func TestSlotsAndCalendarsWorkOnAClusterWithADeadShard(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	dead, healthy := c.tenantsOn(t, 0, "limit:", 1)[0], c.tenantsOn(t, 1, "limit:", 2)
	other := c.connect(t)
	handsOverPromptly(t, c.ClusterClient, other, dead)
	c.shards[0].Kill()

	daily := ticker.Daily(time.UTC)
	assert.ErrorIs(t, newCalendar(t, other, "limit:"+dead, 5, daily).Wait(t.Context()), redislimit.ErrUnavailable)
	assert.NoError(t, newCalendar(t, other, "limit:"+healthy[0], 5, daily).Wait(t.Context()))
	handsOverPromptly(t, c.ClusterClient, other, healthy[1])
}

func TestADeadShardFailsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		stop, resume func(*testserver.Server) error
	}{
		"killed": {func(s *testserver.Server) error { s.Kill(); return nil }, (*testserver.Server).Restart},
		"silent": {
			func(s *testserver.Server) error { return s.Signal(syscall.SIGSTOP) },
			func(s *testserver.Server) error { return s.Signal(syscall.SIGCONT) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			keyed := newKeyed(t, c.ClusterClient, always(perSecond(1000), 1000))
			wait := func(tenant string) error { return keyed.For(tenant).WaitN(t.Context(), 1) }
			dead, healthy := c.tenantsOn(t, 0, "quota:", 100), c.tenantsOn(t, 1, "quota:", 1)[0]
			require.NoError(t, wait(healthy))

			require.NoError(t, tt.stop(c.shards[0]))
			during(1500*ms, func(context.Context) {
				assert.ErrorIs(t, crowd(len(dead), func(i int) error { return wait(dead[i]) }), redislimit.ErrUnavailable)
				time.Sleep(20 * ms)
			}, func(context.Context) {
				assert.NoError(t, wait(healthy))
				time.Sleep(5 * ms)
			})
			require.NoError(t, tt.resume(c.shards[0]))
			eventually(t, "the shard is used again", func() bool { return wait(dead[0]) == nil })
		})
	}
}
