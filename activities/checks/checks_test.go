package checks_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/checks"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func checkerOf(endpoints ...config.Endpoint) *checks.Checker {
	return checks.New(config.Settings{Endpoints: endpoints}, nil)
}

func smokeTest() rollout.CheckRequest {
	cluster := rollout.Cluster{Name: "eu-1", Labels: map[string]string{"region": "eu"}}
	return rollout.CheckRequest{Rollout: "shop", Step: "canary", Tier: "web", Cluster: cluster, Check: plan.Check{Webhook: "smoke"}}
}

func TestAWebhookIsToldWhereTheRolloutStands(t *testing.T) {
	received := make(chan string, 1)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- fmt.Sprintln(r.Method, r.URL, r.Header.Get("Content-Type"), r.Header.Get("Authorization"), string(body))
		w.WriteHeader(http.StatusNoContent)
	})
	checker := checkerOf(config.Endpoint{Name: "smoke", Webhook: url + "/run?suite=a", TokenFile: file(t, "hunter2\n")})
	require.Nil(t, conclude(t, checker, smokeTest()))
	assert.Equal(t, `POST /run?suite=a application/json Bearer hunter2 {"rollout":"shop","step":"canary","tier":"web","cluster":"eu-1","labels":{"region":"eu"}}`+"\n", <-received)
}

func TestAWebhookFailsOnAnythingBut2xx(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusInternalServerError: "webhook smoke: it answered 500 Internal Server Error",
		http.StatusTemporaryRedirect:   "webhook smoke: it answered 307 Temporary Redirect, and redirects are not followed",
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/login" {
				http.Redirect(w, r, "/login", status)
			}
		})
		assert.EqualError(t, conclude(t, checkerOf(config.Endpoint{Name: "smoke", Webhook: url}), smokeTest()), want)
	}
}

func TestAnEndpointIsTrustedOnlyWithItsAuthority(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ci" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	smoke := config.Endpoint{Name: "smoke", Webhook: server.URL, Username: "ci", PasswordFile: file(t, "hunter2")}
	require.ErrorContains(t, conclude(t, checkerOf(smoke), smokeTest()), "has a certificate that can't be verified")

	smoke.TLS = &config.TLS{CAFile: file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))}
	assert.Nil(t, conclude(t, checkerOf(smoke), smokeTest()))
}

func TestAnOddAnswerFailsWithoutRepeatingACredential(t *testing.T) {
	const good = `"data":{"resultType":"scalar","result":[1,"0"]}`
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{http.StatusUnauthorized, "denied: %s", "answered: client error: 401"},
		{http.StatusOK, "<html>%s</html>", "neither numbers nor"},
		{http.StatusBadRequest, `{"status":"error","errorType":"bad_data","error":"bad %s"}`, "refuses the query: bad Bearer [redacted]"},
		{http.StatusOK, `{"status":"success","warnings":["store down: %s"],` + good + `}`, "may be partial"},
		{http.StatusOK, `{"status":"success","data":{"resultType":"vector","result":[{"metric":{"a":"%s"},"value":[1,"2"]}]}}`, "and is 2"},
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(test.status)
			fmt.Fprintf(w, test.body, r.Header.Get("Authorization")+" "+r.Host+r.URL.String())
		})
		checker := checkerOf(config.Endpoint{Name: "metrics", Prometheus: url + "/hunter3?key=hunter4", TokenFile: file(t, "hunter2")})
		failure := conclude(t, checker, atMostOne("vector(0)"))
		require.ErrorContains(t, failure, test.want)
		assert.NotRegexp(t, `hunter|127\.0`, failure.Error())
	}
}

func TestVerifyFindsWhatWouldFailLater(t *testing.T) {
	checker := checkerOf(
		config.Endpoint{Name: "metrics", Prometheus: "http://127.0.0.1"},
		config.Endpoint{Name: "smoke", Webhook: "http://127.0.0.1", TokenFile: filepath.Join(t.TempDir(), "absent")},
	)
	cluster := rollout.Cluster{Name: "eu-1"}
	require.NoError(t, checker.Verify(plan.Check{Prometheus: "metrics", Query: `up{c="${cluster}"}`}, cluster))
	for want, check := range map[string]plan.Check{
		`did you mean "metrics"?`:        {Prometheus: "metric"},
		"not a prometheus endpoint":      {Prometheus: "smoke"},
		"not a webhook endpoint":         {Webhook: "metrics"},
		"endpoint smoke: read tokenFile": {Webhook: "smoke"},
		`eu-1 has no label "region"`:     {Prometheus: "metrics", Query: `up{r="${labels.region}"}`},
	} {
		assert.ErrorContains(t, checker.Verify(check, cluster), want)
	}
}

func TestThePreflightWarnsOfARangeThatWouldBeWaitedOutForHours(t *testing.T) {
	checker := checks.New(config.Settings{Endpoints: []config.Endpoint{{Name: "metrics", Prometheus: "http://127.0.0.1:1"}}}, nil)
	advise := func(query string) string {
		return checker.Advise(plan.Check{Prometheus: "metrics", Query: query}, rollout.Cluster{})
	}
	assert.Contains(t, advise("increase(errors[30d])"), "add `@ end()`")
	assert.Empty(t, advise("increase(errors[30d] @ end())"))
	assert.Empty(t, advise("rate(errors[5m])"))
}

func atMostOne(query string) rollout.CheckRequest {
	return rollout.CheckRequest{
		Cluster: rollout.Cluster{Name: "eu.1"},
		Check:   plan.Check{Prometheus: "metrics", Query: query, Max: new(1.0), Interval: plan.Duration(100 * time.Millisecond)},
		Since:   time.Now(),
	}
}

func slice(t *testing.T, checker *checks.Checker, request *rollout.CheckRequest) rollout.Checked {
	t.Helper()
	checked, err := checker.Check(t.Context(), *request)
	require.NoError(t, err)
	request.State = checked.State
	return checked
}

// conclude returns nil once the check has passed.
func conclude(t *testing.T, checker *checks.Checker, request rollout.CheckRequest) *rollout.Failure {
	t.Helper()
	for {
		if checked := slice(t, checker, &request); checked.Passed || checked.Failure != nil {
			return checked.Failure
		}
	}
}
