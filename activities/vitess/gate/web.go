package gate

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
)

const (
	timeout   = 10 * time.Second
	maxAnswer = 64 << 20
)

// Client reads one gate's web port.
type Client struct{ web *http.Client }

// New returns a client that keeps its connection for as long as it is in use.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{web: &http.Client{Timeout: timeout, Transport: &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		IdleConnTimeout: 30 * time.Second,
	}}}
}

// Config reads the command line that the gate really runs with, after any shell or variable has had its say.
func (c *Client) Config(ctx context.Context) (Config, error) {
	var vars struct {
		Cmdline []string `json:"cmdline"`
	}
	err := c.get(ctx, "/debug/vars", &vars)
	return Parse(vars.Cmdline), err
}

// tabletHealth is what Stagger reads of one tablet in a gate's health check. Stats is null until the tablet has been heard from,
// and LastError is null unless its stream has broken.
type tabletHealth struct {
	Tablet struct {
		Hostname string
		Alias    struct {
			Cell string
			UID  uint32
		}
	}
	Target struct {
		Shard string
		Type  int32 `json:"tablet_type"`
	}
	Serving              bool
	PrimaryTermStartTime int64
	Stats                *struct{}
	LastError            *json.RawMessage
}

// Sights reads the gate's view of a keyspace's tablets, by alias.
func (c *Client) Sights(ctx context.Context, keyspace string) (map[string]shard.Sight, error) {
	var groups []struct{ TabletsStats []tabletHealth }
	if err := c.get(ctx, "/api/health-check/keyspace/"+url.PathEscape(keyspace), &groups); err != nil {
		return nil, err
	}
	tablets := 0
	for _, group := range groups {
		tablets += len(group.TabletsStats)
	}
	sights := make(map[string]shard.Sight, tablets)
	for _, group := range groups {
		for _, health := range group.TabletsStats {
			sights[vtctld.Alias(health.Tablet.Alias.Cell, health.Tablet.Alias.UID)] = shard.Sight{
				Shard: health.Target.Shard, Hostname: health.Tablet.Hostname, Type: vtctld.TypeOf(health.Target.Type),
				Serving: health.Serving, Connected: health.Stats != nil && health.LastError == nil,
				Term: time.Unix(health.PrimaryTermStartTime, 0),
			}
		}
	}
	return sights, nil
}

func (c *Client) get(ctx context.Context, path string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://vtgate"+path, nil)
	if err != nil {
		return err
	}
	response, err := c.web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", path, response.Status)
	}
	// Reading to the end lets the connection, which may be a port-forward, be used again.
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err == nil {
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		return fmt.Errorf("GET %s: %w", path, err)
	}
	return nil
}
