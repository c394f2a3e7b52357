package sqlitestore_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/contrib/sqlitestore"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

func TestQueuesHoldWhatWasWrittenAcrossRestarts(t *testing.T) {
	path, random := newPath(t), rand.New(rand.NewPCG(1, 0))
	db := open(t, path)
	names := []string{"", "email", "Email", "'; DROP TABLE jobs; --", "1", "01", "a\x00b", "a\x00c", "\xff"}
	want, failures := map[string]map[int64]pool.Record{}, map[string]int{}
	for _, name := range names {
		want[name] = map[int64]pool.Record{}
	}
	for step := range 34 {
		name := names[random.IntN(len(names))]
		var batch []pool.Change
		for _, id := range random.Perm(200)[:random.IntN(200)] {
			c := pool.Change{Op: pool.Op(random.IntN(3)), Record: record(int64(id), 1<<random.IntN(14))}
			c.Attempts, c.Since, c.Due = step, c.Since.Add(time.Duration(step)), c.Due.Add(time.Duration(step))
			batch, want[name][c.ID] = append(batch, c), c.Record
			if c.Op != pool.OpPut {
				delete(want[name], c.ID)
			}
			if c.Op == pool.OpFail {
				failures[name]++
			}
		}
		write(t, db.Queue(name), batch...)
		if step%11 == 0 {
			db = reopen(t, db, path)
		}
	}
	for _, name := range names {
		byID := func(a, b pool.Record) int { return int(a.ID - b.ID) }
		assert.Equal(t, slices.SortedFunc(maps.Values(want[name]), byID), stored(t, db.Queue(name)), name)
		assert.Len(t, failed(t, db.Queue(name)), failures[name], name)
	}
}

func TestExtremeRecordsComeBackWhole(t *testing.T) {
	q := open(t, newPath(t)).Queue("q")
	puts := []pool.Change{
		{Record: pool.Record{ID: math.MinInt64, Job: []byte("12.50")}},
		{Record: pool.Record{ID: 0, Job: []byte("\"\x00\xff é"), Attempts: math.MaxInt}},
		{Record: record(1, 16<<20)},
		{Record: pool.Record{ID: math.MaxInt64, Job: []byte("null")}},
	}
	write(t, q, puts...)
	assert.True(t, assert.ObjectsAreEqual(recordsOf(puts), stored(t, q)))
}

func TestATimeThatIsTooFarOffStaysFarOff(t *testing.T) {
	q := open(t, newPath(t)).Queue("q")
	for year, want := range map[int]int{1000: 1, 1900: 1900, 2261: 2261, 2263: 2262, 2600: 2262, 1e9: 2262} {
		at := time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC)
		write(t, q, pool.Change{Record: pool.Record{ID: 1, Job: []byte("1"), Since: at, Due: at}})
		got := stored(t, q)[0]
		assert.Equal(t, want, got.Since.Year())
		assert.Equal(t, want, got.Due.Year())
	}
}

func TestAWriteThatFailsChangesNothing(t *testing.T) {
	q := open(t, newPath(t)).Queue("q")
	puts := changes(pool.OpPut, 1, 2, 10)
	write(t, q, puts...)
	batch := slices.Concat(changes(pool.OpDelete, 1, 1, 0), changes(pool.OpFail, 2, 1, 10), changes(pool.OpPut, 3, 1, 10))

	require.ErrorIs(t, q.Write(t.Context(), append(batch, pool.Change{Op: 9})), ticker.ErrInvalid)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, q.Write(ended, batch), context.Canceled)
	assert.Equal(t, recordsOf(puts), stored(t, q))
	assert.Empty(t, failed(t, q))

	write(t, q, batch...)
	assert.Equal(t, recordsOf(batch[2:]), stored(t, q))
}

func TestASecondPoolIsRefusedUntilTheFirstLetsGo(t *testing.T) {
	db := open(t, newPath(t))
	first, second := db.Queue("email"), db.Queue("email")
	write(t, first, changes(pool.OpPut, 1, 1, 10)...)
	require.NoError(t, first.Acquire(t.Context(), func(pool.Record) {}))
	second.Release() // it has nothing to release
	for _, q := range []pool.Store{first, second} {
		err := q.Acquire(t.Context(), func(pool.Record) { t.Error("a job was loaded twice") })
		require.ErrorIs(t, err, sqlitestore.ErrInUse)
		assert.ErrorContains(t, err, `queue "email" is in use by another pool`)
	}
	assert.Empty(t, stored(t, db.Queue("other")))
	first.Release()
	assert.Len(t, stored(t, second), 1)
}

