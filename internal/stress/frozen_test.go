//go:build unix

package stress

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drip/drip/internal/testprog"
)

// The process is stopped again and again, so deadlines pass and timers fall due all at once.
func TestChaosWhileFrozen(t *testing.T) {
	if *freeze == 0 {
		t.Skip("use .ci/stress, or give -freeze")
	}
	p := testprog.Start(t, "", "chaos", strconv.Itoa(*jobs), strconv.FormatUint(*seed, 10))
	freezes := 0
	for ; freezes == 0 || p.Stdout.String()+p.Stderr.String() == ""; freezes++ {
		time.Sleep(4 * *freeze)
		p.Signal(syscall.SIGSTOP)
		time.Sleep(*freeze)
		p.Signal(syscall.SIGCONT)
	}
	require.Zero(t, p.Wait(), p.Stderr.String())
	t.Logf("frozen %d times: %s", freezes, p.Stdout.Lines()[0])
}

// chaosProcess prints chaos's summary, or else fails.
func chaosProcess() {
	jobs, _ := strconv.Atoi(os.Args[2])
	seed, _ := strconv.ParseUint(os.Args[3], 10, 64)
	summary, err := chaos(jobs, seed)
	if err != nil {
		panic(err)
	}
	fmt.Println(summary)
}
