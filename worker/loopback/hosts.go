package loopback

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// LocalHostsOnly refuses a request for any host but this one. A web page could otherwise point its own domain at loopback,
// and use the port from its owner's browser.
func LocalHostsOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "This port answers only as localhost or 127.0.0.1.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
