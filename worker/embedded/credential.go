package embedded

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"go.temporal.io/server/common/rpc/encryption"
)

// serverName is the name in the credential's certificate.
const serverName = "embedded.stagger.invalid"

// A credential is a key with its self-signed certificate, which both sides of a connection to a Temporal service must show.
//
// The services open their ports themselves, so nothing can ask who has connected, but they do take TLS. Each host makes
// a new credential, and the other commands read it from the state folder.
type credential struct {
	Seed        []byte `json:"seed"`
	Certificate []byte `json:"certificate"`
}

func newCredential() (credential, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return credential{}, fmt.Errorf("make the embedded server's key: %w", err)
	}
	template := &x509.Certificate{
		DNSNames:    []string{serverName},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		// It ends with its host, so no change of the clock should end it sooner.
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return credential{}, fmt.Errorf("make the embedded server's certificate: %w", err)
	}
	return credential{Seed: private.Seed(), Certificate: certificate}, nil
}

// tlsConfig serves for either side. It shows the credential, and trusts nothing else.
func (c credential) tlsConfig() (*tls.Config, error) {
	certificate, err := x509.ParseCertificate(c.Certificate)
	if err != nil || len(c.Seed) != ed25519.SeedSize {
		return nil, errors.New("it has published no credential, as an earlier stagger does not")
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{c.Certificate}, PrivateKey: ed25519.NewKeyFromSeed(c.Seed)}},
		RootCAs:      trusted, ServerName: serverName,
		ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		MinVersion: tls.VersionTLS13,
		// gRPC refuses a connection that has not agreed on HTTP/2.
		NextProtos: []string{"h2"},
	}, nil
}

// dialFrontend connects to the frontend, and returns a connection that carries plain gRPC.
func (a addresses) dialFrontend(ctx context.Context) (net.Conn, error) {
	config, err := a.tlsConfig()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", a.Frontend)
}

func (a addresses) tlsConfig() (*tls.Config, error) {
	config, err := a.Credential.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("process %d hosts the embedded server, but %w: stop that process, and its rollouts go on under this stagger", a.PID, err)
	}
	return config, nil
}

// sameTLS gives Temporal one configuration for all its servers and clients.
type sameTLS struct{ config *tls.Config }

func (s sameTLS) GetInternodeServerConfig() (*tls.Config, error)           { return s.config, nil }
func (s sameTLS) GetInternodeClientConfig() (*tls.Config, error)           { return s.config, nil }
func (s sameTLS) GetFrontendServerConfig() (*tls.Config, error)            { return s.config, nil }
func (s sameTLS) GetFrontendClientConfig() (*tls.Config, error)            { return s.config, nil }
func (s sameTLS) GetRemoteClusterClientConfig(string) (*tls.Config, error) { return s.config, nil }

func (sameTLS) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