func TestAnAcquireThatIsCutShortReservesNothing(t *testing.T) {
	q := open(t, newPath(t)).Queue("q")
	puts := changes(pool.OpPut, 1, 2500, 10)
	write(t, q, puts...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, q.Acquire(ctx, func(pool.Record) { cancel() }), context.Canceled)
	assert.Equal(t, recordsOf(puts), stored(t, q))
}

func TestPoolsShareAFileAtOnce(t *testing.T) {
	db := open(t, newPath(t))
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			q := db.Queue(fmt.Sprint(i))
			for id := range int64(20) {
				assert.NoError(t, q.Write(t.Context(), changes(pool.OpPut, id, 1, i)))
				assert.Equal(t, recordsOf(changes(pool.OpPut, 0, id+1, i)), stored(t, q))
			}
		})
	}
	wg.Wait()
}

func TestAClosedFileSaysSo(t *testing.T) {
	db := open(t, newPath(t))
	q := db.Queue("q")
	require.NoError(t, db.Close())
	assert.ErrorIs(t, q.Acquire(t.Context(), nil), fs.ErrClosed)
	assert.ErrorIs(t, q.Write(t.Context(), changes(pool.OpPut, 1, 1, 10)), fs.ErrClosed)
	assert.ErrorIs(t, q.Forget(t.Context(), 1), fs.ErrClosed)
	var errs []error
	for _, err := range q.Failed(t.Context()) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 1)
	assert.ErrorIs(t, errs[0], fs.ErrClosed)
}

func TestTheFileIsNoLargerThanItsBacklogNeeds(t *testing.T) {
	const batch, size = 500, 1000
	path := newPath(t)
	q := open(t, path).Queue("q")
	write(t, q, changes(pool.OpPut, 1, 20*batch, size)...)
	require.Greater(t, sizeOf(t, path), int64(20*batch*size))
	write(t, q, changes(pool.OpDelete, 1, 19*batch, 0)...)
	assert.Less(t, sizeOf(t, path), int64(3<<20), "once the backlog has gone")

	for id := int64(20*batch + 1); id < 50*batch; id += batch {
		write(t, q, append(changes(pool.OpPut, id, batch, size), changes(pool.OpDelete, id-batch, batch, 0)...)...)
	}
	assert.Less(t, sizeOf(t, path), int64(4<<20), "while jobs pass through")
	assert.LessOrEqual(t, sizeOf(t, path+"-wal"), int64(5<<20))
	assert.Equal(t, recordsOf(changes(pool.OpPut, 49*batch+1, batch, size)), stored(t, q))
}

// One operation is a job of 100 bytes, put and then deleted behind a backlog of 10,000.
func BenchmarkWrite(b *testing.B) {
	for _, batch := range []int64{1, 256, 4096} {
		b.Run(fmt.Sprint(batch), func(b *testing.B) {
			const backlog = 10_000
			path := newPath(b)
			q := open(b, path).Queue("email")
			write(b, q, changes(pool.OpPut, 0, backlog, 80)...)
			puts, deletes := changes(pool.OpPut, 0, batch, 80), changes(pool.OpDelete, 0, batch, 0)
			b.ResetTimer()
			for id := int64(0); id < int64(b.N); id += batch {
				for i := range batch {
					puts[i].ID, deletes[i].ID = id+i+backlog, id+i
				}
				write(b, q, puts...)
				write(b, q, deletes...)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
			b.ReportMetric(float64(sizeOf(b, path)), "file-bytes")
		})
	}
}

func BenchmarkOpenAndLoadAMillion(b *testing.B) {
	path := newPath(b)
	db := open(b, path)
	for id := int64(0); id < 1e6; id += 1e4 {
		write(b, db.Queue("email"), changes(pool.OpPut, id, 1e4, 80)...)
	}
	for b.Loop() {
		db = reopen(b, db, path)
		require.Equal(b, 1_000_000, len(stored(b, db.Queue("email"))))
	}
}
