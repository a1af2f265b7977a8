package inject

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// option is a flag or an environment variable of a container.
type option struct {
	// words are the parts of its name in lower case: both --metrics-port and METRICS_PORT give "metrics" and "port".
	words []string
	// value is empty for a switch, and unknownValue if it comes from outside the pod's spec.
	value string
}

const (
	unknownValue = "$(unknown)"
	// maxFields bounds how much of a command line is read, which may be a long script.
	maxFields = 10_000
)

// optionsOf reads a container's flags, also from a shell script, and then its variables.
func optionsOf(c container) []option {
	literals := map[string]string{}
	var variables []option
	for _, v := range c.Env {
		value := unknownValue
		if v.ValueFrom == nil {
			value = v.Value
			literals[v.Name] = value
		}
		variables = append(variables, option{words: wordsOf(v.Name), value: value})
	}

	var flags []option
	var fields []string
	for field := range strings.FieldsSeq(strings.Join(slices.Concat(c.Command, c.Args), " ")) {
		if len(fields) == maxFields {
			break
		}
		fields = append(fields, field)
	}
	for i, field := range fields {
		if !strings.HasPrefix(field, "-") {
			continue
		}
		name, value, hasValue := strings.Cut(field, "=")
		if !hasValue && i+1 < len(fields) && !strings.HasPrefix(fields[i+1], "-") {
			value = fields[i+1]
		}
		flags = append(flags, option{words: wordsOf(name), value: expandPort(strings.Trim(value, `"';`), literals)})
	}
	return append(flags, variables...)
}

// expandPort resolves a value that ends in a variable, such as ":$(METRICS_PORT)".
func expandPort(value string, literals map[string]string) string {
	start := strings.LastIndex(value, "$(")
	if start < 0 || !strings.HasSuffix(value, ")") {
		return value
	}
	literal, known := literals[value[start+2:len(value)-1]]
	if !known || len(literal) > 64 {
		return value
	}
	return value[:start] + literal
}

func wordsOf(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func hasAnyWord(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

// splitAddress reads "8080", ":8080" and "127.0.0.1:8080". It returns port 0 for anything else.
func splitAddress(value string) (host string, port int) {
	host, number, err := net.SplitHostPort(value)
	if err != nil {
		number = value
	}
	parsed, err := strconv.ParseUint(number, 10, 16)
	if err != nil {
		return "", 0
	}
	return host, int(parsed)
}
