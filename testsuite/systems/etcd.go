package systems

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"k8s.io/client-go/util/keyutil"

	"stagger.dev/stagger/testsuite/programs"
)

// Etcd is three members that ask for a client certificate, and have authentication on.
func Etcd() System { return &etcd{} }

type etcd struct {
	d                *Deployment
	program          string
	certificate, key []byte
	// all is the writer's client, and each has one for every member. They are root by their certificate.
	all  *clientv3.Client
	each []*clientv3.Client
}

const etcdPort, etcdPeerPort = 2379, 2380

func (e *etcd) setUp(ctx context.Context, d *Deployment) (arranged layout, err error) {
	e.d = d
	if e.program, err = programs.DefaultKubernetes().Path(ctx, "etcd"); err != nil {
		return arranged, err
	}
	if err := e.issueCertificate(); err != nil {
		return arranged, err
	}
	var endpoints []string
	for _, m := range d.Members[:len(threeCopies)] {
		endpoints = append(endpoints, "https://"+m.address(etcdPort))
		own, err := e.connect(endpoints[m.Ordinal])
		if err != nil {
			return arranged, err
		}
		e.each = append(e.each, own)
	}
	e.all, err = e.connect(endpoints...)
	return layout{annotation: "{kind: etcd, credentials: {secret: db}, tls: {secret: db}}", shards: threeCopies}, err
}

// issueCertificate makes the one certificate that is the authority, the servers' and the clients'.
func (e *etcd) issueCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "root"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 1),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		DNSNames: []string{fmt.Sprintf("*.%s.%s.svc.cluster.local", Set, e.d.namespace)},
	}
	for _, m := range e.d.Members {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(m.IP))
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	e.certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	e.key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return errors.Join(err, os.WriteFile(e.file("tls.crt"), e.certificate, 0o600), os.WriteFile(e.file("tls.key"), e.key, 0o600))
}

func (e *etcd) file(name string) string { return filepath.Join(e.d.dir, name) }

func (e *etcd) connect(endpoints ...string) (*clientv3.Client, error) {
	own, err := tls.X509KeyPair(e.certificate, e.key)
	if err != nil {
		return nil, err
	}
	secure := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{own}}
	secure.RootCAs.AppendCertsFromPEM(e.certificate)
	soon := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: writePace, MaxDelay: writePace}, MinConnectTimeout: 3 * patience}
	c, err := clientv3.New(clientv3.Config{Endpoints: endpoints, TLS: secure, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithConnectParams(soon)}})
	if err == nil {
		e.d.tb.Cleanup(func() { _ = c.Close() })
	}
	return c, err
}

func (e *etcd) commands(_ context.Context, m *Member, podIP string) ([]*exec.Cmd, error) {
	var peers []string
	for _, peer := range e.d.Members {
		peers = append(peers, peer.Name+"=http://"+peer.address(etcdPeerPort))
	}
	return []*exec.Cmd{exec.Command(e.program, "--name", m.Name, "--data-dir", m.Dir, "--logger=zap", "--log-level=warn",
		// Pre-vote is the default from 3.5 on. The cheapest hash spares the CPU.
		"--pre-vote", "--bcrypt-cost=4",
		"--initial-cluster", strings.Join(peers, ","),
		"--listen-peer-urls", "http://"+m.address(etcdPeerPort), "--initial-advertise-peer-urls", "http://"+m.address(etcdPeerPort),
		"--listen-client-urls", fmt.Sprintf("https://%s,https://%s:%d", m.address(etcdPort), podIP, etcdPort),
		"--advertise-client-urls", "https://"+m.address(etcdPort),
		"--client-cert-auth", "--trusted-ca-file", e.file("tls.crt"), "--cert-file", e.file("tls.crt"), "--key-file", e.file("tls.key"),
	)}, nil
}

func (e *etcd) status(ctx context.Context, m *Member) (*etcdserverpb.StatusResponse, error) {
	return etcdserverpb.NewMaintenanceClient(e.each[m.Ordinal].ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
}

func (e *etcd) probe(ctx context.Context, m *Member, _ string) error {
	_, err := e.status(ctx, m)
	return err
}

func (e *etcd) form(ctx context.Context) (map[string]string, error) {
	if _, err := e.all.UserAdd(ctx, "root", Password); err != nil && !errors.Is(err, rpctypes.ErrUserAlreadyExist) {
		return nil, err
	}
	if _, err := e.all.UserGrantRole(ctx, "root", "root"); err != nil {
		return nil, err
	}
	secret := secretOf()
	secret["ca.crt"], secret["tls.crt"], secret["tls.key"] = string(e.certificate), string(e.certificate), string(e.key)
	_, err := e.all.AuthEnable(ctx)
	return secret, err
}

const etcdPrefix = "row/"

func (e *etcd) write(ctx context.Context, row int) error {
	_, err := e.all.Put(ctx, etcdPrefix+strconv.Itoa(row), "")
	return err
}

func (e *etcd) holds(ctx context.Context, m *Member, row int) bool {
	found, err := e.each[m.Ordinal].Get(ctx, etcdPrefix+strconv.Itoa(row), clientv3.WithSerializable())
	return err == nil && found.Count == 1
}

func (e *etcd) rows(ctx context.Context) (map[int]bool, error) {
	found, err := e.all.Get(ctx, etcdPrefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	var numbers []string
	for _, pair := range found.Kvs {
		numbers = append(numbers, strings.TrimPrefix(string(pair.Key), etcdPrefix))
	}
	return rowSet(numbers), nil
}

func rowSet(numbers []string) map[int]bool {
	rows := map[int]bool{}
	for _, number := range numbers {
		if row, err := strconv.Atoi(number); err == nil {
			rows[row] = true
		}
	}
	return rows
}

func (e *etcd) leads(ctx context.Context, m *Member) bool {
	status, err := e.status(ctx, m)
	return err == nil && status.Leader == status.Header.MemberId
}

func (e *etcd) hobble(_ context.Context, m *Member) (func(), error) { return m.freeze(), nil }
