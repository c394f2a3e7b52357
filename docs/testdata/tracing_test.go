package main

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/drip/drip/pool"
)

func TestEachAttemptIsATraceThatLinksToItsSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		tracer := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test")
		p := must(pool.New(traced(tracer, "send mail", func(ctx context.Context, _ string) error {
			if pool.AttemptNumber(ctx) == 1 {
				return errors.New("busy")
			}
			return nil
		}), pool.Config[string]{Workers: 1, MaxAttempts: 2}))
		p.Pause()
		ctx, request := tracer.Start(t.Context(), "request")
		require.NoError(t, p.Submit(ctx, "welcome"))
		request.End()
		finish(t, p)

		spans := recorder.Ended()
		require.Len(t, spans, 3)
		for i, code := range []codes.Code{codes.Error, codes.Unset} {
			span := spans[i+1]
			assert.False(t, span.Parent().IsValid())
			require.Len(t, span.Links(), 1)
			assert.Equal(t, request.SpanContext(), span.Links()[0].SpanContext)
			assert.Equal(t, []attribute.KeyValue{attribute.Int("job.attempt", i+1)}, span.Attributes())
			assert.Equal(t, code, span.Status().Code)
		}
	})
}
