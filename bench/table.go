package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figures are by contestant. Less is always better.
type figures map[string]float64

type row struct {
	name    string
	figures figures
	target  target
	charted bool
}

// A target gives the most that our figure may be, unless the peer for that did not run.
type target struct {
	text  string
	limit func(figures) (float64, bool)
}

func atMost(limit float64) target {
	return target{"<= " + number(limit), func(figures) (float64, bool) { return limit, true }}
}

func times(peer string, factor float64) target {
	text := "<= " + peer
	if factor != 1 {
		text = fmt.Sprintf("<= %v x %s", factor, peer)
	}
	return target{text, func(f figures) (float64, bool) {
		figure, ran := f[peer]
		return factor * figure, ran
	}}
}

func fractionOfKro(divisor float64) target {
	return target{fmt.Sprintf("<= %s / %v", kro, divisor), times(kro, 1/divisor).limit}
}

// verdict returns the target in words and numbers, and whether it is met.
func (r row) verdict() (target, result string) {
	if r.target.limit == nil {
		return "", ""
	}
	target = r.target.text
	limit, known := r.target.limit(r.figures)
	figure, ran := r.figures[ours]
	if !known || !ran {
		return target, "-"
	}
	if target != atMost(limit).text {
		target += " = " + number(limit)
	}
	if figure > limit {
		return target, "MISSED"
	}
	return target, "met"
}

type table []row

func (t *table) add(r row) {
	if len(r.figures) > 0 {
		*t = append(*t, r)
	}
}

func (t table) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\t%s\ttarget\tresult\n", strings.Join(contestants(), "\t"))
	for _, r := range t {
		cells := []string{r.name}
		for _, name := range contestants() {
			cell := "-"
			if figure, ran := r.figures[name]; ran {
				cell = number(figure)
			}
			cells = append(cells, cell)
		}
		target, result := r.verdict()
		fmt.Fprintln(w, strings.Join(append(cells, target, result), "\t"))
	}
	_ = w.Flush()
	return text.String()
}

// number keeps two decimals below 100, so that one request more among 100 parents shows.
func number(v float64) string {
	if v >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64)
}
