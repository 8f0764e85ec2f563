// Package functions has those of kro's CEL functions that graphs lack by default.
package functions

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/bulkhead/bulkhead/celconv"
)

// maxSeededLength is a limit of its own, since a graph's budget charges for a result only once it is made.
const maxSeededLength = 4096

// Options declares random.* and lists.*AtIndex.
func Options() []cel.EnvOption {
	item := cel.TypeParamType("T")
	list := cel.ListType(item)
	function := func(name string, binding func(...ref.Val) ref.Val, result *cel.Type, args ...*cel.Type) cel.EnvOption {
		return cel.Function(name, cel.Overload(name, args, result, cel.FunctionBinding(binding)))
	}
	return []cel.EnvOption{
		function("random.seededString", seededString, cel.StringType, cel.IntType, cel.StringType),
		function("random.seededInt", seededInt, cel.IntType, cel.IntType, cel.IntType, cel.StringType),
		function("lists.setAtIndex", splice(1), list, list, cel.IntType, item),
		function("lists.insertAtIndex", splice(0), list, list, cel.IntType, item),
		function("lists.removeAtIndex", splice(1), list, list, cel.IntType),
	}
}

// seededString repeats every 8 characters, as kro's does: objects are named by its results.
func seededString(args ...ref.Val) ref.Val {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyz"
	length, sum := args[0].(types.Int), sha256.Sum256([]byte(args[1].(types.String)))
	if length < 1 || length > maxSeededLength {
		return types.NewErr("random.seededString: the length must be from 1 to %d", maxSeededLength)
	}
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[binary.BigEndian.Uint32(sum[4*i%len(sum):])%uint32(len(alphabet))]
	}
	return types.String(text)
}

func seededInt(args ...ref.Val) ref.Val {
	low, high, sum := args[0].(types.Int), args[1].(types.Int), sha256.Sum256([]byte(args[2].(types.String)))
	if low >= high {
		return types.NewErr("random.seededInt: the minimum must be less than the maximum")
	}
	return low + types.Int(binary.BigEndian.Uint64(sum[:])%uint64(high-low))
}

// splice returns a function of a list, an index and any new items, which take the place of so many old ones.
func splice(removed types.Int) func(...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		list, index := args[0].(traits.Lister), args[1].(types.Int)
		size := list.Size().(types.Int)
		if index < 0 || index > size-removed {
			return types.NewErr("the index is outside a list of %d", size)
		}
		items := make([]ref.Val, size)
		for i := range items {
			items[i] = list.Get(types.Int(i))
		}
		return types.NewRefValList(celconv.Adapter{}, slices.Replace(items, int(index), int(index+removed), args[2:]...))
	}
}
