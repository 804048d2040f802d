package kube

import "regexp"

// credentialForms are the usual ways in which a credential gets into a log. The first group of each is the text before the
// credential, and the second, if there is one, the text after it.
var credentialForms = []*regexp.Regexp{
	// A URL: postgres://ada:PASSWORD@db/shop
	regexp.MustCompile(`(://[^\s:/@]*:)[^\s/]+(@)`),
	// A data source name of Go's MySQL driver: ada:PASSWORD@tcp(db)/shop
	regexp.MustCompile(`(\w:)\S+(@(?:tcp|unix)\()`),
	// A header: Authorization: Bearer TOKEN
	regexp.MustCompile(`(?i)(authorization\W{1,6}(?:bearer|basic|token) )[\w.~+/=-]+`),
	// A variable, a flag or a parameter: DB_PASSWORD=PASSWORD
	regexp.MustCompile(`(?i)(` + credentialName + `=)(?:` + quoted + `|\S+)`),
	// A field with a quoted value: "password": "PASSWORD". Without quotes it may be an error, as in "read token: timeout".
	regexp.MustCompile(`(?i)(` + credentialName + `\\?["']?\s*[:=]\s*)(?:` + quoted + `)`),
}

const (
	// credentialName is how the name of a credential ends.
	credentialName = `(?:password|passwd|pwd|secret|token|(?:api|access|secret|private)[_-]?key)`
	// quoted is a text in double quotes, in single quotes, or in the escaped quotes of a message inside JSON.
	quoted = `"(?:[^"\\]|\\.)*"|'[^']*'|\\".*?\\"`
)

// maskCredentials hides the credentials that it recognises in a line of a log. A program that can't start often prints how it
// tried to connect, and a report is kept in the history and printed in CI.
func maskCredentials(line string) string {
	for _, form := range credentialForms {
		line = form.ReplaceAllString(line, "${1}***${2}")
	}
	return line
}
