// Package notify sends a rollout's notices to a webhook or to Slack.
package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stagger.dev/stagger/activities/endpoint"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

const requestTimeout = 10 * time.Second

// Notifier sends notices to the endpoints in the settings.
type Notifier struct{ settings config.Settings }

// New returns a Notifier.
func New(settings config.Settings) *Notifier { return &Notifier{settings: settings} }

// Verify reports why an endpoint could not be notified, as far as that shows without sending anything.
func (n *Notifier) Verify(name string) error {
	_, _, err := n.open(name)
	return err
}

// Notify sends one notice. Running it twice sends the same notice twice, which changes nothing in the rollout.
func (n *Notifier) Notify(ctx context.Context, request rollout.NotifyRequest) error {
	client, slack, err := n.open(request.Endpoint)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if slack {
		err = client.Post(ctx, slackMessageOf(request.Notice))
	} else {
		err = client.Post(ctx, request.Notice)
	}
	if err != nil {
		return fmt.Errorf("endpoint %s %w", request.Endpoint, err)
	}
	return nil
}

func (n *Notifier) open(name string) (client *endpoint.Client, slack bool, err error) {
	found, err := n.settings.Endpoint(name, "")
	if err != nil {
		return nil, false, err
	}
	if found.Webhook == "" && found.Slack == nil {
		err = errors.New("notify needs a webhook or slack endpoint")
	} else {
		client, err = endpoint.Open(found)
	}
	if err != nil {
		return nil, false, fmt.Errorf("endpoint %s: %w", name, err)
	}
	return client, found.Slack != nil, nil
}

// slackMessage turns markup and link previews off, so that text from a plan or a cluster stays text.
type slackMessage struct {
	Text        string `json:"text"`
	Markup      bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

func slackMessageOf(notice rollout.Notice) slackMessage {
	headline := "Rollout " + notice.Rollout
	switch notice.Event {
	case rollout.OnStart:
		headline += " started"
	case rollout.OnApproval:
		headline += " awaits approval " + notice.Approval
	case rollout.OnHalt:
		headline += " halted"
	default:
		headline += " ended as " + string(notice.State)
	}
	if notice.Cluster != "" {
		headline += " in cluster " + notice.Cluster
	}
	// Slack takes <...> for a mention or a link even with markup off.
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	var lines []string
	for _, line := range slices.Concat([]string{headline, notice.Reason}, notice.Lines(), changeLines(notice), notice.Next) {
		if line != "" {
			lines = append(lines, escape.Replace(rollout.Clip(rollout.Plain(line), 2000)))
		}
	}
	return slackMessage{Text: strings.Join(lines, "\n")}
}

func changeLines(notice rollout.Notice) (lines []string) {
	for _, change := range notice.Changes {
		lines = append(lines, change.Subject()+": "+strings.Join(change.Lines(), "; "))
	}
	return lines
}
