package mongodb

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"stagger.dev/stagger/activities/replicated/driver"
)

// client talks to one member, and never to another.
type client struct {
	*mongo.Client
	pod driver.Pod
}

// dialer leads to the pod, whatever the address.
type dialer struct{ pod driver.Pod }

func (d dialer) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	return d.pod.Dial(ctx, d.pod.Declared.Port)
}

// signIn says whether a client uses the credentials. An arbiter has no users, and hello needs none.
type signIn bool

const (
	anonymous signIn = false
	asAdmin   signIn = true
)

// with runs a function with a client of a pod.
func with(ctx context.Context, pod driver.Pod, as signIn, run func(client) error) error {
	settings := options.Client().SetHosts([]string{net.JoinHostPort(pod.Name, strconv.Itoa(pod.Declared.Port))}).SetDirect(true).
		SetDialer(dialer{pod}).SetServerMonitoringMode(options.ServerMonitoringModePoll).SetServerSelectionTimeout(driver.AnswerTimeout).
		SetRetryReads(false).SetRetryWrites(false)
	if as == asAdmin && pod.Password != "" {
		settings.SetAuth(options.Credential{Username: cmp.Or(pod.Username, "root"), Password: pod.Password})
	}
	connected, err := mongo.Connect(settings)
	if err != nil {
		return err
	}
	defer connected.Disconnect(ctx) //nolint:errcheck // It closes the connections either way.
	return run(client{Client: connected, pod: pod})
}

// ask runs a command of the database admin.
func ask[T any](ctx context.Context, c client, command ...bson.E) (answer T, err error) {
	const unauthorized, authenticationFailed = 13, 18
	err = c.Database("admin").RunCommand(ctx, bson.D(command)).Decode(&answer)
	if refusal, ok := errors.AsType[mongo.ServerError](err); ok && (refusal.HasErrorCode(unauthorized) || refusal.HasErrorCode(authenticationFailed)) {
		return answer, driver.Denied(c.pod, err.Error())
	}
	return answer, err
}

// greeting is the answer to hello.
type greeting struct {
	Set       string   `bson:"setName"`
	Me        string   `bson:"me"`
	Hosts     []string `bson:"hosts"`
	Primary   bool     `bson:"isWritablePrimary"`
	Secondary bool     `bson:"secondary"`
	Arbiter   bool     `bson:"arbiterOnly"`
	// Role is isdbgrid for mongos.
	Role      string `bson:"msg"`
	LastWrite struct {
		OpTime opTime `bson:"opTime"`
	} `bson:"lastWrite"`
}

type opTime struct {
	At bson.Timestamp `bson:"ts"`
}

func (g greeting) applied() bson.Timestamp { return g.LastWrite.OpTime.At }

func (c client) hello(ctx context.Context) (greeting, error) {
	return ask[greeting](ctx, c, bson.E{Key: "hello", Value: 1})
}

// setStatus is the answer to replSetGetStatus.
type setStatus struct {
	Members []memberStatus `bson:"members"`
}

type memberStatus struct {
	Host    string `bson:"name"`
	State   string `bson:"stateStr"`
	Applied opTime `bson:"optime"`
}

// setConfig is the answer to replSetGetConfig.
type setConfig struct {
	Members  []memberConfig `bson:"members"`
	Settings struct {
		HeartbeatMillis int64 `bson:"heartbeatIntervalMillis"`
	} `bson:"settings"`
}

type memberConfig struct {
	Host     string  `bson:"host"`
	Votes    int     `bson:"votes"`
	Priority float64 `bson:"priority"`
	Arbiter  bool    `bson:"arbiterOnly"`
	Delay    int64   `bson:"secondaryDelaySecs"`
	// OldDelay is its name before MongoDB 5.
	OldDelay int64 `bson:"slaveDelay"`
}

func (m memberConfig) delayed() bool { return m.Delay+m.OldDelay > 0 }

func (m memberConfig) votesWithData() bool { return m.Votes > 0 && !m.Arbiter }

func (c client) config(ctx context.Context) (setConfig, error) {
	answer, err := ask[struct {
		Config setConfig `bson:"config"`
	}](ctx, c, bson.E{Key: "replSetGetConfig", Value: 1})
	return answer.Config, err
}

// versions returns the server's own, and the featureCompatibilityVersion. Either is "" if it can't be read.
func (c client) versions(ctx context.Context) (server, compatibility string) {
	type versioned struct {
		Version string `bson:"version"`
	}
	build, _ := ask[versioned](ctx, c, bson.E{Key: "buildInfo", Value: 1})
	parameters, _ := ask[struct {
		Compatibility versioned `bson:"featureCompatibilityVersion"`
	}](ctx, c, bson.E{Key: "getParameter", Value: 1}, bson.E{Key: "featureCompatibilityVersion", Value: 1})
	return build.Version, parameters.Compatibility.Version
}
