#!/usr/bin/env bash
# Holds the CUDA back end to NVIDIA's compilers, headers and cuBLASLt, as far as they run without a GPU.
set -euo pipefail

export CGO_ENABLED=0
tools=$(scripts/cuda-tools)
cuda=$PWD/internal/backend/cuda

fail() {
  echo "FAIL: $*" >&2
  exit 1
}

if go list -deps ./cmd/... | grep -E 'cuda/(standin|ptx)$'; then fail "a command imports a test tool"; fi

mkdir "$WORK/ptx"
(cd "$cuda/kernels" && go run ./ptxgen -out "$WORK/ptx")
diff -q -x '*[^x]' "$WORK/ptx" "$cuda/kernels" || fail "commit the result of go generate ./internal/backend/cuda/kernels"
echo "ok   the PTX is what its generator writes"

# The driver compiles it as ptxas does. Spills only cost time, so they are warnings.
for card in 80 86 89 90 100 120; do
  printf -- "-arch=sm_$card\0%s\0" "$cuda"/kernels/*.ptx
done | xargs -0 -n 2 -P "$(nproc)" "$tools/bin/ptxas" --warn-on-spills -o /dev/null
echo "ok   ptxas compiles it for sm_80 to sm_120"

gcc -shared -fPIC -Wall -Werror -I "$tools/include" -o "$WORK/libcuda.so.1" "$cuda/driver/testdata/stub.c" \
  "$tools/lib/libcublasLt.so.12" -Wl,-rpath,"$tools/lib"
ln -s libcuda.so.1 "$WORK/libcublasLt.so.13"
ln -s libcuda.so.1 "$WORK/libnccl.so.2"
GRADUS_CUDA_TOOLS=$tools LD_LIBRARY_PATH=$WORK go test -count=1 -v "$cuda/driver" | tee "$WORK/driver.log"
for test in HeadersAgree ThroughC; do
  grep -q "PASS: Test$test" "$WORK/driver.log" || fail "Test$test did not run"
done

if [[ -f scripts/check_ptx.py ]]; then "$PY" scripts/check_ptx.py "$tools"; fi
