package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheBarStaysBelowTheOutputAndShowsTheTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		b := New(4, nil)
		b.terminal = &screen
		time.Sleep(10 * time.Second)
		b.Done(func() { screen.WriteString("first\n") })
		b.Count()
		hide := b.Show()
		time.Sleep(300 * time.Millisecond)
		hide()
		assert.Equal(t, []string{
			"",
			"first\n",
			"[======                  ] 1/4, 30s left",
			"[============            ] 2/4, 10s left",
			"",
		}, strings.Split(screen.String(), eraseLine))
	})
}
