//go:build noembedded

package main

import "stagger.dev/stagger/starter/session"

func embeddedServer() session.Embedded { return nil }
