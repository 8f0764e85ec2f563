// Package celconv converts between CEL values and JSON-native Go values, the
// kind that an unstructured Kubernetes object holds. It works with any cel-go
// program.
//
// [ToNative] is total: at every depth it yields only nil, bool, int64, float64,
// string, []any and map[string]any, or else an [*Error] with the path of the
// value that has no such form.
//
//	uint                            int64; an error if it overflows
//	double                          float64; an error for NaN and infinity
//	bytes                           base64, as Kubernetes stores bytes
//	timestamp                       RFC 3339 in UTC, with its fraction
//	duration                        Go's form, such as "1m30s"
//	quantity, URL, IP, CIDR, semver the canonical string
//	empty optional                  drops its key or list item
//	null                            nil
//	anything else                   an error
//
// [FromNative] goes the other way without copying, and its maps iterate in key
// order, so that a list built from a map is the same on every run. [Ordered]
// does that for any other CEL map.
//
// A result shares no mutable memory with its input. The functions are safe for
// concurrent use; a [Converter] is not.
package celconv
