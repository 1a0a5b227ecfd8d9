#!/usr/bin/env bash
# Runs the kernel tests and verify on the NEON set, under Debian's qemu-user-static.
set -euo pipefail

qemu=$(command -v qemu-aarch64-static || command -v qemu-aarch64) || {
  echo "arm64: no qemu-aarch64-static: install qemu-user-static" >&2
  exit 1
}
unset GRADUS_KERNEL # the set must be chosen unasked
export GOOS=linux GOARCH=arm64 CGO_ENABLED=0 # with -trimpath below, as releases are built, to share the build cache

GRADUS_EXPECT_KERNEL=neon go test -trimpath -short -exec "$qemu" ./internal/backend/cpu/...

go build -trimpath -tags nompi -o "$WORK/verify" ./cmd/verify # static, as QEMU has no arm64 C library
GRADUS_KERNEL=neon "$qemu" "$WORK/verify"
