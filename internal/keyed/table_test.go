package keyed

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/drip/drip/internal/pace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestASweepDropsOneBatchOfTheEntriesThatAreDue(t *testing.T) {
	var table Table[int]
	for i := range sweepBatch + 3 {
		table.ForgetAt(table.Add(strconv.Itoa(i)), time.Second)
	}
	kept := table.Get("0")
	table.Keep(kept)
	table.Sweep(time.Second - 1)
	assert.Equal(t, sweepBatch+3, table.Len())
	table.Sweep(time.Second)
	assert.Equal(t, 3, table.Len())
	table.Sweep(time.Second)
	assert.Equal(t, 1, table.Len())
	assert.Same(t, kept, table.Get("0"))
	assert.Equal(t, pace.Never, table.NextSweep())
}

func TestAReviewKeepsAnEntryThatAsksForMoreTime(t *testing.T) {
	var table Table[time.Duration]
	for key, until := range map[string]time.Duration{"idle": time.Second, "busy": time.Minute} {
		e := table.Add(key)
		e.Value = until
		table.ForgetAt(e, 0)
	}
	table.Review(time.Second, func(until *time.Duration) time.Duration { return *until })
	assert.Nil(t, table.Get("idle"))
	assert.NotNil(t, table.Get("busy"))
	assert.Equal(t, time.Minute, table.NextSweep())
}
