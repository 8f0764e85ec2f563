package celconv

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"net/url"
	"time"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	defaultMaxBytes = 32 << 20
	defaultMaxDepth = 100

	// Roughly what Go allocates for each.
	slotBytes  = 32
	entryBytes = 64
	mapBytes   = 256
	// Spelling a quantity such as 1e900 works through all its digits.
	bigNumberBytes = 16 << 10
)

// ToNative converts value under the default limits. An empty optional, which
// has nothing here to be dropped from, gives nil: see [IsAbsent].
func ToNative(value ref.Val) (any, error) {
	var c Converter
	return c.ToNative(value)
}

// IsAbsent reports whether value is an empty optional, however deeply wrapped.
func IsAbsent(value ref.Val) bool {
	for {
		optional, ok := value.(*types.Optional)
		if !ok || optional == nil {
			return false
		}
		if !optional.HasValue() {
			return true
		}
		value = optional.GetValue()
	}
}

// Converter converts values under limits. CEL builds lists lazily, so a cheap
// expression can describe a result that would fill the memory. The zero value
// is ready to use.
type Converter struct {
	// MaxBytes bounds the approximate memory of all this Converter's results together. Default 32 MiB.
	MaxBytes int
	// MaxDepth bounds the nesting of lists and maps in one result. Default 100.
	MaxDepth int

	used int
}

// ToNative is like the function [ToNative], under c's limits.
func (c *Converter) ToNative(value ref.Val) (any, error) {
	native, err := c.convert(value, 0)
	if err != nil {
		return nil, err
	}
	return native, nil
}

// Used returns the bytes that count towards MaxBytes so far.
func (c *Converter) Used() int { return c.used }

// Use counts memory that the caller puts beside the results. Past MaxBytes it returns an [ErrLimit].
func (c *Converter) Use(bytes int) error {
	if err := c.spend(bytes); err != nil {
		return err
	}
	return nil
}

func (c *Converter) spend(bytes int) *Error {
	if bytes > cmp.Or(c.MaxBytes, defaultMaxBytes)-c.used {
		return errorf("%w: the result is larger than %d bytes", ErrLimit, cmp.Or(c.MaxBytes, defaultMaxBytes))
	}
	c.used += bytes
	return nil
}

func (c *Converter) enter(depth, count, each int) *Error {
	if limit := cmp.Or(c.MaxDepth, defaultMaxDepth); depth >= limit {
		return errorf("%w: the result is nested more than %d deep", ErrLimit, limit)
	}
	if count < 0 || count > math.MaxInt/entryBytes { // a lazy list's size can overflow
		return c.spend(math.MaxInt)
	}
	return c.spend(count * each)
}

// convert takes CEL values and the Go values inside wrapped data alike, which
// spares wrapping each of those only to unwrap it.
func (c *Converter) convert(value any, depth int) (any, *Error) {
	switch v := value.(type) {
	case nil, bool, int64:
		return value, nil
	case string:
		return value, c.checkText(v)
	case float64:
		return value, checkFinite(v)
	case map[string]any:
		return c.fromObject(v, depth)
	case []any:
		return c.fromSlice(v, depth)
	case object:
		return c.fromObject(v, depth)
	case list:
		return c.fromSlice(v.items, depth)
	case types.Null:
		return nil, nil
	case types.Bool:
		return bool(v), nil
	case types.Int:
		return int64(v), nil
	case types.String:
		return string(v), c.checkText(string(v))
	case types.Double:
		return float64(v), checkFinite(float64(v))
	case types.Uint:
		if v > math.MaxInt64 {
			return nil, errorf("the uint overflows int64")
		}
		return int64(v), nil
	case types.Bytes:
		if err := c.spend(base64.StdEncoding.EncodedLen(len(v))); err != nil {
			return nil, err
		}
		return base64.StdEncoding.EncodeToString(v), nil
	case *types.Optional:
		if v == nil || !v.HasValue() {
			return nil, nil
		}
		return c.convert(v.GetValue(), depth)
	case *types.Err:
		return nil, &Error{Err: v}
	case *types.Unknown:
		return nil, errorf("the value is unknown")
	case traits.Mapper:
		return c.fromMapper(v, depth)
	case traits.Lister:
		return c.fromLister(v, depth)
	case ref.Val:
		if quantity, ok := v.Value().(*resource.Quantity); ok && math.Abs(quantity.AsApproximateFloat64()) > math.MaxInt64 {
			if err := c.spend(bigNumberBytes); err != nil {
				return nil, err
			}
		}
		text, ok := canonical(v)
		if !ok {
			return nil, errorf("a value of type %s has no JSON form", v.Type().TypeName())
		}
		return text, c.checkText(text)
	default:
		return c.convert(FromNative(value), depth)
	}
}

