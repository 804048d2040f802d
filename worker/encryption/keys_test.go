package encryption

import (
	"encoding/base64"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"stagger.dev/stagger/config"
)

// The IDs are from `printf %s KEY | openssl base64 -d -A | openssl sha256`.
const (
	keyA, idA = "QUFBQUFBQUFBQUFBQUFBQUFBQUFBQUFBQUFBQUFBQUE=", KeyID("22a48051594c")
	keyB, idB = "QkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkI=", KeyID("425ed4e4a36b")
)

func keysOf(t *testing.T, lines ...string) Keys {
	t.Helper()
	keys, err := parseKeys([]byte(strings.Join(lines, "\n")))
	require.NoError(t, err)
	return keys
}

// openFile opens a key file of some lines, and returns what writes it anew.
func openFile(t *testing.T, logger *slog.Logger, lines ...string) (file *KeyFile, rewrite func(...string)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys")
	rewrite = func(lines ...string) {
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	}
	rewrite(lines...)
	file, err := Open(config.Encryption{KeyFile: path}, logger)
	require.NoError(t, err)
	return file, rewrite
}

var quiet = slog.New(slog.DiscardHandler)

func secret() *common.Payload {
	return &common.Payload{Metadata: map[string][]byte{"encoding": []byte("json/plain")}, Data: []byte(`"secret"`)}
}

func encryptedSecret(t *testing.T, keys Keys) *common.Payload {
	t.Helper()
	payloads, err := keys.Encode([]*common.Payload{secret()})
	require.NoError(t, err)
	return payloads[0]
}

func requireEqual(t *testing.T, want, got proto.Message) {
	t.Helper()
	require.True(t, proto.Equal(want, got), "want %v\ngot  %v", want, got)
}

func TestAKeyFileIsReadHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(keyB + "\r\n" + keyA + "\r\n")
	require.NoError(t, err)
	for name, text := range map[string]string{
		"with no last line end":   keyB + "\n" + keyA,
		"with comments and space": "# keys\n\n  " + keyB + " # since May\n\t" + keyA + "\n\n",
		"by Notepad":              "\uFEFF" + keyB + "\r\n" + keyA + "\r\n",
		"by PowerShell":           utf16,
		"with bare returns":       keyB + "\r" + keyA + "\r",
	} {
		keys := keysOf(t, text)
		require.Equal(t, idB, keys.writing, name)
		require.ElementsMatch(t, []KeyID{idA, idB}, keys.ids(), name)
	}
}

func TestABadKeyFileIsRefusedByItsLineAndNotRepeated(t *testing.T) {
	for text, message := range map[string]string{
		"":                       "holds no key",
		"none\n# " + keyA:        "holds no key",
		keyA + "\nnone":          `line 2: "none" must come before the keys`,
		keyA + "\r\n" + keyB[4:]: "line 2: a key is 32 bytes in base64",
		keyA + keyB:              "line 1: a key is",
		strings.Repeat("41", 32): "line 1: a key is",
		"a password":             "line 1: a key is",
	} {
		_, err := parseKeys([]byte(text))
		require.ErrorContains(t, err, message)
		require.NotRegexp(t, "QUFB|QkJC|4141|password", err.Error())
	}
}

func TestTheFirstKeyEncryptsAndEachKeyDecrypts(t *testing.T) {
	earlier, rotated, turnedOff := keysOf(t, keyA), keysOf(t, keyB, keyA), keysOf(t, "none", keyB, keyA)
	byA, byB := encryptedSecret(t, earlier), encryptedSecret(t, rotated)
	require.Equal(t, string(idB), string(byB.Metadata[keyIDHeader]))
	require.NotContains(t, string(byB.Data), "secret")
	require.NotEqual(t, byB.Data, encryptedSecret(t, rotated).Data, "each payload has a nonce of its own")
	requireEqual(t, secret(), encryptedSecret(t, turnedOff))

	twice, err := rotated.Encode([]*common.Payload{byA})
	require.NoError(t, err)
	for _, keys := range []Keys{rotated, turnedOff} {
		plain, err := keys.Decode([]*common.Payload{byA, byB, secret(), twice[0]})
		require.NoError(t, err)
		require.Len(t, plain, 4)
		for _, payload := range plain {
			requireEqual(t, secret(), payload)
		}
	}
	_, err = earlier.Decode([]*common.Payload{byB})
	require.EqualError(t, err, `it is encrypted with key "`+string(idB)+`", which encryption.keyFile lacks: that has `+string(idA))
	_, err = Keys{}.Decode([]*common.Payload{byB})
	require.ErrorContains(t, err, "encryption.keyFile is not set")
}

