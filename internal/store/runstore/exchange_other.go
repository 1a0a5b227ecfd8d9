//go:build !linux

package runstore

import "errors"

func exchange(string, string) error { return errors.ErrUnsupported }
