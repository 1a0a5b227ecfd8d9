"""Writes this folder's Parquet, NumPy, CSV and zstd files with pyarrow, numpy, csv and zstandard."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

HERE = Path(__file__).parent
TEXTS = ["Café", None, 'She said "no,\nnever"; twice.', "語\t😀", "Café", " padded "]
IDS = [100, 0, 7, 127, 3, 9]


def tables() -> None:
    messages = [[{"role": "user", "content": "hi"}]] * len(TEXTS)
    table = pa.table({"id": range(len(TEXTS)), "messages": messages, "text": TEXTS})
    for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd"):
        pq.write_table(table, HERE / f"{codec}.parquet", compression=codec, store_schema=False)
    column = pa.table({"Text": pa.array(TEXTS, pa.large_string())})
    pq.write_table(
        column, HERE / "groups.parquet", row_group_size=4, data_page_size=1, write_batch_size=2, use_dictionary=False
    )
    pq.write_table(
        column,
        HERE / "v2.parquet",
        data_page_version="2.0",
        compression="zstd",
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
    )
    pq.write_table(pa.table({"text": [b"caf\xe9"]}), HERE / "latin.parquet", store_schema=False)
    for name, dialect, encoding in (("excel.csv", "excel", "utf-8-sig"), ("excel.tsv", "excel-tab", "utf-16")):
        with (HERE / name).open("w", newline="", encoding=encoding) as file:
            csv.writer(file, dialect).writerows([("id", "text"), *enumerate(TEXTS)])
    records = json.dumps([{"score": float("nan"), "text": text} for text in TEXTS], indent=2)
    (HERE / "array.json.zst").write_bytes(zstandard.compress(records.encode()))


def arrays() -> None:
    for name in ("uint8", "int16", "uint16", "int32", "uint32", "int64", "float32"):
        np.save(HERE / f"{name}.npy", np.array(IDS, name))
    np.save(HERE / "big-endian.npy", np.array(IDS, ">u4"))
    np.save(HERE / "rows.npy", np.array(IDS).reshape(2, 3))
    np.save(HERE / "columns.npy", np.asfortranarray(np.array(IDS).reshape(2, 3)))
    np.save(HERE / "labels.npy", np.array([5, -100]))


if __name__ == "__main__":
    tables()
    arrays()
