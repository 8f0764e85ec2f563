package template

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/graph/internal/lang"
)

func (r *Renderer) renderString(t *Template) (any, bool) {
	var known ref.Val
	if x := t.Expr(); x != nil {
		known = r.eval(t, x)
		if known == nil || celconv.IsAbsent(known) {
			return nil, false
		}
		if _, isString := Unwrap(known).(types.String); !isString || len(t.parts) == 1 {
			return r.convert(t, x, known)
		}
	}
	return r.renderText(t, known)
}

// renderText joins the parts of t. The value of a lone expression may be known already.
func (r *Renderer) renderText(t *Template, known ref.Val) (string, bool) {
	var text strings.Builder
	complete := true
	for _, p := range t.parts {
		piece := p.text
		if p.isExpr() {
			var ok bool
			piece, ok = r.renderPiece(t, p.expr, known)
			complete = complete && ok
		} else if !r.count(t, piece) {
			return "", false
		}
		text.WriteString(piece)
	}
	return text.String(), complete
}

func (r *Renderer) renderPiece(t *Template, x *lang.Expr, value ref.Val) (string, bool) {
	if value == nil {
		value = r.eval(t, x)
		if value == nil {
			return "", false
		}
	}
	if celconv.IsAbsent(value) {
		r.Fail(t, fmt.Errorf("%s: an absent value cannot be part of a string; use orValue()", Quote(x)))
		return "", false
	}
	native, ok := r.convert(t, x, value)
	if !ok {
		return "", false
	}
	piece, err := spell(native)
	if err != nil {
		r.Fail(t, fmt.Errorf("%s: %w", Quote(x), err))
		return "", false
	}
	_, isCounted := native.(string)
	return piece, isCounted || r.count(t, piece)
}

func spell(value any) (string, error) {
	switch v := value.(type) {
	case string:
		return v, nil
	case bool:
		return strconv.FormatBool(v), nil
	case int64:
		return strconv.FormatInt(v, 10), nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case []any:
		return "", errors.New(notText("a list"))
	case map[string]any:
		return "", errors.New(notText("a map"))
	}
	return "", errors.New(nullInText)
}
