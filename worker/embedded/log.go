package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"go.temporal.io/server/common/log/tag"
)

// serverLog passes on the server's warnings and errors. They are also the only sign that its database fails.
type serverLog struct {
	logger *slog.Logger
	health *health
}

func (serverLog) Debug(string, ...tag.Tag)                 {}
func (serverLog) Info(string, ...tag.Tag)                  {}
func (l serverLog) Error(message string, tags ...tag.Tag)  { l.log(slog.LevelError, message, tags) }
func (l serverLog) DPanic(message string, tags ...tag.Tag) { l.log(slog.LevelError, message, tags) }

func (l serverLog) Warn(message string, tags ...tag.Tag) {
	// The HTTP API is off on purpose, and every start would say so.
	if !strings.HasPrefix(message, "HTTP API port has not been set") {
		l.log(slog.LevelWarn, message, tags)
	}
}

func (l serverLog) Panic(message string, tags ...tag.Tag) {
	l.log(slog.LevelError, message, tags)
	panic(message)
}

// Fatal must not return.
func (l serverLog) Fatal(message string, tags ...tag.Tag) {
	l.log(slog.LevelError, message, tags)
	l.health.stop(fmt.Errorf("%s %v", message, attributes(tags)))
}

func (l serverLog) log(level slog.Level, message string, tags []tag.Tag) {
	l.logger.LogAttrs(context.Background(), level, message, attributes(tags)...)
	if failure := storeFailure(message, tags); failure != nil {
		l.health.notice(failure, time.Now())
	}
}

// storeFailure returns the error of a record in which one of Temporal's stores reports a failed operation, and else nil. Other
// records may quote a workload's own log, and a full disk of which that tells is not ours.
func storeFailure(message string, tags []tag.Tag) error {
	if !strings.HasPrefix(message, "Operation failed with") {
		return nil
	}
	for _, t := range tags {
		if t.Key() == "error" {
			return fmt.Errorf("%v", t.Value())
		}
	}
	return nil
}

func attributes(tags []tag.Tag) []slog.Attr {
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	return attrs
}
