//go:build !linux

package curve

func releaseFonts() {}
