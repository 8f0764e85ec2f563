package fieldpath

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Parse reads a path. A leading dot and single quotes are accepted too.
func Parse(text string) (Path, error) {
	p := parser{rest: text}
	path, err := p.path()
	if err != nil {
		return nil, fmt.Errorf("path %q: column %d: %w", text, len(text)-len(p.rest)+1, err)
	}
	return path, nil
}

type parser struct{ rest string }

func (p *parser) path() (Path, error) {
	var path Path
	for len(path) == 0 || p.rest != "" {
		switch {
		case p.take("["):
			e, err := p.selector()
			if err != nil {
				return nil, err
			}
			if !p.take("]") {
				return nil, errors.New("want ]")
			}
			path = append(path, e)
		case p.take(".") || len(path) == 0:
			name := p.plain(nameMarks)
			if name == "" {
				return nil, errors.New("want a field name")
			}
			path = append(path, Element{Name: name})
		default:
			return nil, errors.New(`want . or [ (write a key with other characters as ["a.b/c"])`)
		}
	}
	return path, nil
}

func (p *parser) selector() (Element, error) {
	if p.take("*") {
		return Element{Kind: WildcardKind}, nil
	}
	name, quoted, err := p.word(nameMarks)
	switch {
	case err != nil:
		return Element{}, err
	case strings.HasPrefix(p.rest, "="):
		return p.keys(name)
	case quoted:
		return Element{Name: name}, nil
	}
	index, err := strconv.Atoi(name)
	if err != nil || index < 0 {
		return Element{}, errors.New(`want an index, *, a "quoted key" or key=value`)
	}
	return Element{Kind: IndexKind, Index: index}, nil
}

func (p *parser) keys(name string) (Element, error) {
	e := Element{Kind: KeysKind}
	for p.take("=") {
		value, quoted, err := p.word(valueMarks)
		if err != nil {
			return e, err
		}
		if value == "" && !quoted {
			return e, errors.New("want a value")
		}
		e.Keys = append(e.Keys, Key{name, value})
		if !p.take(",") {
			return e, nil
		}
		p.take(" ")
		if name, _, err = p.word(nameMarks); err != nil {
			return e, err
		}
	}
	return e, errors.New("want =")
}

func (p *parser) word(marks string) (word string, quoted bool, err error) {
	switch {
	case p.take("'"):
		word, rest, closed := strings.Cut(p.rest, "'")
		if !closed {
			return "", true, errors.New("unclosed quote")
		}
		p.rest = rest
		return word, true, nil
	case strings.HasPrefix(p.rest, `"`):
		literal, err := strconv.QuotedPrefix(p.rest)
		if err != nil {
			return "", true, errors.New("unclosed quote or bad escape")
		}
		p.rest = p.rest[len(literal):]
		word, err = strconv.Unquote(literal)
		return word, true, err
	}
	return p.plain(marks), false, nil
}

func (p *parser) plain(marks string) (word string) {
	n := plainPrefix(p.rest, marks)
	word, p.rest = p.rest[:n], p.rest[n:]
	return word
}

func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}
