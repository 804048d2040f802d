//go:build !noembedded

package main

import (
	"context"
	"log/slog"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/session"
	"stagger.dev/stagger/worker/embedded"
	"stagger.dev/stagger/worker/encryption"
)

func embeddedServer() session.Embedded { return inProcess{} }

type inProcess struct{}

func (inProcess) Exists(stateDir string) bool { return embedded.Exists(stateDir) }

func (inProcess) Join(ctx context.Context, settings config.Settings, keys *encryption.KeyFile, logger *slog.Logger) (session.Server, error) {
	return embedded.Join(ctx, settings, keys, logger)
}
