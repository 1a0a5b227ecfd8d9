#!/usr/bin/env bash
# Every way to install works: this machine's release archives, and go install from a git URL.
# The code for other platforms is type-checked, which is much quicker than compiling it. ".ci/run archives" builds them all.
set -euo pipefail
root=$PWD
train_briefly() { "$1/train" -steps 2 -no-save -sample-every 0 -json | grep -q '"event":"done","step":2'; }

scripts/release v0.0.0-ci "$WORK/dist" "linux-$(go env GOARCH)"{,-static}
cd "$WORK"
(cd dist && shasum -a 256 --check --quiet SHA256SUMS && [[ $(wc -l <SHA256SUMS) == 2 ]])
for name in "gradus-v0.0.0-ci-linux-$(go env GOARCH)"{,-static}; do
  tar -xzf "dist/$name.tar.gz"
  train_briefly "$name"
  for command in "$root"/cmd/*/; do
    [[ $("$name/$(basename "$command")" -version) == *v0.0.0-ci* ]]
  done
done
for command in "$root"/cmd/*/; do
  if ldd "$name/$(basename "$command")" >/dev/null 2>&1; then
    echo "the nompi build of $command is not static" >&2
    exit 1
  fi
done
[[ $("$name/verify" -device cuda 2>&1) == *"no CUDA support"* ]]

git clone -q "file://$root" clone
GOBIN=$WORK/installed CGO_ENABLED=0 go install -C clone -trimpath ./cmd/...
train_briefly installed

cd "$root"
go build -o "$WORK/" ./scripts/typecheck
for target in {darwin,windows}/{amd64,arm64} linux/arm64; do
  GOOS=${target%/*} GOARCH=${target#*/} "$WORK/typecheck" ./cmd/...
done
library=$(go list ./... | grep -Ev '/(cmd|compat|internal|examples|scripts)(/|$)')
for target in linux/386 js/wasm; do
  # shellcheck disable=SC2086 # one argument for each package
  GOOS=${target%/*} GOARCH=${target#*/} "$WORK/typecheck" $library
done
