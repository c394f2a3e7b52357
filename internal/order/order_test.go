package order

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestLineAgreesWithAStableSort(t *testing.T) {
	for _, ranks := range []int{1, 5, 1000} {
		rng := rand.New(rand.NewPCG(1, uint64(ranks)))
		var line Line[int]
		var model []*Node[int]
		for i := range 2000 {
			if len(model) == 0 || rng.IntN(5) < 3 {
				n := &Node[int]{Value: i}
				line.Push(n, rng.IntN(ranks)-ranks/2)
				model = append(model, n)
				slices.SortStableFunc(model, func(a, b *Node[int]) int { return cmp.Compare(b.Rank(), a.Rank()) })
			} else {
				victim := rng.IntN(2) * rng.IntN(len(model))
				line.Remove(model[victim])
				model = slices.Delete(model, victim, victim+1)
			}
			require.Equal(t, len(model) == 0, line.Empty())
			require.True(t, line.Empty() || line.First() == model[0])
			require.True(t, slices.EqualFunc(model, slices.Collect(line.All()), func(n *Node[int], v int) bool { return n.Value == v }))
		}
	}
}

func TestLineStaysShallowWhenRanksArriveInOrder(t *testing.T) {
	var line Line[int]
	for rank := range 100_000 {
		line.Push(&Node[int]{}, rank)
	}
	var depth func(*Node[int]) int
	depth = func(n *Node[int]) int {
		if n == nil {
			return 0
		}
		return 1 + max(depth(n.low), depth(n.high))
	}
	require.Less(t, depth(line.root), 100)
}

func TestAgendaServesByTimeThenArrival(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var agenda Agenda[int]
	nodes, times := make([]Node[int], 20_000), map[int]time.Duration{}
	for i := range nodes {
		nodes[i].Value = i
		agenda.Set(&nodes[i], time.Hour+time.Duration(rng.IntN(50)))
	}
	var want []int
	for i := range nodes {
		if rng.IntN(3) == 0 {
			agenda.Remove(&nodes[i])
			continue
		}
		times[i] = time.Duration(rng.IntN(500))
		agenda.Set(&nodes[i], times[i])
		want = append(want, i)
	}
	slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(times[a], times[b]) })
	for _, i := range want {
		require.Equal(t, times[i], agenda.Next())
		require.Equal(t, i, agenda.First())
		agenda.Remove(&nodes[i])
	}
	require.Zero(t, agenda.Len())
	require.LessOrEqual(t, cap(agenda.heap), 1024, "storage is given back")
}

func TestTableKeepsItsValuesAsItShrinks(t *testing.T) {
	var table Table[int]
	for i := range 10_000 {
		table.Put(strconv.Itoa(i), &i)
	}
	for i := range 9_999 {
		table.Delete(strconv.Itoa(i))
	}
	require.Equal(t, 1, table.Len())
	require.Equal(t, 9_999, *table.Get("9999"))
	require.Nil(t, table.Get("0"))
	require.LessOrEqual(t, table.peak, 1024)
}
