package encryption

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
)

func TestTheEndpointDecryptsForNoPageButItsOwnAndThoseAllowed(t *testing.T) {
	const allowed = "https://temporal.example.com"
	file, _ := openFile(t, quiet, keyA)
	body, err := protojson.Marshal(payloads(encryptedSecret(t, file.Keys())))
	require.NoError(t, err)
	ask := func(method, origin string) *httptest.ResponseRecorder {
		request := httptest.NewRequest(method, "http://localhost:8234/decode", bytes.NewReader(body))
		request.Header.Set("Origin", origin)
		answer := httptest.NewRecorder()
		Endpoint(file, []string{allowed}).ServeHTTP(answer, request)
		return answer
	}
	for origin, answered := range map[string]bool{
		"": true, "http://localhost:8234": true, allowed: true,
		"http://localhost:3000": false, "null": false, allowed + ".elsewhere.example": false, "http://temporal.example.com": false,
	} {
		decrypted := strings.Contains(ask(http.MethodPost, origin).Body.String(), base64.StdEncoding.EncodeToString(secret().Data))
		require.Equal(t, answered, decrypted, origin)
		require.Equal(t, origin == allowed, ask(http.MethodOptions, origin).Header().Get("Access-Control-Allow-Origin") != "", origin)
	}
	require.Equal(t, http.StatusNotFound, ask(http.MethodGet, "").Code)
}
