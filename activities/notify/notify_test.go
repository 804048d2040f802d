package notify_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/notify"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// notifierOf has the endpoints hook and chat, both served by the handler.
func notifierOf(t *testing.T, handler http.HandlerFunc) *notify.Notifier {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	urlFile := filepath.Join(t.TempDir(), "slack")
	require.NoError(t, os.WriteFile(urlFile, []byte(server.URL+"/hunter2\n"), 0o600))
	return notify.New(config.Settings{Endpoints: []config.Endpoint{
		{Name: "hook", Webhook: server.URL + "/hunter2"},
		{Name: "chat", Slack: &config.Slack{URLFile: urlFile}},
		{Name: "lost", Slack: &config.Slack{URLFile: urlFile + "-absent"}},
		{Name: "metrics", Prometheus: server.URL},
	}})
}

func TestAWebhookGetsTheNoticeAndSlackGetsEscapedText(t *testing.T) {
	bodies := make(chan string, 1)
	notifier := notifierOf(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	})
	notice := rollout.Notice{
		Event: rollout.OnHalt, Rollout: "shop", ID: "shop", At: time.Unix(0, 0).UTC(), State: rollout.Halted,
		Reason: "<!channel> a&b\nforged", Cluster: "eu-1", Next: []string{"stagger resume shop"},
	}
	require.NoError(t, notifier.Notify(t.Context(), rollout.NotifyRequest{Endpoint: "hook", Notice: notice}))
	assert.JSONEq(t, `{"event":"Halted","rollout":"shop","id":"shop","at":"1970-01-01T00:00:00Z","state":"Halted",
		"reason":"<!channel> a&b\nforged","cluster":"eu-1","next":["stagger resume shop"]}`, <-bodies)

	require.NoError(t, notifier.Notify(t.Context(), rollout.NotifyRequest{Endpoint: "chat", Notice: notice}))
	assert.JSONEq(t, `{"text":"Rollout shop halted in cluster eu-1\n&lt;!channel&gt; a&amp;b forged\nstagger resume shop",
		"mrkdwn":false,"unfurl_links":false,"unfurl_media":false}`, <-bodies)
}

func TestARefusalIsReportedWithoutTheURLOrTheBody(t *testing.T) {
	notifier := notifierOf(t, func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), http.StatusForbidden) })
	require.EqualError(t, notifier.Notify(t.Context(), rollout.NotifyRequest{Endpoint: "chat"}), "endpoint chat answered 403 Forbidden")
}

func TestASilentEndpointIsGivenUpOn(t *testing.T) {
	notifier := notifierOf(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.EqualError(t, notifier.Notify(ctx, rollout.NotifyRequest{Endpoint: "hook"}), "endpoint hook did not answer in time")
}

func TestVerifyFindsWhatWouldFailLaterAndSendsNothing(t *testing.T) {
	notifier := notifierOf(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	require.NoError(t, notifier.Verify("chat"))
	require.ErrorContains(t, notifier.Verify("chats"), `did you mean "chat"?`)
	require.ErrorContains(t, notifier.Verify("metrics"), "needs a webhook or slack endpoint")
	require.EqualError(t, notifier.Verify("lost"), "endpoint lost: read slack.urlFile: no such file or directory")
}
