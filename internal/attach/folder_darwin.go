package attach

import (
	"errors"
)

func createWhole(descriptor, string, []byte) error { return errors.ErrUnsupported }
