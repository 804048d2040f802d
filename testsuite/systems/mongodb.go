package systems

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"stagger.dev/stagger/testsuite/programs"
)

// MongoDB is a replica set of three members with equal priorities.
func MongoDB() System { return &mongoDB{} }

// MongoDBWithFavourite gives the first primary a higher priority, as Bitnami's chart does.
func MongoDBWithFavourite() System { return &mongoDB{extraPriority: 4} }

type mongoDB struct {
	extraPriority int
	d             *Deployment
	program       string
	// all is the writer's client. each has one for every member, and guests one without credentials.
	all          *mongo.Client
	each, guests []*mongo.Client
}

const mongoPort = 27017

func (g *mongoDB) setUp(ctx context.Context, d *Deployment) (arranged layout, err error) {
	g.d = d
	if g.program, err = programs.MongoDB().Path(ctx, "mongod"); err != nil {
		return arranged, err
	}
	var failures []error
	connect := func(settings *options.ClientOptions) *mongo.Client {
		c, err := mongo.Connect(settings)
		if failures = append(failures, err); err == nil {
			d.tb.Cleanup(func() { _ = c.Disconnect(ctx) })
		}
		return c
	}
	root := options.Credential{Username: "root", Password: Password}
	var hosts []string
	for _, m := range d.Members[:len(threeCopies)] {
		hosts = append(hosts, m.address(mongoPort))
		direct := func() *options.ClientOptions { return options.Client().SetHosts(hosts[m.Ordinal:]).SetDirect(true) }
		g.each, g.guests = append(g.each, connect(direct().SetAuth(root))), append(g.guests, connect(direct()))
	}
	g.all = connect(options.Client().SetHosts(hosts).SetReplicaSet(Set).SetAuth(root))
	failures = append(failures, os.WriteFile(filepath.Join(d.dir, "key"), []byte("thekeyofthemembers"), 0o600))
	return layout{annotation: "{kind: mongodb, credentials: {secret: db}}", shards: threeCopies}, errors.Join(failures...)
}

func (g *mongoDB) commands(_ context.Context, m *Member, podIP string) ([]*exec.Cmd, error) {
	return []*exec.Cmd{exec.Command(g.program, "--replSet", Set, "--dbpath", m.Dir, "--bind_ip", m.IP+","+podIP, "--nounixsocket", "--quiet",
		"--keyFile", filepath.Join(g.d.dir, "key"), "--wiredTigerCacheSizeGB", "0.25")}, nil
}

func admin(ctx context.Context, c *mongo.Client, command ...bson.E) *mongo.SingleResult {
	return c.Database("admin").RunCommand(ctx, bson.D(command))
}

func (g *mongoDB) probe(ctx context.Context, m *Member, _ string) error {
	return admin(ctx, g.guests[m.Ordinal], bson.E{Key: "ping", Value: 1}).Err()
}

// form relies on the exception that lets a connection from loopback set the first user up.
func (g *mongoDB) form(ctx context.Context) (map[string]string, error) {
	var members bson.A
	for _, m := range g.d.Members {
		if g.leads(ctx, m) {
			return secretOf(), admin(ctx, g.guests[m.Ordinal],
				bson.E{Key: "createUser", Value: "root"}, bson.E{Key: "pwd", Value: Password}, bson.E{Key: "roles", Value: bson.A{"root"}}).Err()
		}
		members = append(members, bson.M{"_id": m.Ordinal, "host": m.address(mongoPort)})
	}
	members[1].(bson.M)["priority"] = 1 + g.extraPriority
	err := admin(ctx, g.guests[1], bson.E{Key: "replSetInitiate", Value: bson.M{"_id": Set, "members": members}}).Err()
	return nil, errors.Join(errors.New("the set has no primary"), err)
}

func collection(c *mongo.Client) *mongo.Collection { return c.Database("test").Collection("rows") }

func (g *mongoDB) write(ctx context.Context, row int) error {
	_, err := collection(g.all).ReplaceOne(ctx, bson.M{"_id": row}, bson.M{}, options.Replace().SetUpsert(true))
	return err
}

func (g *mongoDB) holds(ctx context.Context, m *Member, row int) bool {
	return collection(g.each[m.Ordinal]).FindOne(ctx, bson.M{"_id": row}).Err() == nil
}

func (g *mongoDB) rows(ctx context.Context) (map[int]bool, error) {
	var ids []int
	err := collection(g.all).Distinct(ctx, "_id", bson.M{}).Decode(&ids)
	rows := map[int]bool{}
	for _, id := range ids {
		rows[id] = true
	}
	return rows, err
}

func (g *mongoDB) leads(ctx context.Context, m *Member) bool {
	var hello struct {
		Primary bool `bson:"isWritablePrimary"`
	}
	return admin(ctx, g.guests[m.Ordinal], bson.E{Key: "hello", Value: 1}).Decode(&hello) == nil && hello.Primary
}

// hobble locks a secondary as a backup does, so that it applies nothing.
func (g *mongoDB) hobble(ctx context.Context, m *Member) (func(), error) {
	own := g.each[m.Ordinal]
	unlock := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*patience)
		defer cancel()
		admin(ctx, own, bson.E{Key: "fsyncUnlock", Value: 1})
	}
	return unlock, admin(ctx, own, bson.E{Key: "fsync", Value: 1}, bson.E{Key: "lock", Value: true}).Err()
}