func canonical(value ref.Val) (string, bool) {
	switch v := value.Value().(type) {
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano), true
	case *resource.Quantity:
		own := v.DeepCopy() // String caches its result in the receiver
		return own.String(), true
	case time.Duration, *url.URL, netip.Addr, netip.Prefix:
		return fmt.Sprint(v), true
	case fmt.Stringer:
		return v.String(), value.Type().TypeName() == "kubernetes.Semver"
	}
	return "", false
}

func checkFinite(number float64) *Error {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return errorf("NaN and infinity have no JSON form")
	}
	return nil
}

func (c *Converter) checkText(text string) *Error {
	if err := c.spend(len(text)); err != nil {
		return err
	}
	if !utf8.ValidString(text) {
		return errorf("the string is not valid UTF-8")
	}
	return nil
}

func dropped(value any) bool {
	optional, ok := value.(*types.Optional)
	return ok && IsAbsent(optional)
}

func (c *Converter) fromSlice(items []any, depth int) (any, *Error) {
	return c.fromItems(len(items), func(i int) any { return items[i] }, depth)
}

func (c *Converter) fromLister(items traits.Lister, depth int) (any, *Error) {
	size, _ := items.Size().(types.Int)
	return c.fromItems(int(size), func(i int) any { return items.Get(types.Int(i)) }, depth)
}

func (c *Converter) fromItems(size int, at func(int) any, depth int) (any, *Error) {
	if err := c.enter(depth, size, slotBytes); err != nil {
		return nil, err
	}
	out := make([]any, 0, size)
	for i := range size {
		item := at(i)
		if dropped(item) {
			continue
		}
		native, err := c.convert(item, depth+1)
		if err != nil {
			return nil, err.underIndex(i)
		}
		out = append(out, native)
	}
	return out, nil
}

func (c *Converter) fromObject(fields map[string]any, depth int) (any, *Error) {
	if err := c.enter(depth, len(fields)+mapBytes/entryBytes, entryBytes); err != nil {
		return nil, err
	}
	// Cloning hashes no key, and most fields need no more than a check.
	out := maps.Clone(fields)
	if out == nil {
		out = map[string]any{}
	}
	// Of several bad fields the first by name is reported, whatever order Go picks.
	var failure *Error
	var failedKey string
	for key, field := range fields {
		if failure != nil && key > failedKey {
			continue
		}
		err := c.checkText(key)
		if text, isText := field.(string); isText && err == nil {
			err = c.checkText(text)
		} else if dropped(field) {
			delete(out, key)
			continue
		} else if err == nil {
			out[key], err = c.convert(field, depth+1)
		}
		if err != nil && errors.Is(err.Err, ErrLimit) {
			return nil, &Error{Err: err.Err} // where the limit was reached depends on that order
		} else if err != nil {
			failure, failedKey = err, key
		}
	}
	if failure != nil {
		return nil, failure.underKey(failedKey)
	}
	return out, nil
}

func (c *Converter) fromMapper(entries traits.Mapper, depth int) (any, *Error) {
	if fields, ok := entries.Value().(map[string]any); ok {
		return c.fromObject(fields, depth)
	}
	fields := map[string]any{}
	badType := ""
	for it := entries.Iterator(); it.HasNext() == types.True; {
		key := it.Next()
		if name, ok := key.(types.String); ok {
			fields[string(name)] = entries.Get(key)
		} else {
			badType = max(badType, key.Type().TypeName())
		}
	}
	if badType != "" {
		return nil, errorf("a map key is of type %s, and JSON has only string keys", badType)
	}
	return c.fromObject(fields, depth)
}
