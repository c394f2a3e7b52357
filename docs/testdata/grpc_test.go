package main

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drip/drip/internal/ratetest"
	"github.com/drip/drip/pool"
	"github.com/drip/drip/ticker"
)

// The health service comes with grpc-go, so the test needs no generated code of its own.
type healthServer struct {
	health.UnimplementedHealthServer
	answer func(context.Context) error
}

func (s healthServer) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, s.answer(ctx)
}

// serveGRPC starts a server on loopback, and returns a call to it through the recipe's interceptor.
func serveGRPC(t *testing.T, answer func(context.Context) error, opts ...grpc.CallOption) (RPC, *pool.Pool[RPC]) {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	health.RegisterHealthServer(server, healthServer{answer: answer})
	go server.Serve(listener)
	p := must(rpcPool(ticker.Per(1000, time.Second)))
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(throughPool(p))))
	t.Cleanup(func() {
		must(p.Stop(context.Background()))
		assert.NoError(t, conn.Close())
		server.Stop()
	})
	return func(ctx context.Context) error {
		reply, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: "a service"}, opts...)
		if err == nil {
			assert.Equal(t, health.HealthCheckResponse_SERVING, reply.GetStatus())
		}
		return err
	}, p
}

func exhaustedFor(d time.Duration) error {
	return must(status.New(codes.ResourceExhausted, "slow down").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(d)})).Err()
}

func TestARefusedRPCWaitsAsAskedAndIsSentAgain(t *testing.T) {
	const wait = 300 * time.Millisecond
	log := ratetest.NewLog()
	call, p := serveGRPC(t, func(ctx context.Context) error {
		assert.Equal(t, []string{"ann"}, metadata.ValueFromIncomingContext(ctx, "user"))
		_, hasDeadline := ctx.Deadline()
		assert.True(t, hasDeadline)
		if log.Add(); len(log.Times()) == 1 {
			return exhaustedFor(wait)
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), "user", "ann"), time.Minute)
	defer cancel()
	require.NoError(t, call(ctx))
	times := log.Times()
	require.Len(t, times, 2)
	assert.GreaterOrEqual(t, times[1]-times[0], wait)
	assert.Less(t, p.Stats().Rate.PerSecond(), 1000.0)
}

func TestAHoldThatOutlastsTheDeadlineFailsRPCsAtOnce(t *testing.T) {
	var calls atomic.Int64
	call, _ := serveGRPC(t, func(context.Context) error {
		calls.Add(1)
		return exhaustedFor(time.Hour)
	})
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	assert.Equal(t, codes.ResourceExhausted, status.Code(call(ctx)))
	assert.Equal(t, codes.DeadlineExceeded, status.Code(call(ctx)), "another call is held too")
	assert.NoError(t, ctx.Err())
	assert.Equal(t, int64(1), calls.Load())
}

func TestAnRPCKeepsItsCodeAndIsRetriedOnlyIfThatCanHelp(t *testing.T) {
	for code, want := range map[codes.Code]int64{codes.NotFound: 1, codes.Unavailable: 4} {
		t.Run(code.String(), func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int64
			call, _ := serveGRPC(t, func(context.Context) error {
				calls.Add(1)
				return status.Error(code, "no")
			})
			assert.Equal(t, code, status.Code(call(t.Context())))
			assert.Equal(t, want, calls.Load())
		})
	}
}

func TestARefusalThatNamesNoWaitIsSentAgain(t *testing.T) {
	var calls atomic.Int64
	call, _ := serveGRPC(t, func(context.Context) error {
		if calls.Add(1) == 1 {
			return status.Error(codes.ResourceExhausted, "rate limit exceeded")
		}
		return nil
	})
	assert.NoError(t, call(t.Context()))
}

func TestAMessageThatIsTooLargeFailsAtOnceAndSlowsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		limit  grpc.CallOption
		answer error
	}{
		"to send":           {limit: grpc.MaxCallSendMsgSize(1)},
		"to receive":        {limit: grpc.MaxCallRecvMsgSize(1)},
		"for a Java server": {grpc.EmptyCallOption{}, status.Error(codes.ResourceExhausted, "gRPC message exceeds maximum size 1: 11")},
	} {
		t.Run(name, func(t *testing.T) {
			call, p := serveGRPC(t, func(context.Context) error { return c.answer }, c.limit)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			assert.Equal(t, codes.ResourceExhausted, status.Code(call(ctx)))
			assert.Zero(t, p.Stats().Retried)
			assert.Equal(t, ticker.Per(1000, time.Second), p.Stats().Rate)
		})
	}
}

func TestACancelledRPCReturnsOnlyWhenItsAttemptHas(t *testing.T) {
	p := must(rpcPool(ticker.Per(1000, time.Second)))
	defer p.Stop(context.Background())
	ctx, cancel := context.WithCancel(t.Context())
	var returned atomic.Bool
	err := throughPool(p)(ctx, "", nil, nil, nil, func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
		cancel()
		time.Sleep(20 * time.Millisecond)
		returned.Store(true)
		return status.FromContextError(ctx.Err()).Err()
	})
	assert.Equal(t, codes.Canceled, status.Code(err))
	assert.True(t, returned.Load())
}
