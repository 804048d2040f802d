package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"
	auditPolicy     = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, userGroups: ["system:masters"]}
  - {level: Metadata}
`
)

// A Request is one call to the API server.
type Request struct {
	Time                                   time.Time
	Verb, URI                              string
	Resource, Subresource, Namespace, Name string
	Code                                   int
	DryRun                                 bool
}

// IsWrite reports whether the request asked to change something, whether or not it succeeded.
func (r Request) IsWrite() bool {
	reviews := []string{"selfsubjectaccessreviews", "selfsubjectrulesreviews", "selfsubjectreviews"}
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) &&
		!r.DryRun && !slices.Contains(reviews, r.Resource) && r.Subresource != "portforward"
}

type auditEntry struct {
	AuditID, Verb, RequestURI string
	RequestReceivedTimestamp  time.Time
	User                      struct{ Username string }
	ObjectRef                 struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus            struct{ Code int }
}

// Requests returns what a user has asked of the API server so far. It needs Options.Audit. The admin is not audited.
func (c *Cluster) Requests(user string) ([]Request, error) {
	if !c.options.Audit {
		return nil, errors.New("the sandbox has no audit log: set Options.Audit")
	}
	log, err := os.ReadFile(c.path(auditLogFile))
	if err != nil {
		return nil, err
	}
	// The last line may be half written.
	log = log[:bytes.LastIndexByte(log, '\n')+1]
	var requests []Request
	// A watch is logged when it opens and again when it ends.
	seen := map[string]bool{}
	for line := range bytes.Lines(log) {
		var entry auditEntry
		if err := json.Unmarshal(line, &entry); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		if entry.User.Username == user && !seen[entry.AuditID] {
			seen[entry.AuditID] = true
			requests = append(requests, entry.request())
		}
	}
	return requests, nil
}

// Writes returns those of a user's Requests that asked to change something.
func (c *Cluster) Writes(user string) ([]Request, error) {
	requests, err := c.Requests(user)
	return slices.DeleteFunc(requests, func(r Request) bool { return !r.IsWrite() }), err
}

func (e auditEntry) request() Request {
	return Request{
		Time: e.RequestReceivedTimestamp, Verb: e.Verb, URI: e.RequestURI, Code: e.ResponseStatus.Code,
		Resource: e.ObjectRef.Resource, Subresource: e.ObjectRef.Subresource,
		Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name,
		DryRun: bytes.Contains([]byte(e.RequestURI), []byte("dryRun=")),
	}
}
