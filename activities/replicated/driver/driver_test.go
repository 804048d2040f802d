package driver_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/driver/drivertest"
)

func TestTheSeriesOfAnImageIsInItsTag(t *testing.T) {
	for image, want := range map[string]driver.Series{
		"etcd:v3.6.4": {3, 6}, "registry:5000/valkey:9.1-alpine@sha256:12": {9, 1}, "postgres:17": {17, 0},
		"registry:5000/redis": {}, "redis:latest": {}, "redis@sha256:80": {}, "app:20261231": {},
	} {
		require.Equal(t, want, driver.SeriesOfImage(image), image)
	}
}

func TestAHostStandsForThePodWithItsAddressOrItsFirstLabel(t *testing.T) {
	pods := drivertest.Pods(t, 11, "etcd")
	for host, want := range map[string]string{
		"db-1.db.shop.svc:2380": "db-1", "db-10": "db-10", "10.0.0.2:1": "db-2", "db.example.com": "", "x.db-1": "", "": "",
	} {
		require.Equal(t, want, pods.At(host), host)
	}
}

func TestACallFollowsNoRedirect(t *testing.T) {
	elsewhere := drivertest.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the password has left the pod") })
	pod := drivertest.Pods(t, 1, "patroni")[0]
	pod.Password = "token"
	pod.Link = drivertest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer token" {
			http.Redirect(w, r, "http://"+elsewhere.Address, http.StatusTemporaryRedirect)
		}
	})

	answer, err := pod.Call(t.Context(), driver.Request{Method: http.MethodGet, Port: 1, Path: "/"})

	require.NoError(t, err)
	require.Equal(t, http.StatusTemporaryRedirect, answer.Status)
}
