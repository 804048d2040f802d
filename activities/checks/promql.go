package checks

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Prometheus's own parser would tie this module to its whole dependency tree, and refuse the dialects of compatible
// servers. Tokens are enough to tell where a value stands and which series a query reads.

var (
	tokenPattern = regexp.MustCompile(`(?s)#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` + "`[^`]*`" + `|[A-Za-z_:][\w:]*|\.?\d[\w.]*|[=!]~|!=|\S`)
	identifier   = regexp.MustCompile(`^[A-Za-z_:]`)
	bareValue    = regexp.MustCompile(`^(\w+|\d+\.\d+)$`)
)

// tokensBefore lists the tokens that end before an offset, comments left out, and returns the one that holds the offset.
func tokensBefore(query string, offset int) (before []string, holder string) {
	for _, span := range tokenPattern.FindAllStringIndex(query, -1) {
		token := query[span[0]:span[1]]
		if span[1] > offset {
			return before, token
		}
		if token[0] != '#' {
			before = append(before, token)
		}
	}
	return before, ""
}

// fillQuery puts a cluster's name and labels into a query, each escaped for where it stands.
func fillQuery(query string, cluster rollout.Cluster) (string, error) {
	return plan.Fill(query, cluster.Name, cluster.Labels, func(value string, offset int) (string, error) {
		before, holder := tokensBefore(query, offset)
		if backslashes := offset - len(strings.TrimRight(query[:offset], `\`)); backslashes%2 == 1 {
			return "", errors.New("it follows a backslash in the query; remove that")
		}
		switch quote := holder[0]; quote {
		case '#':
			return "", nil
		case '"', '\'', '`':
			return escapeString(escapeMeaning(value, before), quote)
		}
		if !bareValue.MatchString(value) {
			return "", errors.New("only a word or a number can stand outside quotes in a query")
		}
		return value, nil
	})
}

// escapeMeaning escapes a value inside a regular expression or a replacement.
func escapeMeaning(value string, before []string) string {
	function, argument := enclosingCall(before)
	switch previous := at(before, len(before)-1); {
	case previous == "=~", previous == "!~", function == "label_replace" && argument == 4:
		return regexp.QuoteMeta(value)
	case function == "label_replace" && argument == 2:
		return strings.ReplaceAll(value, "$", "$$")
	}
	return value
}

// enclosingCall names the function whose parenthesis is still open, and counts the arguments that it has had.
func enclosingCall(before []string) (function string, argument int) {
	depth := 0
	for i, token := range slices.Backward(before) {
		switch {
		case token == ")", token == "}":
			depth++
		case (token == "(" || token == "{") && depth > 0:
			depth--
		case token == "(":
			return at(before, i-1), argument
		case token == "{":
			return "", 0
		case token == "," && depth == 0:
			argument++
		}
	}
	return "", 0
}

func escapeString(value string, quote byte) (string, error) {
	if quote == '`' {
		if strings.Contains(value, "`") {
			return "", errors.New("its value holds a backtick; use double quotes in the query")
		}
		return value, nil
	}
	quoted := strconv.Quote(value)
	escaped := quoted[1 : len(quoted)-1]
	if quote == '\'' {
		escaped = strings.NewReplacer(`\\`, `\\`, `\"`, `"`, `'`, `\'`).Replace(escaped)
	}
	return escaped, nil
}

// selector is a set of series that a query reads.
type selector struct {
	series string
	// window is the range that follows it, such as 5m, if one does.
	window string
}

// selectorsOf lists the selectors of a query, but for those that look at the past on purpose, with offset or @.
func selectorsOf(query string) []selector {
	tokens, _ := tokensBefore(query, len(query))
	var found []selector
	for i := 0; i < len(tokens); {
		word, next := strings.ToLower(tokens[i]), strings.ToLower(at(tokens, i+1))
		switch {
		case word == "[":
			i = after(tokens, i, "]")
		case next == "(" && slices.Contains([]string{"by", "without", "on", "ignoring", "group_left", "group_right"}, word):
			i = after(tokens, i, ")")
		case word == "{", isMetricName(word, next):
			var s selector
			if s, i = readSelector(tokens, i); !looksBack(tokens, i) && !slices.Contains(found, s) {
				found = append(found, s)
			}
		default:
			i++
		}
	}
	return found
}

func isMetricName(word, next string) bool {
	keywords := []string{"and", "or", "unless", "atan2", "bool", "offset", "group_left", "group_right", "inf", "nan"}
	return identifier.MatchString(word) && !slices.Contains(keywords, word) && next != "(" && next != "by" && next != "without"
}

func readSelector(tokens []string, start int) (s selector, end int) {
	end = start + 1
	if tokens[start] == "{" || at(tokens, end) == "{" {
		end = after(tokens, start, "}")
	}
	s.series = strings.Join(tokens[start:end], " ")
	if at(tokens, end) == "[" {
		start, end = end, after(tokens, end, "]")
		s.window, _, _ = strings.Cut(strings.Trim(strings.Join(tokens[start:end], ""), "[]"), ":")
	}
	return s, end
}

func looksBack(tokens []string, i int) bool {
	if at(tokens, i) == "@" && identifier.MatchString(at(tokens, i+1)) {
		// @ start() and @ end() mean now in an instant query.
		i = after(tokens, i, ")")
	}
	return at(tokens, i) == "@" || strings.EqualFold(at(tokens, i), "offset")
}

// after is the index that follows the next closing token.
func after(tokens []string, i int, closing string) int {
	if distance := slices.Index(tokens[i:], closing); distance >= 0 {
		return i + distance + 1
	}
	return len(tokens)
}

func at(tokens []string, i int) string {
	if i < 0 || i >= len(tokens) {
		return ""
	}
	return tokens[i]
}
