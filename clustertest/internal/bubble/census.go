package bubble

import (
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// census has the stack of one goroutine of a bubble for each thing that keeps fake time from passing.
type census struct {
	working, locked, outside string
	othersWork               bool
}

var (
	header   = regexp.MustCompile(`^goroutine \d+ [^\[]*\[([^,\]]*)`)
	bubbleID = regexp.MustCompile(`synctest bubble (\d+)`)
	external = regexp.MustCompile(`^(IO wait|select|chan |syscall|sleep|sync\.)`)
)

func idIn(stack string) int64 {
	line, _, _ := strings.Cut(stack, "\n")
	match := bubbleID.FindStringSubmatch(line)
	if match == nil {
		return 0
	}
	id, _ := strconv.ParseInt(match[1], 10, 64) // it is all digits
	return id
}

// currentID is that of the caller's bubble, or 0. Only a stack trace tells.
func currentID() int64 {
	var start [128]byte
	return idIn(string(start[:runtime.Stack(start[:], false)]))
}

func allStacks() []string {
	for size := 1 << 20; ; size *= 4 {
		dump := make([]byte, size)
		n := runtime.Stack(dump, true)
		if n < size {
			return strings.Split(string(dump[:n]), "\n\n")
		}
	}
}

func takeCensus(id int64) (c census) {
	for _, stack := range allStacks()[1:] { // the first is the caller
		match := header.FindStringSubmatch(stack)
		if match == nil {
			continue
		}
		switch state := match[1]; {
		case strings.Contains(state, "(durable)"):
		case idIn(stack) != id:
			c.othersWork = c.othersWork || !external.MatchString(state)
		case strings.Contains(state, "Mutex"):
			c.locked = stack
		case external.MatchString(state):
			c.outside = stack
		default:
			c.working = stack
		}
	}
	return c
}
