package cli_test

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/visitor"
)

// publishedCredential reads the credential of a state folder's server.
func publishedCredential(t *testing.T, s *harness.Stagger) tls.Certificate {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.StateDir(s.Dir), "server.json"))
	require.NoError(t, err)
	var at struct {
		Credential struct{ Seed, Certificate []byte }
	}
	require.NoError(t, json.Unmarshal(text, &at))
	return tls.Certificate{Certificate: [][]byte{at.Credential.Certificate}, PrivateKey: ed25519.NewKeyFromSeed(at.Credential.Seed)}
}

// What another user gets from the two announced ports is tested as root, in testsuite/e2e/owner.
func TestEveryPortThatIsNotAnnouncedDemandsThePresentHostsCredential(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	earlierHost := serve(s)
	earlier := publishedCredential(t, s)
	earlierHost.Kill()
	server := serve(s)
	present := publishedCredential(t, s)
	temporal, ui := addresses(server)

	ports := visitor.Ports(t, server.PID())
	require.Len(t, ports, 5, "three services, the address for other tools, and the web UI")
	for _, port := range ports {
		switch port {
		case temporal:
			require.Equal(t, []string{"gRPC"}, visitor.Visit(t.Context(), port))
		case strings.TrimPrefix(ui, "http://"):
			require.Equal(t, []string{"HTTP"}, visitor.Visit(t.Context(), port))
		default:
			require.Empty(t, visitor.Visit(t.Context(), port))
			require.Empty(t, visitor.Visit(t.Context(), port, earlier))
			require.Equal(t, []string{"gRPC over TLS"}, visitor.Visit(t.Context(), port, present))
		}
	}
}

func TestAHostWithNoCredentialIsNamed(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	serve(s)
	s.File("state/server.json", `{"pid": 42, "frontend": "127.0.0.1:0"}`)
	require.Contains(t, s.Start("status").RequireExit(2).Stderr(), "process 42 hosts the embedded server, but it has published no credential")
}
