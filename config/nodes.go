package config

import (
	"regexp"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
)

// AWS adjusts the usual credential chain for one cluster.
type AWS struct {
	Region string `mapstructure:"region"`
	// RoleARN is assumed with the chain's credentials.
	RoleARN string `mapstructure:"roleARN"`
}

// NodeAction is what an inPlace pool does to a drained node. Exactly one of Command and Job is set.
type NodeAction struct {
	Name string `mapstructure:"name"`
	// Command runs on the worker, with no shell.
	Command []string `mapstructure:"command"`
	Job     *NodeJob `mapstructure:"job"`
	// DoneWhen replaces a new boot ID as the proof that the action has worked.
	DoneWhen *NodeProof `mapstructure:"doneWhen"`
}

// NodeJob is a privileged Job on the node, in the host's PID namespace and with the host's root at /host.
type NodeJob struct {
	Image   string   `mapstructure:"image"`
	Command []string `mapstructure:"command"`
	// Namespace defaults to the lock namespace.
	Namespace      string `mapstructure:"namespace"`
	ServiceAccount string `mapstructure:"serviceAccount"`
}

// NodeProof is what a node shows once it needs the action no more. All that is set must be true of it.
type NodeProof struct {
	KubeletVersion string `mapstructure:"kubeletVersion"`
	KernelVersion  string `mapstructure:"kernelVersion"`
	OSImage        string `mapstructure:"osImage"`
	// Selector matches the node's labels.
	Selector string `mapstructure:"selector"`
}

var roleARN = regexp.MustCompile(`^arn:[\w-]+:iam::\d{12}:role/.+$`)

func (a AWS) validate(at strict.Field) {
	if a.Region != "" && len(validation.IsDNS1123Label(a.Region)) > 0 {
		at.Key("region").Refuse("is not a region such as us-west-2")
	}
	if a.RoleARN != "" && !roleARN.MatchString(a.RoleARN) {
		at.Key("roleARN").Refuse("is not a role's ARN such as arn:aws:iam::111122223333:role/stagger")
	}
}

func (a NodeAction) validate(at strict.Field) {
	plan.CheckName(at.Key("name"), a.Name)
	switch {
	case a.Job != nil:
		at.AtMostOne(strict.If("command", a.Command != nil), strict.If("job", true))
		a.Job.validate(at.Key("job"))
	case len(a.Command) == 0 || a.Command[0] == "":
		at.Key("command").Refuse("needs a program and its arguments, such as [/usr/local/bin/reboot-node], unless there is a job")
	}
	if a.DoneWhen != nil {
		a.DoneWhen.validate(at.Key("doneWhen"))
	}
}

func (j NodeJob) validate(at strict.Field) {
	if j.Image == "" {
		at.Key("image").Refuse("is required")
	}
	if j.Namespace != "" && len(validation.IsDNS1123Label(j.Namespace)) > 0 {
		at.Key("namespace").Refuse("is not a namespace: use up to 63 lower-case letters, digits and '-'")
	}
}

func (p NodeProof) validate(at strict.Field) {
	selector, err := labels.Parse(p.Selector)
	if err != nil {
		at.Key("selector").Refuse("is not a label selector such as patched=2027-01")
	} else if selector.Empty() && p.KubeletVersion+p.KernelVersion+p.OSImage == "" {
		at.Refuse("needs kubeletVersion, kernelVersion, osImage or selector; leave it out to wait for a new boot ID")
	}
}
