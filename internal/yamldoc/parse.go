package yamldoc

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// section is the text between two document markers.
type section struct {
	line int
	text []byte
}

// tree is a parsed document, with lines counted from the start of the file.
type tree struct {
	line int
	root *yaml.Node
	err  *Error
}

// split cuts at the markers before parsing, because the parser cannot go on
// after an error. YAML allows no marker inside a value, so this is exact.
func split(text []byte) []section {
	sections := []section{{line: 1}}
	number, blank := 0, true
	for line := range bytes.Lines(text) {
		number++
		line = bytes.TrimPrefix(line, []byte("\uFEFF")) // files joined with cat
		if isMarker(line, "---") || isMarker(line, "...") {
			sections = append(sections, section{line: number})
			line, blank = append([]byte("   "), line[3:]...), true
		}
		content := bytes.TrimSpace(line)
		if blank && (len(content) == 0 || content[0] == '#' || bytes.HasPrefix(line, []byte("%YAML"))) {
			sections[len(sections)-1].line = number + 1
			continue
		}
		blank = false
		last := &sections[len(sections)-1]
		last.text = append(last.text, line...)
	}
	return slices.DeleteFunc(sections, func(s section) bool { return len(s.text) == 0 })
}

func isMarker(line []byte, marker string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(marker))
	return ok && (len(rest) == 0 || strings.IndexByte(" \t\n", rest[0]) >= 0)
}

func (s section) parse() []tree {
	if start := bytes.TrimSpace(s.text); start[0] != '{' && start[0] != '[' {
		return []tree{s.parseYAML()}
	}
	trees := s.parseJSON()
	if slices.ContainsFunc(trees, func(t tree) bool { return t.err != nil }) {
		if flow := s.parseYAML(); flow.err == nil {
			return []tree{flow}
		}
	}
	return trees
}

func (s section) parseYAML() tree {
	root, err := decodeYAML(s.text)
	if err != nil {
		lines := s.upToFault(err)
		return tree{line: s.line, err: &Error{Line: s.line + len(lines) - 1, Message: describe(err, lines)}}
	}
	shift(root, s.line-1)
	return tree{line: root.Line, root: root}
}

func decodeYAML(text []byte) (*yaml.Node, error) {
	var doc, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: 1}, nil
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&extra); !errors.Is(err, io.EOF) {
		return nil, errors.New("text after the end of the document: check the indentation, or put --- before it")
	}
	return doc.Content[0], nil
}

// upToFault returns the fewest lines with which the text fails in this way. The
// parser's own line number is often that of the enclosing block, or missing.
func (s section) upToFault(fault error) []string {
	lines := slices.Collect(strings.Lines(string(s.text)))
	last := sort.Search(len(lines)-1, func(i int) bool {
		_, err := decodeYAML([]byte(strings.Join(lines[:i+1], "")))
		return err != nil && err.Error() == fault.Error()
	})
	return lines[:last+1]
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

func describe(err error, lines []string) string {
	message := parserPrefix.ReplaceAllString(err.Error(), "")
	switch {
	case strings.HasPrefix(message, "unknown anchor"): // the parser would repeat the value
		return "alias to an unknown anchor: quote a value that starts with *"
	case strings.HasPrefix(lines[len(lines)-1], "```"):
		return "a Markdown code fence: remove this line"
	case strings.HasPrefix(lines[0], "//"):
		return message + ": a comment starts with #, not //"
	case strings.Contains(strings.Join(lines[max(0, len(lines)-2):], ""), "\u00a0"):
		return message + ": replace the no-break space (U+00A0) on this line or the one before"
	case strings.HasPrefix(message, "mapping values are not allowed"):
		return message + `: check the indentation, and quote a value that holds ": "`
	case strings.HasPrefix(message, "found character that cannot start"):
		return message + ": indent with spaces, not tabs, and quote a value that starts with @, ` or %"
	}
	return message
}

func shift(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		shift(child, lines)
	}
}
