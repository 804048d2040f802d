// Package encryption keeps what Stagger stores in Temporal from those who can read Temporal but lack the key.
//
// Begin with [Open], which reads the key file. [Keys] is the codec. [KeyFile.Interceptor] applies it to all that a client sends
// and receives, so the workflows, the activities and the commands see only plain text. [Endpoint] offers it to other tools.
package encryption

import (
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// setting is how messages refer to the key file. They never give its path, in case a key was written in its place.
	setting = "encryption.keyFile"
	// noKey, as the first line of a key file, has new payloads written in plain text.
	noKey = "none"
)

// A KeyID names a key. It is the start of the key's SHA-256, so two files can't give one ID to different keys.
type KeyID string

// Keys are the keys of a key file. The zero value has none, and so reads and writes only plain text.
type Keys struct {
	// writing is the key of new payloads. It is empty if they stay plain.
	writing KeyID
	ciphers map[KeyID]cipher.AEAD
}

// parseKeys reads the text of a key file: a key on each line, of which the first encrypts.
func parseKeys(file []byte) (Keys, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), file)
	if err != nil {
		return Keys{}, fmt.Errorf("%s is not text: %w", setting, err)
	}
	keys := Keys{ciphers: map[KeyID]cipher.AEAD{}}
	isFirst := true
	for i, line := range strings.Split(lineEnds.Replace(string(text)), "\n") {
		entry, _, _ := strings.Cut(line, "#")
		switch entry = strings.TrimSpace(entry); {
		case entry == "":
			continue
		case entry == noKey && !isFirst:
			return Keys{}, fmt.Errorf("%s, line %d: %q must come before the keys", setting, i+1, noKey)
		case entry != noKey:
			id, aead, err := parseKey(entry)
			if err != nil {
				return Keys{}, fmt.Errorf("%s, line %d: %w", setting, i+1, err)
			}
			keys.ciphers[id] = aead
			if isFirst {
				keys.writing = id
			}
		}
		isFirst = false
	}
	if len(keys.ciphers) == 0 {
		return Keys{}, fmt.Errorf("%s holds no key: make one with `openssl rand -base64 32`", setting)
	}
	return keys, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parseKey makes the cipher of one key. XChaCha20's nonce is long enough to be drawn at random for ever. AES-GCM would need
// a new key after 2^32 payloads, and each heartbeat is one.
func parseKey(entry string) (KeyID, cipher.AEAD, error) {
	key, err := base64.StdEncoding.DecodeString(entry)
	if err != nil || len(key) != chacha20poly1305.KeySize {
		return "", nil, errors.New("a key is 32 bytes in base64, as `openssl rand -base64 32` makes, alone on its line")
	}
	digest := sha256.Sum256(key)
	aead, err := chacha20poly1305.NewX(key)
	return KeyID(hex.EncodeToString(digest[:6])), aead, err
}

func (k Keys) ids() []KeyID { return slices.Sorted(maps.Keys(k.ciphers)) }
