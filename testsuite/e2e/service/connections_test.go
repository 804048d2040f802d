package service_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
)

func plainHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

func proxyTo(target *url.URL, transport http.RoundTripper) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = transport, log.New(io.Discard, "", 0)
	return proxy
}

func temporalProxy(s *harness.Stagger) *httputil.ReverseProxy {
	return proxyTo(&url.URL{Scheme: "http", Host: s.Temporal.Address}, &http.Transport{Protocols: plainHTTP2()})
}

// behindToken serves TLS, and passes on only the requests whose bearer token is the one that is valid now.
func behindToken(t *testing.T, next http.Handler, valid func() string, config *tls.Config) (front *httptest.Server, authority []byte) {
	front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+valid() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		next.ServeHTTP(w, r)
	}))
	front.EnableHTTP2, front.TLS, front.Config.ErrorLog = true, config, log.New(io.Discard, "", 0)
	front.StartTLS()
	t.Cleanup(front.Close)
	return front, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
}

func TestAClientCertificateAndAnAPIKeyReachTemporal(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := deploy(s, 1)
	// The sandbox has an authority and a client certificate to borrow.
	borrowed, clients := s.Cluster.Config, x509.NewCertPool()
	require.True(t, clients.AppendCertsFromPEM(borrowed.CAData))
	const key = "planted-api-key"
	front, authority := behindToken(t, temporalProxy(s), func() string { return key }, &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients})
	s.Setenv("TEMPORAL_ADDRESS", front.Listener.Addr().String())
	s.Setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", s.File("ca.crt", string(authority)))

	s.Setenv("TEMPORAL_API_KEY", key)
	require.Contains(t, s.Start("worker").RequireExit(2).Stderr(), "can't be reached", "with no certificate")
	s.Setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", s.File("tls.crt", string(borrowed.CertData)))
	s.Setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", s.File("tls.key", string(borrowed.KeyData)))
	s.Setenv("TEMPORAL_API_KEY", "expired-"+key)
	refused := s.Start("worker").RequireExit(2).Stderr()
	require.Contains(t, refused, "401")
	require.NotContains(t, refused, key)

	s.Setenv("TEMPORAL_API_KEY", key)
	worker := monitoredWorker(t, s, "--log-level", "debug")
	run := s.Run("run", plan(s, "app:2", ""))
	ref.Require(t, rolledSafely(s)...)
	require.NotContains(t, worker.Output()+run.Output()+worker.await("/metrics", "200 "), key)
}

func TestATokenExpiresAndIsRotatedInTheMiddleOfARollout(t *testing.T) {
	t.Parallel()
	const planted, revoked = "planted-token-", "none is valid"
	for name, userWith := range map[string]func(s *harness.Stagger, token string) *api.AuthInfo{
		"in the kubeconfig": func(_ *harness.Stagger, token string) *api.AuthInfo { return &api.AuthInfo{Token: token} },
		"by an exec plugin": func(s *harness.Stagger, token string) *api.AuthInfo {
			const version = "client.authentication.k8s.io/v1"
			file := s.File("credential.json", fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, version, token))
			return &api.AuthInfo{Exec: &api.ExecConfig{
				APIVersion: version, Command: "cat", Args: []string{file}, InteractiveMode: api.NeverExecInteractiveMode,
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := suite.Service(t)
			ref := deploy(s, 3)
			holdStarts(s)
			var valid atomic.Pointer[string]
			var refused atomic.Int32
			front, authority := behindToken(t, clusterProxy(t, s), func() string {
				token := *valid.Load()
				if token == revoked {
					refused.Add(1)
				}
				return token
			}, nil)
			kubeconfig := filepath.Join(s.Dir, "kubeconfig")
			rotate := func(token string) {
				require.NoError(t, clientcmd.WriteToFile(api.Config{
					Clusters:  map[string]*api.Cluster{"c": {Server: front.URL, CertificateAuthorityData: authority}},
					AuthInfos: map[string]*api.AuthInfo{"u": userWith(s, token)},
					Contexts:  map[string]*api.Context{"prod": {Cluster: "c", AuthInfo: "u"}},
				}, kubeconfig+".new"))
				require.NoError(t, os.Rename(kubeconfig+".new", kubeconfig))
				valid.Store(&token)
			}
			rotate(planted + "1")
			s.Setenv("KUBECONFIG", kubeconfig)
			worker := s.Worker("--log-level", "debug")
			s.Run("run", "--detach", plan(s, "app:2", ""))
			awaitHeld(t, s, 1)

			valid.Store(new(revoked))
			s.Cluster.ReleaseAll(s.Namespace)
			s.WaitStatus(s.Name, func(rollout.Status) bool { return refused.Load() >= 3 })
			rotate(planted + "2")

			s.WaitState(s.Name, rollout.Completed)
			ref.Require(t, rolledSafely(s)...)
			require.Equal(t, -1, strings.Index(storedHistories(t, s)+worker.Output(), planted))
		})
	}
}

// clusterProxy reaches the API server as Stagger's user.
func clusterProxy(t *testing.T, s *harness.Stagger) http.Handler {
	config, err := clientcmd.BuildConfigFromFlags("", s.Cluster.Kubeconfig)
	require.NoError(t, err)
	transport, err := rest.TransportFor(config)
	require.NoError(t, err)
	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	return proxyTo(target, transport)
}

func TestAClusterWithItsOwnTaskQueueIsRolledByTheOnlyWorkerWithItsCredentials(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := deploy(s, 2)
	holdStarts(s)
	queue := s.Name + "-far"
	s.Settings("clusters: [{name: far, context: sandbox, taskQueue: " + queue + "}]")
	s.Setenv("KUBECONFIG", filepath.Join(s.Dir, "absent"))
	s.Worker()
	inside := []string{"--task-queue", queue, "--kubeconfig", s.Cluster.Kubeconfig}
	far := monitoredWorker(t, s, inside...)
	s.Run("run", "--detach", plan(s, "app:2", ""))
	awaitHeld(t, s, 1)

	far.Kill()
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		return mentions(status, `no worker is on the task queue \"`+queue+`\" of cluster far`)
	})
	monitoredWorker(t, s, inside...)
	s.Cluster.ReleaseAll(s.Namespace)

	s.WaitState(s.Name, rollout.Completed)
	ref.Require(t, rolledSafely(s)...)
}
