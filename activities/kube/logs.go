package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"k8s.io/klog/v2"
)

// RouteLogs sends what client-go would print on standard error to a logger, at debug level. It is for the whole
// process: call it once, before any Fleet is used.
func RouteLogs(logger *slog.Logger) { klog.SetSlogLogger(slog.New(libraryLog{logger})) }

type libraryLog struct{ logger *slog.Logger }

// Enabled leaves out client-go's verbose levels, at which it prints requests.
func (l libraryLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && l.logger.Enabled(ctx, slog.LevelDebug)
}

func (l libraryLog) Handle(ctx context.Context, record slog.Record) error {
	attrs := []slog.Attr{slog.String("library", "client-go")}
	record.Attrs(func(attr slog.Attr) bool {
		attrs = append(attrs, slog.String(attr.Key, redactText(fmt.Sprint(attr.Value))))
		return true
	})
	l.logger.LogAttrs(ctx, slog.LevelDebug, redactText(record.Message), attrs...)
	return nil
}

func (l libraryLog) WithAttrs([]slog.Attr) slog.Handler { return l }

func (l libraryLog) WithGroup(string) slog.Handler { return l }

var (
	urlCredentials = regexp.MustCompile(`://[^/\s]*@`)
	pluginOutput   = regexp.MustCompile(`(?s)decoding stdout: .*`)
)

// redactText removes the credentials that client-go is known to quote: those in a URL, and a credential plugin's output.
func redactText(text string) string {
	text = urlCredentials.ReplaceAllString(text, "://")
	return pluginOutput.ReplaceAllString(text, "the credential plugin did not print an ExecCredential")
}

func redact(err error) error {
	if text := redactText(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}
