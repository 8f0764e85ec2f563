package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads a stream of JSON values. The YAML parser reads neither
// streams nor all of JSON's escapes.
func (s section) parseJSON() []tree {
	var trees []tree
	at := cursor{text: s.text, line: s.line, column: 1}
	for at.skip(" \t\n"); at.offset < len(s.text); at.skip(" \t\n") {
		start, line := at.offset, at.line
		var raw json.RawMessage
		err := json.NewDecoder(bytes.NewReader(s.text[start:])).Decode(&raw)
		if err == nil && utf8.Valid(raw) {
			tokens := json.NewDecoder(bytes.NewReader(raw))
			tokens.UseNumber()
			trees = append(trees, tree{line: line, root: at.node(tokens, start)})
			continue
		}

		fault, message := start, "invalid UTF-8"
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			fault, message = start+int(syntax.Offset)-1, "invalid JSON"+expectation(syntax)
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			fault, message = len(s.text)-1, "invalid JSON: the value is not closed"
		}
		at.advance(fault)
		trees = append(trees, tree{line: line, err: &Error{Line: at.line, Message: message}})

		// Go on at the next object that starts a line.
		from := max(start, fault-1)
		next := bytes.Index(s.text[from:], []byte("\n{"))
		if next < 0 {
			break
		}
		at.advance(from + next + 1)
	}
	return trees
}

// expectation is the decoder's message without the character that it quotes.
func expectation(err *json.SyntaxError) string {
	for _, phrase := range []string{" looking for ", " after ", " in ", "exceeded "} {
		if _, rest, ok := strings.Cut(err.Error(), phrase); ok {
			return ": " + strings.TrimSpace(phrase) + " " + rest
		}
	}
	return ""
}

// cursor moves forward through text, counting lines and columns.
type cursor struct {
	text                 []byte
	offset, line, column int
}

func (c *cursor) advance(to int) {
	for ; c.offset < to; c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.line, c.column = c.line+1, 1
		} else if utf8.RuneStart(b) {
			c.column++
		}
	}
}

func (c *cursor) skip(set string) {
	c.advance(len(c.text) - len(bytes.TrimLeft(c.text[c.offset:], set)))
}

// node reads the next value from tokens, which hold valid JSON that starts at base.
func (c *cursor) node(tokens *json.Decoder, base int) *yaml.Node {
	c.skip(" \t\n,:")
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: c.line, Column: c.column}
	token, _ := tokens.Token()
	c.advance(base + int(tokens.InputOffset()))
	switch token := token.(type) {
	case string:
		node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(token)
	case json.Number:
		node.Tag, node.Value = "!!float", token.String()
		if _, err := token.Int64(); err == nil {
			node.Tag = "!!int"
		}
	case json.Delim:
		node.Kind, node.Tag = yaml.MappingNode, "!!map"
		if token == '[' {
			node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
		}
		for tokens.More() {
			node.Content = append(node.Content, c.node(tokens, base))
		}
		_, _ = tokens.Token()
		c.advance(base + int(tokens.InputOffset()))
	}
	return node
}
