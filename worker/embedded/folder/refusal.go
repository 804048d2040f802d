package folder

import (
	"errors"
	"strings"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// finalReason marks a refusal that Final has made.
const finalReason = "StaggerStateFolder"

// Refusal is how the server answers a call while the fault lasts. That is also how other processes learn of the fault, since
// no file could be written to tell them.
func (f *Fault) Refusal() error { return serviceerror.NewUnavailable(f.Error()) }

// Final turns a Refusal, as gRPC delivers it, into an error that the SDK returns at once and with its message. The SDK would
// retry the Refusal itself, and then report a timeout. Any other error stays as it is.
func Final(err error) error {
	answer := status.Convert(err)
	if answer.Code() != codes.Unavailable || !strings.HasPrefix(answer.Message(), opening) {
		return err
	}
	return serviceerror.ToStatus(serviceerror.NewPermissionDenied(answer.Message(), finalReason)).Err()
}

// Reported returns the fault for which a call of the SDK was refused, or nil if that is not why it failed.
func Reported(err error) error {
	if denied, ok := errors.AsType[*serviceerror.PermissionDenied](err); ok && denied.Reason == finalReason {
		return denied
	}
	return nil
}
