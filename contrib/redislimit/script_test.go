package redislimit

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAReplyIsAnErrorOrHasAnAnswerForEachAsk(f *testing.F) {
	f.Add(uint8(0), make([]byte, 3*8))
	f.Add(uint8(2), make([]byte, 11*8))
	f.Add(uint8(1), make([]byte, 4*8))
	f.Fuzz(func(t *testing.T, asks uint8, data []byte) {
		req := request{orders: []order{charge(1)}}
		for range asks {
			req.orders = append(req.orders, take(unnamed, ask{}))
		}
		var numbers []int64
		for ; len(data) >= 8; data = data[8:] {
			numbers = append(numbers, int64(binary.BigEndian.Uint64(data)))
		}
		if r, err := req.parse(numbers); err == nil {
			require.Len(t, r.answers, int(asks))
			require.EqualValues(t, numbers[0], r.now)
		}
	})
}
