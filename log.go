package payonce

import (
	"context"
	"errors"
	"log/slog"
)

// The messages and attribute names in this file must not change: users' dashboards depend on them.

// A callLog writes the lines of one call. With no logger it is silent.
type callLog struct {
	logger                      *slog.Logger
	record, provider, operation string
}

func (c *client) callLog(id, operation string) callLog {
	return callLog{logger: c.log, record: id, provider: c.account.provider, operation: operation}
}

// attempts returns a function that logs each attempt, and then passes it to hook. It is nil if it would do neither.
func (l callLog) attempts(ctx context.Context, hook func(Attempt)) func(Attempt) {
	if l.logger == nil {
		return hook
	}
	return func(a Attempt) {
		level := slog.LevelInfo
		if a.Ending != EndingAccepted {
			level = slog.LevelWarn
		}
		l.logger.LogAttrs(ctx, level, "payonce attempt",
			slog.String("record", l.record),
			slog.String("provider", l.provider),
			slog.String("operation", l.operation),
			slog.Int("attempt", a.Number),
			slog.String("key", a.Key),
			slog.String("ending", string(a.Ending)),
			slog.Int("status", a.HTTPStatus),
			slog.Duration("duration", a.Duration),
			slog.Duration("wait", a.Wait),
		)
		if hook != nil {
			hook(a)
		}
	}
}

// outcome logs how the call ended. The level is Error only if a person must look.
func (l callLog) outcome(ctx context.Context, outcome Outcome, r result, err *Error) {
	if l.logger == nil {
		return
	}
	level := slog.LevelInfo
	attrs := []slog.Attr{
		slog.String("record", l.record),
		slog.String("provider", l.provider),
		slog.String("operation", l.operation),
		slog.String("outcome", outcome.String()),
		slog.String("reference", r.reference),
		slog.Bool("replayed", r.replayed),
	}
	if err != nil && !errors.Is(err, ErrDuplicate) {
		level = levelOf(err)
		attrs = append(attrs, slog.Bool("retryable", err.Retryable), slog.String("error", err.Error()))
	}
	l.logger.LogAttrs(ctx, level, "payonce outcome", attrs...)
}

func levelOf(err *Error) slog.Level {
	switch {
	case errors.Is(err, ErrDisputed), errors.Is(err, ErrOverLimit): // A limit may have caught a bug.
		return slog.LevelError
	case errors.Is(err, ErrCancelled):
		return slog.LevelInfo
	case err.Retryable:
		return slog.LevelWarn
	}
	return slog.LevelError
}
