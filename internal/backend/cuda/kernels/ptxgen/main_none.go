//go:build !linux || android || !(amd64 || arm64)

package main

import "log"

func main() { log.Fatal("ptxgen: NVRTC needs Linux on amd64 or arm64") }
