package starter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/worker/encryption"
	"stagger.dev/stagger/worker/loopback"
)

// codecOptions are the flags of `stagger codec`.
type codecOptions struct {
	port    uint16
	origins []string
}

func codecCommand() *cobra.Command {
	var o codecOptions
	cmd := &cobra.Command{
		Use:   "codec",
		Short: "Decrypt for your temporal CLI and web UI, until stopped",
		Long: `Serve Temporal's codec protocol with the keys of encryption.keyFile, until stopped.

It listens on 127.0.0.1, and answers only the user who runs it. Run it on the machine of your
temporal CLI and your browser. The embedded server needs none: it has its own.`,
		Example: `  stagger codec --encryption-key-file keys --allow-origin https://cloud.temporal.io &
  temporal --codec-endpoint http://127.0.0.1:8234 workflow show --workflow-id shop-v42`,
		Args: takes(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return serveCodec(cmd, o) },
	}
	cmd.Flags().Uint16Var(&o.port, "port", 8234, "port on 127.0.0.1; 0 picks a free one")
	cmd.Flags().StringArrayVar(&o.origins, "allow-origin", nil, "origin of a web UI that may use it, such as http://localhost:8233; may be repeated")
	return cmd
}

func serveCodec(cmd *cobra.Command, o codecOptions) error {
	origins, err := parseOrigins(o.origins)
	if err != nil {
		return usageError(cmd, err)
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	if settings.Encryption.KeyFile == "" {
		return errors.New("the codec needs keys: set encryption.keyFile, or pass --encryption-key-file")
	}
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	keys, err := encryption.Open(settings.Encryption, logger)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(o.port))))
	if err != nil {
		return fmt.Errorf("serve the codec: %w; pass another --port", err)
	}
	server := &http.Server{
		Handler:           loopback.LocalHostsOnly(encryption.Endpoint(keys, origins)),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	context.AfterFunc(cmd.Context(), func() { _ = server.Close() })
	logger.Info("Serving the codec", "endpoint", "http://"+listener.Addr().String())
	if err := server.Serve(loopback.OwnerOnly(listener, logger)); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the codec: %w", err)
	}
	return nil
}

// parseOrigins spells the origins of some URLs as a browser does, so that an address from its bar will do.
func parseOrigins(addresses []string) ([]string, error) {
	usualPorts := map[string]string{"http": ":80", "https": ":443"}
	var origins []string
	for _, address := range addresses {
		parsed, err := url.Parse(address)
		if err != nil || usualPorts[parsed.Scheme] == "" || parsed.Host == "" || strings.Contains(parsed.Host, "*") {
			return nil, fmt.Errorf("--allow-origin %q is not the address of one web UI, such as https://cloud.temporal.io", address)
		}
		origins = append(origins, parsed.Scheme+"://"+strings.TrimSuffix(strings.ToLower(parsed.Host), usualPorts[parsed.Scheme]))
	}
	return origins, nil
}
