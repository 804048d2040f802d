package strict

import (
	"bytes"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// These are valid YAML that the parser refuses. Each begins in the first column, where no block scalar's text can.
var (
	// lineMark is the BOM of the text, or of a file that was appended to it.
	lineMark = regexp.MustCompile(`(?m)^\x{FEFF}+`)
	// idleTab indents a blank line or a comment.
	idleTab   = regexp.MustCompile(`(?m)^\t[\t ]*(#|$)`)
	version12 = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)
)

// normalize undoes what editors and systems do to a text: it returns UTF-8 with LF, and keeps the numbers of the lines.
func normalize(text []byte) ([]byte, error) {
	if bytes.HasPrefix(text, []byte("\xFF\xFE\x00\x00")) || bytes.HasPrefix(text, []byte("\x00\x00\xFE\xFF")) {
		return nil, problemAt(0, "the text is UTF-32; save it as UTF-8")
	}
	if order, wide := utf16Order(text); wide {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(text)
		if err != nil || len(text)%2 != 0 {
			return nil, problemAt(0, "the text is broken UTF-16; save it as UTF-8")
		}
		text = decoded
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, problemAt(i+1, "the text is neither UTF-8 nor UTF-16; save it as UTF-8")
		}
		if bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' }) {
			return nil, problemAt(i+1, "the line holds a control character; remove it")
		}
	}
	text = lineMark.ReplaceAll(text, nil)
	text = idleTab.ReplaceAll(text, []byte("$1"))
	return version12.ReplaceAll(text, []byte("%YAML 1.1")), nil
}

// utf16Order recognises UTF-16 by its BOM, or by the zero byte of a first character that is ASCII.
func utf16Order(text []byte) (order unicode.Endianness, wide bool) {
	if len(text) < 2 {
		return order, false
	}
	first, second := text[0], text[1]
	switch {
	case first == 0xFE && second == 0xFF, first == 0 && second != 0:
		return unicode.BigEndian, true
	case first == 0xFF && second == 0xFE, first != 0 && second == 0:
		return unicode.LittleEndian, true
	}
	return order, false
}
