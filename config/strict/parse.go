package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the most bytes that a text may have.
const MaxSize = 1 << 20

// Parse reads a text that holds one YAML or JSON document.
func Parse(text []byte) (Field, error) {
	documents, err := ParseAll(text)
	switch {
	case err != nil:
		return Field{}, err
	case len(documents) == 0:
		return newDocument(&node{line: 1}), nil
	case len(documents) > 1:
		return Field{}, problemAt(documents[1].line, "a second document begins here; a file holds only one")
	}
	return documents[0], nil
}

// ParseAll reads a text that holds any number of documents, and leaves out the empty ones.
func ParseAll(text []byte) ([]Field, error) {
	if len(text) > MaxSize {
		return nil, problemAt(0, "the text is larger than 1 MiB")
	}
	text, err := normalize(text)
	if err != nil {
		return nil, err
	}
	roots, err := syntaxTrees(text)
	if err != nil {
		return nil, err
	}
	var documents []Field
	var expansion expander
	for _, root := range roots {
		expanded, err := expansion.expand(root, 0)
		if err != nil {
			return nil, err
		}
		if expanded.kind != null || expanded.flaw != "" {
			documents = append(documents, newDocument(expanded))
		}
	}
	return documents, nil
}

func syntaxTrees(text []byte) ([]*yaml.Node, error) {
	// The YAML parser knows neither JSON's \/ nor its surrogate pairs.
	if json.Valid(text) {
		root, err := parseJSON(text)
		return []*yaml.Node{root}, err
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, syntaxProblem(text, err)
		}
		roots = append(roots, document.Content...)
	}
}

var (
	jsonStart    = regexp.MustCompile(`^(\s|//.*)*\{(\s|//.*)*"`)
	yamlError    = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	bareVariable = regexp.MustCompile(`[\[{,:]\s*[\w./=-]*\$\{`)
	fence        = regexp.MustCompile("(?m)^```")
	// oddSpace is a no-break space where YAML needs a plain one, as text copied from a web page has.
	oddSpace  = regexp.MustCompile(`(?m)^[ -]*([\w./-]+:)?\x{A0}`)
	tabIndent = regexp.MustCompile(`(?m)^ *\t`)
)

const retypeSpace = "the text has a no-break space (U+00A0); type a plain one"

func syntaxProblem(text []byte, err error) Problems {
	var syntax *json.SyntaxError
	if jsonStart.Match(text) && errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		return problemAt(lineOf(text, int(syntax.Offset)), "not valid JSON: %v", syntax)
	}
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	message := parts[2]
	if at := tabIndent.FindIndex(text); at != nil && (strings.Contains(message, "tab") || strings.Contains(message, "any token")) {
		return problemAt(lineOf(text, at[0]), "not valid YAML: the line is indented with a tab; use spaces")
	}
	if at := fence.FindIndex(text); at != nil {
		return problemAt(lineOf(text, at[0]), "not valid YAML: remove the Markdown fence (```)")
	}
	if at := oddSpace.FindIndex(text); at != nil {
		return problemAt(lineOf(text, at[0]), "not valid YAML: %s", retypeSpace)
	}
	if strings.Contains(message, "expected ','") && bareVariable.Match(text) {
		message += "; inside {...} or [...], quote a value that holds ${...}"
	}
	return problemAt(line, "not valid YAML: %s", message)
}

func lineOf(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
