package testserver

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAMissingServerSaysHowToGetIt(t *testing.T) {
	_, err := Spec{program: "no-such-server", debian: "some-package"}.Start()
	require.ErrorIs(t, err, errNotInstalled)
	assert.ErrorContains(t, err, "apt-get install some-package")
}

func TestAKilledServerComesBackOnItsAddress(t *testing.T) {
	s := Start(t, Redis())
	s.Kill()
	_, err := net.Dial("tcp", s.Addr)
	require.Error(t, err)
	require.NoError(t, s.Restart())
	assert.NoError(t, s.answers())
}
