package fake

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"vitess.io/vitess/go/vt/proto/topodata"
	"vitess.io/vitess/go/vt/proto/vtctldata"
	"vitess.io/vitess/go/vt/proto/vtctlservice"

	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

// Bare is a tag for an image of vtctld that has no vtctldclient.
const Bare = "v24.0.0-bare"

// vtctldclient plays the reparents of that program in vtctld's container. They end with the container, and not with their caller.
func vtctldclient(container context.Context, c *sandbox.Container) sandbox.Exec {
	return func(_ context.Context, command []string, stdout io.Writer) int {
		program := slices.Index(command, "vtctldclient")
		if program < 0 || strings.HasSuffix(vitess.Server(c.Pod).Image, Bare) {
			fmt.Fprintln(stdout, "sh: vtctldclient: not found")
			return 127
		}
		if err := reparentBy(container, command[program+1:], c.Address(vitess.GRPCPort), stdout); err != nil {
			_ = json.NewEncoder(stdout).Encode(map[string]string{"level": "ERROR", "msg": err.Error()})
			return 1
		}
		return 0
	}
}

func reparentBy(ctx context.Context, arguments []string, server string, stdout io.Writer) error {
	flags := pflag.NewFlagSet("vtctldclient", pflag.ContinueOnError)
	help, timeout := flags.Bool("help", false, ""), flags.Duration("action-timeout", 0, "")
	expected, primary := flags.String("expected-primary", "", ""), flags.String("new-primary", "", "")
	for _, unused := range []string{"server", "wait-replicas-timeout", "ignore-replicas", "allow-cross-cell-promotion", "wait-for-all-tablets"} {
		flags.String(unused, "", "")
		flags.Lookup(unused).NoOptDefVal = "true"
	}
	if err := flags.Parse(arguments); err != nil || *help {
		fmt.Fprint(stdout, flags.FlagUsages())
		return err
	}
	conn, err := grpc.NewClient(server, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	api := vtctlservice.NewVtctldClient(conn)
	keyspace, shard, _ := strings.Cut(flags.Arg(1), "/")
	if flags.Arg(0) == "EmergencyReparentShard" {
		_, err = api.EmergencyReparentShard(ctx, &vtctldata.EmergencyReparentShardRequest{
			Keyspace: keyspace, Shard: shard, ExpectedPrimary: parseAlias(*expected), NewPrimary: parseAlias(*primary),
		})
		return err
	}
	_, err = api.PlannedReparentShard(ctx, &vtctldata.PlannedReparentShardRequest{
		Keyspace: keyspace, Shard: shard, ExpectedPrimary: parseAlias(*expected), NewPrimary: parseAlias(*primary),
	})
	return err
}

func parseAlias(text string) *topodata.TabletAlias {
	cell, uid := vitess.ParseAlias(text)
	return &topodata.TabletAlias{Cell: cell, Uid: uid}
}
