package encryption

import (
	"net/http"
	"slices"

	"go.temporal.io/sdk/converter"
)

// maxRequest allows for a whole history in base64.
const maxRequest = 128 << 20

// Endpoint serves Temporal's codec protocol, for the temporal CLI and the web UI. It decrypts for whoever reaches it, so
// serve it only through package loopback. Of web pages, it answers those of its own origin and of the origins given.
func Endpoint(file *KeyFile, origins []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A browser names the page's origin in every request but a GET, which gets nothing here. Other clients name none.
		origin := r.Header.Get("Origin")
		isOwnOrNone := origin == "" || origin == "http://"+r.Host
		switch {
		case slices.Contains(origins, origin):
			allowOrigin(w.Header(), origin)
		case !isOwnOrNone:
			http.Error(w, "This page may not use the codec. If it is your web UI, pass its origin to `stagger codec --allow-origin`.", http.StatusForbidden)
			return
		}
		if r.Method == http.MethodOptions {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
		converter.NewPayloadCodecHTTPHandler(file.Keys()).ServeHTTP(w, r)
	})
}

func allowOrigin(header http.Header, origin string) {
	header.Set("Vary", "Origin")
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Methods", http.MethodPost)
	header.Set("Access-Control-Allow-Headers", "Content-Type, X-Namespace")
	// Some browsers ask for this before a public page may call loopback.
	header.Set("Access-Control-Allow-Private-Network", "true")
}
