package testserver

import (
	"bufio"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProxyDelaysDropsAndCuts(t *testing.T) {
	p, err := Start(t, Redis()).Proxy()
	require.NoError(t, err)
	defer p.Stop()
	var conn net.Conn
	dial := func() {
		conn, err = net.Dial("tcp", p.Addr)
		require.NoError(t, err)
	}
	count := func(patience time.Duration) (string, error) {
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		if _, err := io.WriteString(conn, "INCR n\r\n"); err != nil {
			return "", err
		}
		return bufio.NewReader(conn).ReadString('\n')
	}

	dial()
	p.LoseNextReply()
	_, err = count(time.Minute)
	require.ErrorIs(t, err, io.EOF)
	require.NoError(t, conn.Close())

	dial()
	defer conn.Close()
	p.SetDelay(50 * time.Millisecond)
	start := time.Now()
	reply, err := count(time.Minute)
	require.NoError(t, err)
	assert.Equal(t, ":2\r\n", reply, "the request whose reply was lost has counted")
	assert.GreaterOrEqual(t, time.Since(start), 50*time.Millisecond)

	p.DropReplies(true)
	_, err = count(200 * time.Millisecond)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	p.Cut()
	_, err = count(time.Minute)
	require.Error(t, err)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}
