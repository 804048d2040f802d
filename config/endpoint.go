package config

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
)

// Endpoint finds an endpoint by name: the one scoped to the cluster, or else the one with no scope.
func (s Settings) Endpoint(name, cluster string) (Endpoint, error) {
	names := map[string]bool{}
	for _, scope := range []string{cluster, ""} {
		for _, endpoint := range s.Endpoints {
			if endpoint.Name == name && endpoint.Cluster == scope {
				return endpoint, nil
			}
			names[endpoint.Name] = true
		}
	}
	switch {
	case names[name] && cluster == "":
		return Endpoint{}, fmt.Errorf("endpoint %q is scoped to a cluster; add one with no cluster to the settings", name)
	case names[name]:
		return Endpoint{}, fmt.Errorf("endpoint %q is scoped to other clusters than %s; add one for it to the settings", name, cluster)
	case len(names) == 0:
		return Endpoint{}, fmt.Errorf("the settings have no endpoint %q; add it under endpoints", name)
	}
	return Endpoint{}, fmt.Errorf("the settings have no endpoint %q; %s", name, strict.Hint(name, slices.Sorted(maps.Keys(names))))
}

func (e Endpoint) validate(at strict.Field) {
	plan.CheckName(at.Key("name"), e.Name)
	at.ExactlyOne(
		strict.If("prometheus", e.Prometheus != ""),
		strict.If("webhook", e.Webhook != ""),
		strict.If("slack", e.Slack != nil),
		strict.If("vtctld", e.Vtctld != ""),
	)
	checkURL(at.Key("prometheus"), e.Prometheus)
	checkURL(at.Key("webhook"), e.Webhook)
	if e.Slack != nil && e.Slack.URLFile == "" {
		at.Key("slack").Refuse("needs urlFile, a file that holds the incoming webhook's URL")
	}
	if e.Vtctld != "" && !isHostAndPort(e.Vtctld) {
		at.Key("vtctld").Refuse("must be a host and a port, such as vtctld.example.com:15999")
	}
	e.validateCredentials(at)
}

// validateCredentials refuses half a pair, and whatever would be ignored and so leave the connection less safe than it looks.
func (e Endpoint) validateCredentials(at strict.Field) {
	if e.Vtctld != "" && e.TokenFile != "" {
		at.Key("tokenFile").Refuse("has no effect on a vtctld; use username and passwordFile, or tls")
	}
	at.AtMostOne(strict.If("tokenFile", e.TokenFile != ""), strict.If("username", e.Username != ""))
	if (e.Username == "") != (e.PasswordFile == "") {
		at.Refuse("needs both username and passwordFile, or neither")
	}
	if e.TLS == nil {
		return
	}
	if (e.TLS.CertFile == "") != (e.TLS.KeyFile == "") {
		at.Key("tls").Refuse("needs both certFile and keyFile, or neither")
	}
	if strings.HasPrefix(strings.ToLower(e.Prometheus+e.Webhook), "http:") {
		at.Key("tls").Refuse("has no effect on an http URL; use https")
	}
}

func checkURL(at strict.Field, address string) {
	if address != "" && !isHTTP(address) {
		at.Refuse("must be a URL that begins with http:// or https://")
	}
}

func isHTTP(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		return false
	}
	return parsed.Scheme == "http" || parsed.Scheme == "https"
}

func isHostAndPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	return err == nil && port != "" && !strings.Contains(address, "/")
}
