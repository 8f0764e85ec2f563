package fault

import "fmt"

// Catch turns a panic into an error, so that one in a user's callback or object stays with what met it.
func Catch(step func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return step()
}
