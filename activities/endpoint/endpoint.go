// Package endpoint makes HTTP requests to the endpoints in the settings. Its errors hold no address, credential or
// response body, since they end up in workflow histories. Begin with Open.
package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"syscall"

	"stagger.dev/stagger/config"
)

const maxBody = 16 << 20

// Client reaches one endpoint with the credentials that it had when opened. It follows no redirect, and keeps no
// connection. It satisfies the Client interface of Prometheus's API package.
type Client struct {
	address *url.URL
	// authorization is the header's value, and secrets are what Redact removes.
	authorization string
	secrets       []string
	transport     *http.Transport
}

// Open reads an endpoint's address and credentials. It sends nothing.
func Open(e config.Endpoint) (*Client, error) {
	address := cmp.Or(e.Prometheus, e.Webhook)
	var err error
	if e.Slack != nil {
		if address, err = e.Slack.URL(); err != nil {
			return nil, err
		}
	}
	c := &Client{transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	if c.address, err = url.Parse(address); err != nil {
		return nil, errors.New("its URL is malformed")
	}
	if e.TLS != nil {
		if c.transport.TLSClientConfig, err = e.TLS.Config(); err != nil {
			return nil, err
		}
	}
	return c, c.authorize(e)
}

// authorize reads the credentials, and notes all that must never be repeated.
func (c *Client) authorize(e config.Endpoint) error {
	token, badToken := e.Token()
	password, badPassword := e.Password()
	username := e.Username
	if username == "" {
		username = c.address.User.Username()
		password, _ = c.address.User.Password()
	}
	basic := ""
	if token != "" {
		c.authorization = "Bearer " + token
	} else if username+password != "" {
		basic = base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
		c.authorization = "Basic " + basic
	}
	c.secrets = []string{token, basic, password, c.address.RawQuery, strings.Trim(c.address.Path, "/"), c.address.Host}
	for _, values := range c.address.Query() {
		c.secrets = append(c.secrets, values...)
	}
	return cmp.Or(badToken, badPassword)
}

var anyURL = regexp.MustCompile(`\w+://[^\s"]+`)

// Redact removes URLs and the endpoint's credentials from text that the endpoint sent.
func (c *Client) Redact(text string) string {
	text = anyURL.ReplaceAllLiteralString(text, "[redacted]")
	for _, secret := range c.secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

// URL is the address of a route below the endpoint's own.
func (c *Client) URL(route string, _ map[string]string) *url.URL {
	address := *c.address
	address.Path = path.Join("/", address.Path, route)
	return &address
}

// Do sends a request and reads the answer, whatever its status.
func (c *Client) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	response, err := c.send(request.WithContext(ctx))
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	switch {
	case err != nil:
		return nil, nil, describe(err)
	case len(body) > maxBody:
		return nil, nil, Error("sent more than 16 MiB")
	}
	return response, body, nil
}

// Post sends a value as JSON. Any answer but 2xx is an Error.
func (c *Client) Post(ctx context.Context, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.address.String(), bytes.NewReader(body))
	if err != nil {
		return Error("has a malformed URL")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.send(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	// The status line's own text is the server's, and may repeat the request.
	status := strings.TrimSpace(fmt.Sprintf("answered %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	if response.StatusCode/100 == 3 {
		status += ", and redirects are not followed"
	}
	return Error(status)
}

func (c *Client) send(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", "stagger")
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, describe(err)
	}
	return response, nil
}

// Error is why a request failed. It reads well after the endpoint's name: "did not answer in time".
type Error string

func (e Error) Error() string { return string(e) }

// describe words the kind of a failure, and drops its text, which names the address.
func describe(err error) Error {
	var (
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		notTLS      tls.RecordHeaderError
		errno       syscall.Errno
	)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "did not answer in time"
	case errors.As(err, &lookup):
		return "can't be reached: its host name does not resolve"
	case errors.As(err, &certificate):
		return "has a certificate that can't be verified; see tls.caFile and tls.serverName in the settings"
	case errors.As(err, &notTLS):
		return "does not speak TLS"
	case errors.As(err, &errno):
		return Error("can't be reached: " + errno.Error())
	}
	return "broke the connection off"
}
