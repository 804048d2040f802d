package kube

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
)

// A record's account is an annotation, so that it takes none of the entries' room and is not counted as one.
const (
	accountAnnotation = "stagger.dev/account"
	// maxAccount leaves room for the other annotations within the 256 KiB that an object may have.
	maxAccount = 160 << 10
)

// author is the tier on whose behalf entries are added.
type author struct {
	request rollout.Request
	outline rollout.Outline
}

type authorKey struct{}

// WithAuthor returns a context under which each new entry of a record notes a tier in the account. Both are one write, so no
// entry is ever without the tier that can undo it.
func WithAuthor(ctx context.Context, request rollout.Request, outline rollout.Outline) context.Context {
	return context.WithValue(ctx, authorKey{}, author{request, outline})
}

// noteAuthor adds the context's author, if it has one, to the account of a ConfigMap.
func (r Record) noteAuthor(ctx context.Context, next *corev1.ConfigMap) error {
	by, known := ctx.Value(authorKey{}).(author)
	if !known {
		return nil
	}
	account := accountIn(next)
	if account == nil && len(next.BinaryData) > 1 {
		// The earlier entries have lost their account. One that told only of the later ones would be taken for the whole.
		return nil
	}
	if account == nil {
		account = &rollout.Account{}
	}
	by.outline = withKeyDigest(by.outline)
	if !by.request.Goal.Undo && supersedes(by.outline, account) {
		r.useKeyUp(next, account.Outline)
	}
	account.Note(by.request, by.outline)
	return r.storeAccount(next, account)
}

// withKeyDigest returns an outline as a record keeps it.
func withKeyDigest(outline rollout.Outline) rollout.Outline {
	if outline.Key != "" {
		outline.Key = keyDigest(outline.Key)
	}
	return outline
}

// supersedes reports whether a plan takes the place of one that has a key and has not ended. The same plan with no key only
// finishes that one.
func supersedes(next rollout.Outline, account *rollout.Account) bool {
	earlier := account.Outline
	if account.Ended != "" || earlier.Key == "" || next.Key == earlier.Key {
		return false
	}
	return next.Key != "" || next.Digest != earlier.Digest
}

// useKeyUp notes a superseded plan as aborted, so that a retry of its job doesn't roll it out over its successor.
func (r Record) useKeyUp(next *corev1.ConfigMap, superseded rollout.Outline) {
	ending := rollout.Ending{State: rollout.Aborted, PlanDigest: superseded.Digest, At: time.Now(), Key: superseded.Key}
	storeList(next, keysAnnotation, append(listIn[usedKey](next, keysAnnotation), usedKey{ending, r.owner.ID}), maxKeys)
}

func (r Record) storeAccount(next *corev1.ConfigMap, account *rollout.Account) error {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(zipper).Encode(account), zipper.Close()); err != nil {
		return r.fail("can't describe its rollout: %v", err)
	}
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(text) > maxAccount {
		return r.fail("has no room to describe all the tiers: split the plan into several, or abort and run it anew")
	}
	next.Annotations[accountAnnotation] = text
	return nil
}

// accountIn returns the account of a ConfigMap. That is nil if there is no ConfigMap, or no account that can be read.
func accountIn(stored *corev1.ConfigMap) *rollout.Account {
	if stored == nil {
		return nil
	}
	packed, err := base64.StdEncoding.DecodeString(stored.Annotations[accountAnnotation])
	if err != nil {
		return nil
	}
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	var account rollout.Account
	err = json.NewDecoder(io.LimitReader(unzipper, maxEntryBytes)).Decode(&account)
	if err != nil || account.Owner.ID != stored.Annotations[idAnnotation] {
		return nil
	}
	return &account
}
