"""Prints the time and peak memory of tokenize on 10 and 100 MB in each format, as the table of docs/limits.md.

    measure_formats.py BIN WORK

BIN has the built commands, and WORK is an empty folder. Needs Linux, GNU time, numpy and pyarrow.
"""

import csv
import json
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SIZES = (10_000_000, 100_000_000)
RECORD_BYTES = 1000
WORDS = (Path(__file__).resolve().parent.parent / "LICENSE").read_text().split()


def documents(size: int) -> list[str]:
    chance = random.Random(1)
    return [" ".join(chance.choices(WORDS, k=RECORD_BYTES // 4))[:RECORD_BYTES] for _ in range(size // RECORD_BYTES)]


def text(path: Path, texts: list[str]) -> None:
    path.write_text("\n".join(texts))


def json_lines(path: Path, texts: list[str]) -> None:
    with pa.output_stream(path) as file:  # compresses as the extension says
        file.write("".join(json.dumps({"id": i, "text": text}) + "\n" for i, text in enumerate(texts)).encode())


def json_array(path: Path, texts: list[str]) -> None:
    path.write_text(json.dumps([{"id": i, "text": text} for i, text in enumerate(texts)], indent=2))


def table(path: Path, texts: list[str]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])


def parquet(path: Path, texts: list[str]) -> None:
    pq.write_table(pa.table({"id": range(len(texts)), "text": texts}), path)


def array(dtype: str) -> Callable[[Path, list[str]], None]:
    def write(path: Path, texts: list[str]) -> None:
        count = len(texts) * RECORD_BYTES // np.dtype(dtype).itemsize
        np.save(path, np.random.default_rng(1).integers(0, 50257, count).astype(dtype))

    return write


FORMATS = [
    ("Text", ".txt", text),
    ("JSON Lines", ".jsonl", json_lines),
    ("JSON Lines, gzip", ".jsonl.gz", json_lines),
    ("JSON Lines, zstd", ".jsonl.zst", json_lines),
    ("JSON array", ".json", json_array),
    ("CSV", ".csv", table),
    ("Parquet, one row group", ".parquet", parquet),
    ("`.npy`, uint16", ".npy", array("uint16")),
    ("`.npy`, int64", ".npy", array("int64")),
]


def measure(commands: Path, path: Path) -> str:
    tokenize = [commands / "tokenize", "-threads", "2", "-scratch", path.parent, "-o", path.with_name("out.bin"), path]
    timed = ["/usr/bin/time", "-f", "%U %S %M", *map(str, tokenize)]
    done = subprocess.run(timed, capture_output=True, text=True, check=True)
    user, system, kib = map(float, done.stderr.splitlines()[-1].split())
    return f"{user + system:.2f} s, {kib / 1024:.0f} MiB"


def main() -> None:
    commands, work = map(Path, sys.argv[1:])
    corpora = [documents(size) for size in SIZES]
    print("| Format | 10 MB | 100 MB |\n|-|-|-|")
    for name, extension, write in FORMATS:
        path, cells = work / f"data{extension}", []
        for texts in corpora:
            write(path, texts)
            cells.append(measure(commands, path))
            path.unlink()
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