func TestAPayloadThatWasStoredOnceStillOpens(t *testing.T) {
	data, err := base64.StdEncoding.DecodeString("x8kiTxlCrLq1WEB4q/3990EzYk1SnE5Ltbn8V8YtmF3TnyUUIjyoA/Ns0j7AucVIOkBp3DvqxTexIqBFMB3KYxGWcmqqg/epcxU=")
	require.NoError(t, err)
	plain, err := keysOf(t, keyA).decrypt(&common.Payload{
		Metadata: map[string][]byte{"encoding": []byte("binary/encrypted"), "encryption-key-id": []byte(idA)}, Data: data,
	})
	require.NoError(t, err)
	requireEqual(t, secret(), plain)
}

func TestAPayloadWithAnyByteChangedOrMissingIsRefused(t *testing.T) {
	keys := keysOf(t, keyA)
	whole := encryptedSecret(t, keys)
	for i := range whole.Data {
		changed, cut := proto.CloneOf(whole), proto.CloneOf(whole)
		changed.Data[i]++
		cut.Data = cut.Data[:i]
		for _, payload := range []*common.Payload{changed, cut} {
			_, err := keys.decrypt(payload)
			require.ErrorContains(t, err, "damaged or altered")
		}
	}
}

func TestAChangedFileCountsAtOnceAndABrokenOneChangesNothing(t *testing.T) {
	var log strings.Builder
	file, rewrite := openFile(t, slog.New(slog.NewTextHandler(&log, nil)), keyA)
	rewrite(keyB, keyA)
	require.Equal(t, idB, file.Keys().writing)
	rewrite()
	require.Equal(t, idB, file.Keys().writing)
	require.NoError(t, os.Remove(file.settings.KeyFile))
	require.Equal(t, idB, file.Keys().writing)
	require.Equal(t, 1, strings.Count(log.String(), "level=ERROR"))
	rewrite(keyA, keyB)
	require.Equal(t, idA, file.Keys().writing)
}

func TestACommandMatchesAWorkerIfEachCanReadTheOther(t *testing.T) {
	none, a, b := Keys{}, keysOf(t, keyA), keysOf(t, keyB)
	for name, test := range map[string]struct {
		command, worker Keys
		mismatch        string
	}{
		"neither has keys":                  {none, none, ""},
		"both have the key":                 {a, a, ""},
		"only the worker has moved on":      {keysOf(t, keyA, keyB), keysOf(t, keyB, keyA), ""},
		"the worker has a key but not used": {none, keysOf(t, "none", keyA), ""},
		"the command has no key":            {none, a, "encryption.keyFile is not set"},
		"the command has another key":       {b, a, "which encryption.keyFile lacks"},
		"the worker has no key":             {a, none, "the workers lack key"},
		"the command has moved on too soon": {keysOf(t, keyB, keyA), a, "the workers lack key"},
	} {
		if err := test.command.Match("7@host@" + test.worker.announcement().String()); test.mismatch == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, test.mismatch, name)
		}
	}
}

func TestAnotherCodecsPayloadIsPassedOn(t *testing.T) {
	for _, id := range []string{"", "test"} {
		foreign := []*common.Payload{{Metadata: map[string][]byte{"encoding": []byte("binary/encrypted"), "encryption-key-id": []byte(id)}}}
		for _, keys := range []Keys{{}, keysOf(t, keyA)} {
			decoded, err := keys.Decode(foreign)
			require.NoError(t, err, id)
			require.Equal(t, foreign, decoded, id)
		}
	}
}
