package lang

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/types/ref"
)

// A regular expression is priced by its compiled size: (a{30}){30} is 900 instructions.
const (
	maxInstructions = 50_000
	instructionCost = 16 // to compile one
	// A match may run each instruction for each byte, though few do.
	stepsPerUnit = 8

	patternByteCost  = 8
	unicodeClassCost = 4000    // \pL is a table of 650 ranges
	foldedRangeCost  = 100_000 // (?i) visits each character of a range
)

func takesPattern(function string) bool {
	return function == "matches" || function == "find" || function == "findAll"
}

// A pattern is what a regular expression costs. One that does not parse has no instructions.
type pattern struct {
	parseCost, instructions int
	// The searches of findAll. A resumed one starts a character early, for ^ and \b to look at.
	first, resumed *regexp.Regexp
}

func (p *pattern) compileCost() int { return p.parseCost + p.instructions*instructionCost }

// measure charges for parsing source, which it does to learn its size.
func (b *Budget) measure(source string) *pattern {
	p := &pattern{parseCost: parseCost(source)}
	if b.Spend(p.parseCost) != nil {
		return p
	}
	if tree, err := syntax.Parse(source, syntax.Perl); err == nil {
		p.instructions = instructions(tree)
	}
	if p.instructions > maxInstructions {
		b.Stop(fmt.Errorf("a regular expression compiles to more than the limit of %d instructions", maxInstructions))
	}
	return p
}

var foldsCase = regexp.MustCompile(`\(\?[msU]*i`)

func parseCost(source string) int {
	cost := len(source)*patternByteCost + (strings.Count(source, `\p`)+strings.Count(source, `\P`))*unicodeClassCost
	if !foldsCase.MatchString(source) {
		return cost
	}
	for _, rangeEnd := range strings.Split(source, "-")[1:] {
		if strings.HasPrefix(rangeEnd, `\x{`) || rangeEnd != "" && rangeEnd[0] >= utf8.RuneSelf {
			cost += foldedRangeCost
		}
	}
	return cost
}

func instructions(tree *syntax.Regexp) int {
	count := 1
	for _, part := range tree.Sub {
		count += instructions(part)
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune)
	case syntax.OpCharClass:
		return 1 + len(tree.Rune)/64
	case syntax.OpRepeat:
		return count * max(tree.Min, tree.Max, 1)
	}
	return count
}

func (r *Run) patternOf(source string) *pattern {
	if r.patterns[source] == nil {
		if r.patterns == nil {
			r.patterns = map[string]*pattern{}
		}
		r.patterns[source] = r.measure(source)
	}
	return r.patterns[source]
}

// matchPrice prices a call that takes a pattern. A literal one is compiled with the graph.
func matchPrice(function string, isLiteral bool) price {
	return pair(func(r *Run, in, source ref.Val) int {
		p := r.patternOf(text(source))
		r.spend(r.weigh(in) + shallow(source))
		if !isLiteral {
			r.spend(p.compileCost())
		}
		if function == "findAll" {
			r.rehearse(p, text(source), text(in))
			return len(text(in)) * itemCost
		}
		return len(text(in)) * p.instructions / stepsPerUnit
	})
}

// rehearse charges for what findAll will read. Each of its searches may look far
// past the match that it settles for, as a*b|a does, and only running it tells.
func (r *Run) rehearse(p *pattern, source, in string) {
	if p.first == nil {
		r.spend(2 * p.compileCost())
		p.first, _ = regexp.Compile(source) // the call reports a bad pattern
		p.resumed = resumable(source)
	}
	if p.first == nil {
		return
	}
	if p.resumed == nil { // it is at the limits of the syntax, so assume the worst
		r.spend(len(in) * len(in) / stepsPerUnit * p.instructions)
		return
	}
	reader := &meteredReader{run: r, stepsPerRune: p.instructions}
	for search, from := p.first, 0; from < len(in); search = p.resumed {
		_, before := utf8.DecodeLastRuneInString(in[:from])
		reader.Reset(in[from-before:])
		match := search.FindReaderIndex(reader)
		if match == nil {
			return
		}
		_, next := utf8.DecodeRuneInString(in[from:])
		from = max(from-before+match[1], from+next)
	}
}

func resumable(source string) *regexp.Regexp {
	resumed, err := regexp.Compile(`(?s:.)(?:` + source + `)`)
	if err != nil {
		resumed, _ = regexp.Compile(`(?s:.)(?:` + source + `\E)`) // it may end inside \Q
	}
	return resumed
}

type meteredReader struct {
	strings.Reader
	run                 *Run
	stepsPerRune, steps int
}

func (m *meteredReader) ReadRune() (rune, int, error) {
	m.steps += 2*m.stepsPerRune + stepsPerUnit // the call reads it again
	m.run.spend(m.steps / stepsPerUnit)
	m.steps %= stepsPerUnit
	return m.Reader.ReadRune()
}
