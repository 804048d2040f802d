package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Token reads TokenFile. It is empty if there is none.
func (e Endpoint) Token() (string, error) { return readCredential("tokenFile", e.TokenFile) }

// Password reads PasswordFile. It is empty if there is none.
func (e Endpoint) Password() (string, error) { return readCredential("passwordFile", e.PasswordFile) }

// URL reads URLFile.
func (s Slack) URL() (string, error) {
	address, err := readCredential("slack.urlFile", s.URLFile)
	if err == nil && !isHTTP(address) {
		return "", errors.New("slack.urlFile holds no http or https URL")
	}
	return address, err
}

// ReadKeyFile returns the text of KeyFile.
func (e Encryption) ReadKeyFile() ([]byte, error) { return readFile("encryption.keyFile", e.KeyFile) }

// readCredential reads a file of one line. key is the setting that names the file, which errors give in place of the path.
func readCredential(key, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := readFile(key, path)
	if err != nil {
		return "", err
	}
	credential := string(bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	if credential == "" || strings.ContainsAny(credential, "\r\n\x00") {
		return "", fmt.Errorf("%s must hold one line of UTF-8 text", key)
	}
	return credential, nil
}

func readFile(key, path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, withoutPath(err))
	}
	return text, nil
}

// Config reads the files afresh, so that rotated certificates are picked up.
func (t TLS) Config() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CAFile != "" {
		authorities, err := readFile("tls.caFile", t.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("tls.caFile holds no PEM certificate")
		}
	}
	if t.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("read tls.certFile and tls.keyFile: %w", withoutPath(err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
