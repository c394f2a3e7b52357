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

func TestQueueAgreesWithAStableSort(t *testing.T) {
	for _, ranks := range []int{1, 5, 1000} {
		rng := rand.New(rand.NewPCG(1, uint64(ranks)))
		var queue Queue[int]
		var model []*Node[int]
		for i := range 2000 {
			key := Key{Rank: rng.IntN(ranks) - ranks/2, Seq: int64(i)}
			switch choice := rng.IntN(6); {
			case len(model) == 0 || choice < 3:
				model = append(model, &Node[int]{Value: i})
				queue.Set(model[len(model)-1], key)
			case choice == 3:
				moved := rng.IntN(len(model))
				queue.Set(model[moved], key)
				model = slices.Concat(model[:moved], model[moved+1:], model[moved:moved+1])
			default:
				victim := rng.IntN(2) * rng.IntN(len(model))
				queue.Remove(model[victim])
				require.False(t, model[victim].Queued())
				model = slices.Delete(model, victim, victim+1)
			}
			slices.SortStableFunc(model, func(a, b *Node[int]) int { return cmp.Compare(b.Key().Rank, a.Key().Rank) })
			require.Equal(t, len(model), queue.Len())
			require.True(t, len(model) == 0 || queue.First() == model[0])
			require.True(t, slices.EqualFunc(model, slices.Collect(queue.All()), func(n *Node[int], v int) bool { return n.Value == v }))
		}
	}
}

func TestQueueNeedsNoHeapForKeysThatArriveInOrderOrInReverse(t *testing.T) {
	var queue Queue[int]
	for i := range 1000 {
		queue.Set(&Node[int]{}, Key{Seq: int64(i)})
		queue.Set(&Node[int]{}, Key{Rank: i + 1})
	}
	require.Nil(t, queue.heap)
}

func TestAFewRanksNeedOnlyAFewEntriesInTheHeap(t *testing.T) {
	var queue Queue[int]
	for i := range 1000 {
		queue.Set(&Node[int]{}, Key{Rank: i * 7 % 10, Seq: int64(i)})
	}
	require.LessOrEqual(t, len(queue.heap.heads), 10)
}

func TestTimersServesByTimeThenArrival(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var agenda Timers[int]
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
	require.LessOrEqual(t, cap(agenda.queue.heap.heads), 1024, "storage is given back")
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
