package embedded

import (
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/csrf"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"stagger.dev/stagger/worker/encryption"
	"stagger.dev/stagger/worker/loopback"
)

// codecPath is the codec endpoint, on the web UI's port.
const codecPath = "/codec"

// serveUI serves Temporal's web UI. Most commands end with nobody having opened it, so the first request sets it up.
func serveUI(listener net.Listener, frontend string, keys *encryption.KeyFile, logger *slog.Logger) {
	routes := sync.OnceValues(func() (http.Handler, error) { return uiRoutes(frontend, keys, logger) })
	server := http.Server{
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		Handler: loopback.LocalHostsOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler, err := routes()
			if err != nil {
				http.Error(w, "set up the web UI: "+err.Error(), http.StatusInternalServerError)
				return
			}
			handler.ServeHTTP(w, r)
		})),
	}
	logger.Error("The web UI has stopped", "error", server.Serve(listener))
}

// uiRoutes assembles ui-server's routes. Its own server takes neither a listener nor a check of every request.
func uiRoutes(frontend string, keys *encryption.KeyFile, logger *slog.Logger) (http.Handler, error) {
	var codec config.Codec
	if keys.IsSet() {
		// With no host in it, the browser stays on the origin at which it has opened the UI.
		codec.Endpoint = codecPath
	}
	settings, err := config.NewConfigProviderWithRefresh(&config.Config{
		TemporalGRPCAddress: frontend, EnableUI: true, DefaultNamespace: namespace,
		DisableNewsFetch: true, BatchActionsDisabled: true, CORS: config.CORS{CookieInsecure: true}, Codec: codec,
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err == nil {
		assets, err = fs.Sub(assets, "local")
	}
	if err != nil {
		return nil, err
	}
	temporal, err := client.NewLazyClient(client.Options{HostPort: frontend, Namespace: namespace, Logger: log.NewStructuredLogger(logger)})
	if err != nil {
		return nil, err
	}
	const secureCookie = false
	router := echo.New()
	router.Use(
		middleware.Secure(),
		csrf.EnsureTokenCookie(secureCookie),
		middleware.CSRFWithConfig(csrf.MiddlewareConfig(settings, secureCookie)),
	)
	if err := route.SetAPIRoutes(router, settings, nil); err != nil {
		return nil, err
	}
	route.SetRenderRoute(router, "")
	// The codec checks origins itself. The router would demand a CSRF token, which no client of a codec sends.
	both := http.NewServeMux()
	both.Handle(codecPath+"/", encryption.Endpoint(keys, nil))
	both.Handle("GET /rollouts/{name}", openRollout(temporal))
	both.Handle("/", router)
	return both, route.SetUIRoutes(router, "", assets)
}
