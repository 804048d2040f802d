package replicated

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/config/system"
	"stagger.dev/stagger/rollout"
)

// This file gives a driver its way to the pods. Each pod gets the Secrets that its own set names, so a set that joins a
// system by its name learns nobody else's.

// secretMaxAge is how soon a changed Secret is used.
const secretMaxAge = 5 * time.Second

type secretKey struct{ cluster, namespace, name string }

type secretData map[string][]byte

// secret is a Secret that a set names.
type secret struct {
	set  *declaredSet
	name string
	data secretData
}

// access is what a set's Secrets hold.
type access struct {
	username, password string
	tls                *tls.Config
}

// podsOf returns all places of a system as a driver takes them.
func (g *Guard) podsOf(ctx context.Context, s *replicated) (pods driver.Pods, err error) {
	bySet := map[*declaredSet]access{}
	for _, set := range s.sets {
		if bySet[set], err = g.accessTo(ctx, s.cluster, set); err != nil {
			return nil, err
		}
	}
	for _, p := range s.places {
		own := bySet[p.set]
		pod := driver.Pod{
			Name: p.name, Set: p.set.Name, Ordinal: p.ordinal, Running: p.running(), Ready: p.running() && kube.PodReady(p.pod),
			Declared: p.set.declared, Username: own.username, Password: own.password, Link: link{s.cluster, p.pod},
		}
		if p.pod != nil {
			pod.IP = p.pod.Status.PodIP
		}
		if own.tls != nil {
			pod.TLS = own.tls.Clone()
			pod.TLS.ServerName = serverName(p)
		}
		pods = append(pods, pod)
	}
	return pods, nil
}

// serverName is the name that a pod's certificate must have. The default is the one that its set's Service gives it.
func serverName(p place) string {
	usual := fmt.Sprintf("%s.%s.%s.svc.cluster.local", system.PodPlaceholder, p.set.Spec.ServiceName, p.set.Namespace)
	return strings.ReplaceAll(cmp.Or(p.set.declared.TLS.ServerName, usual), system.PodPlaceholder, p.name)
}

func (g *Guard) accessTo(ctx context.Context, cluster *kube.Cluster, set *declaredSet) (found access, err error) {
	if declared := set.declared.Credentials; declared != nil {
		credentials, err := g.readSecret(ctx, cluster, set, declared.Secret)
		if err != nil {
			return found, err
		}
		if found.username, found.password, err = credentials.login(*declared); err != nil {
			return found, err
		}
	}
	if declared := set.declared.TLS; declared != nil {
		certificates, err := g.readSecret(ctx, cluster, set, declared.Secret)
		if err != nil {
			return found, err
		}
		found.tls, err = certificates.tlsConfig(*declared)
		return found, err
	}
	return found, nil
}

func (g *Guard) readSecret(ctx context.Context, cluster *kube.Cluster, set *declaredSet, name string) (secret, error) {
	data, err := g.secrets.Get(secretKey{cluster.Identity(), set.Namespace, name}, secretMaxAge, func() (secretData, error) {
		live, err := cluster.Typed.CoreV1().Secrets(set.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return live.Data, nil
	})
	found := secret{set: set, name: name, data: data}
	if apierrors.IsNotFound(err) {
		return found, found.refuse("does not exist")
	}
	return found, err
}

func (s secret) refuse(format string, args ...any) error {
	return rollout.Fail(s.set.target(), "the Secret %s in namespace %s, which its annotation names, %s", s.name, s.set.Namespace, fmt.Sprintf(format, args...))
}

// require returns the value of a key. field is where the annotation may name another.
func (s secret) require(key, field string) ([]byte, error) {
	if len(s.data[key]) == 0 {
		return nil, s.refuse("has nothing under the key %s; set %s to one of: %s", key, field, strings.Join(slices.Sorted(maps.Keys(s.data)), ", "))
	}
	return s.data[key], nil
}

func (s secret) login(declared system.Credentials) (username, password string, err error) {
	stored, err := s.require(cmp.Or(declared.PasswordKey, corev1.BasicAuthPasswordKey), "credentials.passwordKey")
	user := s.data[corev1.BasicAuthUsernameKey]
	if declared.UsernameKey != "" && err == nil {
		user, err = s.require(declared.UsernameKey, "credentials.usernameKey")
	}
	// A value that was made from a file, or by echo, ends with a line break that the server's own scripts drop.
	line := func(value []byte) string { return strings.TrimRight(string(value), "\r\n") }
	return cmp.Or(declared.Username, line(user)), line(stored), err
}

func (s secret) tlsConfig(declared system.TLS) (*tls.Config, error) {
	caKey := cmp.Or(declared.CAKey, "ca.crt")
	authority, err := s.require(caKey, "tls.caKey")
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM(authority) {
		return nil, s.refuse("has no certificate in PEM under the key %s", caKey)
	}
	certKey, keyKey := cmp.Or(declared.CertKey, corev1.TLSCertKey), cmp.Or(declared.KeyKey, corev1.TLSPrivateKeyKey)
	if named := declared.CertKey != "" || declared.KeyKey != ""; !named && len(s.data[keyKey]) == 0 {
		return config, nil
	}
	own, err := tls.X509KeyPair(s.data[certKey], s.data[keyKey])
	if err != nil {
		return nil, s.refuse("has no client certificate under the keys %s and %s: %v", certKey, keyKey, err)
	}
	config.Certificates = []tls.Certificate{own}
	return config, nil
}

// link implements driver.Link. Its pod is nil only for a driver.Pod that is not running, which is never called.
type link struct {
	cluster *kube.Cluster
	pod     *corev1.Pod
}

func (l link) Dial(ctx context.Context, port int) (net.Conn, error) {
	return l.cluster.DialPod(ctx, l.pod, port)
}

func (l link) Exec(ctx context.Context, container string, command []string) (int, error) {
	code, _, err := l.cluster.ExecInPod(ctx, l.pod, container, command)
	return code, err
}
