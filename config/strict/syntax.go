package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var (
	// jsonStart is the beginning of a text that is meant as JSON, perhaps with comments.
	jsonStart = regexp.MustCompile(`^(\s|//.*)*\{(\s|//.*)*"`)
	// yamlError splits an error of the parser into its line and its message.
	yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	// bareVariable is an unquoted ${...}, whose braces end a flow collection.
	bareVariable = regexp.MustCompile(`[\[{,:]\s*[\w./=-]*\$\{`)
	fence        = regexp.MustCompile("(?m)^```")
	// oddSpace is a no-break space where YAML needs a plain one, as text copied from a web page has.
	oddSpace  = regexp.MustCompile(`(?m)^[ -]*([\w./-]+:)?\x{A0}`)
	tabIndent = regexp.MustCompile(`(?m)^ *\t`)
)

const retypeSpace = "the text has a no-break space (U+00A0); type a plain one"

// syntaxProblem words an error of the YAML parser. Where the text shows a common slip, it names that, since the parser's own
// message seldom does.
func syntaxProblem(text []byte, err error) Problems {
	var syntax *json.SyntaxError
	if jsonStart.Match(text) && errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		return problemAt(lineOf(text, int(syntax.Offset)), "not valid JSON: %v", syntax)
	}
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	message := parts[2]
	mayBeTab := strings.Contains(message, "tab") || strings.Contains(message, "any token")
	if at := tabIndent.FindIndex(text); at != nil && mayBeTab {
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
