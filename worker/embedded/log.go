package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"go.temporal.io/server/common/log/tag"
)

// serverLog passes on the server's warnings and errors.
type serverLog struct{ logger *slog.Logger }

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

// Fatal must not return. To a command, that is losing Temporal, and it exits with the code for that.
func (l serverLog) Fatal(message string, tags ...tag.Tag) {
	const temporalLost = 4
	l.log(slog.LevelError, message, tags)
	fmt.Fprintf(os.Stderr, "stagger: the embedded server failed: %s %v\nNothing is lost: run the command again.\n", message, attributes(tags))
	os.Exit(temporalLost)
}

func (l serverLog) log(level slog.Level, message string, tags []tag.Tag) {
	l.logger.LogAttrs(context.Background(), level, message, attributes(tags)...)
}

func attributes(tags []tag.Tag) []slog.Attr {
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	return attrs
}
