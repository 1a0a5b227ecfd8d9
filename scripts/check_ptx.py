#!/usr/bin/env python3
"""Holds the PTX interpreter to outside code: Triton's bfloat16 tensor-core product, against float64. Needs no GPU.

$(scripts/reference-python) scripts/check_ptx.py "$(scripts/cuda-tools ptxas)"
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

TRITON = "3.1.0"
ROOT = Path(__file__).resolve().parent.parent
BLOCKS = 2  # as TestOutsideKernel launches
ROWS, COLUMNS, DEPTH, STEP = 64, 64, 160, 32  # of one block
TOLERANCE = 1e-6  # of the largest element

# Triton compiles from a file, and reads annotations as its own types.
KERNEL = f"""
import triton
import triton.language as tl

@triton.jit
def product(a, b, c):
    rows = tl.program_id(0) * {ROWS} + tl.arange(0, {ROWS})[:, None]
    columns = tl.arange(0, {COLUMNS})[None, :]
    step = tl.arange(0, {STEP})
    total = tl.zeros(({ROWS}, {COLUMNS}), tl.float32)
    for k in range(0, {DEPTH}, {STEP}):
        left = tl.load(a + rows * {DEPTH} + k + step[None, :])
        right = tl.load(b + (k + step[:, None]) * {COLUMNS} + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * {COLUMNS} + columns, total)
"""


def install_triton() -> Path:
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / f"gradus-triton-{TRITON}"
    if not (prefix / ".complete").exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--root-user-action", "ignore", "--no-deps", "--upgrade"]
        subprocess.run([*pip, "--target", str(prefix), f"triton=={TRITON}"], check=True)
        (prefix / ".complete").touch()
    return prefix


def compile_product(stages: int) -> str:
    compiler = importlib.import_module("triton.compiler")
    source = compiler.ASTSource(
        importlib.import_module("product_kernel").product,
        signature={0: "*bf16", 1: "*bf16", 2: "*fp32"},
        attrs=compiler.AttrsDescriptor(divisible_by_16=(0, 1, 2), equal_to_1=()),
    )
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", 80, 32)
    options = {"num_warps": 4, "num_stages": stages, "ptx_version": 80}  # the version of our own kernels
    kernel = compiler.compile(source, target=target, options=options)
    # The interpreter takes neither debugging sections nor dynamic shared memory. No instruction changes.
    ptx: str = kernel.asm["ptx"].split(".section")[0]
    return re.sub(r"\.extern (\.shared .*)\[\]", rf"\1[{kernel.metadata.shared}]", ptx)


def write_operand(path: Path, values: Any) -> Any:
    """Writes values cut to bfloat16, and returns those as float64."""
    halves = values.astype(np.float32).view(np.uint32) >> 16
    halves.astype("<u2").tofile(path)
    return (halves << 16).view(np.float32).astype(np.float64)


def check(folder: Path, stages: int, needed: list[str]) -> None:
    ptx = compile_product(stages)
    if missing := [name for name in needed if name not in ptx]:
        sys.exit(f"Triton's kernel has no {missing}, so it would not check them")
    (folder / "product.ptx").write_text(ptx)
    random = np.random.default_rng(stages)
    a = write_operand(folder / "a", random.standard_normal((BLOCKS * ROWS, DEPTH)))
    b = write_operand(folder / "b", random.standard_normal((DEPTH, COLUMNS)))
    want = a @ b
    np.full(want.shape, np.nan, "<f4").tofile(folder / "c")
    test = ["go", "test", "-count=1", "-run=^TestOutsideKernel$", "./internal/backend/cuda/ptx"]
    subprocess.run(test, cwd=ROOT, env={**os.environ, "GRADUS_PTX_CASE": str(folder)}, check=True)
    error = np.abs(np.fromfile(folder / "c", "<f4").reshape(want.shape) - want).max() / np.abs(want).max()
    print(f"num_stages={stages}: relative error {error:.1e}")
    if not error <= TOLERANCE:
        sys.exit(f"the product differs from float64 by more than {TOLERANCE}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder that scripts/cuda-tools prints")
    ptxas = parser.parse_args().tools.resolve() / "bin" / "ptxas"
    if not ptxas.exists():
        sys.exit(f"{ptxas} is missing: run scripts/cuda-tools ptxas")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(TRITON_PTXAS_PATH=str(ptxas), TRITON_CACHE_DIR=str(folder / "cache"))
        (folder / "product_kernel.py").write_text(KERNEL)
        sys.path[:0] = [name, str(install_triton())]
        needed = ["mma.sync.aligned.m16n8k16", "m8n8.x4.shared", "m8n8.x4.trans"]
        check(folder, 1, needed)
        check(folder, 3, [*needed, "cp.async.wait_group"])


if __name__ == "__main__":
    main()
