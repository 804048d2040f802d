package etcd

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"stagger.dev/stagger/activities/replicated/driver"
)

// client talks to one member, and never to another.
type client struct {
	*clientv3.Client
	pod driver.Pod
}

func connect(ctx context.Context, pod driver.Pod) (client, error) {
	// gRPC would try again until the time is up, and then report only that. So the one connection is made here.
	conn, err := pod.Dial(ctx, pod.Declared.Port, "h2")
	if err != nil {
		return client{}, err
	}
	unused := make(chan net.Conn, 1)
	unused <- conn
	context.AfterFunc(ctx, func() { conn.Close() })
	dial := func(context.Context, string) (net.Conn, error) {
		select {
		case conn := <-unused:
			return conn, nil
		default:
			return nil, errors.New("the connection was closed")
		}
	}
	config := clientv3.Config{
		Context: ctx, Endpoints: []string{pod.Name}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)},
	}
	if pod.Password != "" {
		config.Username, config.Password = cmp.Or(pod.Username, "root"), pod.Password
	}
	c := client{pod: pod}
	c.Client, err = clientv3.New(config)
	return c, c.explain(err)
}

// maintenance uses the client's own connection. The client's methods would open a second one for each call.
func (c client) maintenance() etcdserverpb.MaintenanceClient {
	return etcdserverpb.NewMaintenanceClient(c.ActiveConnection())
}

// explain turns a refusal of the credentials into a failure.
func (c client) explain(err error) error {
	err = rpctypes.Error(err)
	refusals := []error{rpctypes.ErrAuthFailed, rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty}
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return driver.Denied(c.pod, err.Error())
	}
	return err
}
