package encryption

import (
	"crypto/rand"
	"fmt"
	"regexp"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"
)

// An encrypted payload has these two entries in its metadata. Its data is a nonce, and then the whole plain payload, sealed.
const (
	encrypted   = "binary/encrypted"
	keyIDHeader = "encryption-key-id"
)

// Encode encrypts payloads with the first key. With Decode, it makes Keys a [converter.PayloadCodec].
func (k Keys) Encode(payloads []*common.Payload) ([]*common.Payload, error) {
	if k.writing == "" {
		return payloads, nil
	}
	return convertEach(payloads, k.encrypt)
}

// Decode decrypts the payloads that are encrypted, and passes the others on.
func (k Keys) Decode(payloads []*common.Payload) ([]*common.Payload, error) {
	return convertEach(payloads, k.decrypt)
}

func convertEach(payloads []*common.Payload, convert func(*common.Payload) (*common.Payload, error)) ([]*common.Payload, error) {
	converted := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		var err error
		if converted[i], err = convert(payload); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

var ownKeyID = regexp.MustCompile(`^[0-9a-f]{12}$`)

// isEncrypted reports whether this codec has made a payload. Another codec's is passed on, as any that can't be read: no key will
// ever open it, so a workflow that waited for one would stand still for good.
func isEncrypted(payload *common.Payload) bool {
	metadata := payload.GetMetadata()
	return string(metadata[converter.MetadataEncoding]) == encrypted && ownKeyID.Match(metadata[keyIDHeader])
}

func (k Keys) encrypt(payload *common.Payload) (*common.Payload, error) {
	// A workflow would get the inner layer of a payload that was encrypted twice.
	if isEncrypted(payload) {
		return payload, nil
	}
	plain, err := proto.Marshal(payload)
	if err != nil {
		return nil, fmt.Errorf("encrypt a payload: %w", err)
	}
	aead := k.ciphers[k.writing]
	nonce := make([]byte, aead.NonceSize())
	_, _ = rand.Read(nonce) // It never fails.
	return &common.Payload{
		Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encrypted), keyIDHeader: []byte(k.writing)},
		Data:     aead.Seal(nonce, nonce, plain, nil),
	}, nil
}

func (k Keys) decrypt(payload *common.Payload) (*common.Payload, error) {
	if !isEncrypted(payload) {
		return payload, nil
	}
	id := KeyID(payload.GetMetadata()[keyIDHeader])
	aead, known := k.ciphers[id]
	switch {
	case len(k.ciphers) == 0:
		return nil, fmt.Errorf("it is encrypted with key %.32q, and %s is not set", id, setting)
	case !known:
		return nil, fmt.Errorf("it is encrypted with key %.32q, which %s lacks: that has %s", id, setting, join(k.ids()))
	}
	data := payload.GetData()
	if len(data) >= aead.NonceSize() {
		if plain, err := aead.Open(nil, data[:aead.NonceSize()], data[aead.NonceSize():], nil); err == nil {
			decrypted := &common.Payload{}
			return decrypted, proto.Unmarshal(plain, decrypted)
		}
	}
	return nil, fmt.Errorf("it has been damaged or altered since it was encrypted with key %q of %s", id, setting)
}
