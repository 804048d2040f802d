package display

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// JSON returns the encoder for all JSON that a command prints.
func JSON(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(EscapeJSON(out))
	encoder.SetEscapeHTML(false)
	return encoder
}

// EscapeJSON makes JSON safe for a terminal, as rollout.Plain does with text, but keeps every value as it is. Each Write must
// be whole characters, as those of an encoder and of a log are.
func EscapeJSON(out io.Writer) io.Writer { return jsonEscaper{out} }

type jsonEscaper struct{ out io.Writer }

// Write escapes the controls that JSON allows in a string. Those below the space are escaped already, or else are layout.
func (e jsonEscaper) Write(document []byte) (int, error) {
	escaped := make([]byte, 0, len(document))
	for _, r := range string(document) {
		if r > ' ' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	if _, err := e.out.Write(escaped); err != nil {
		return 0, err
	}
	return len(document), nil
}
