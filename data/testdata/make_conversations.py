#!/usr/bin/env python3
"""Write the same conversations as JSON Lines, and with pyarrow as Parquet. Run it in this folder."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


def message(role: str, *texts: str, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": [{"type": "text", "text": text} for text in texts], **more}


def call(**arguments: Any) -> dict[str, Any]:
    return {"function": {"name": "add", "arguments": arguments}}


ROWS = [
    {"id": 1, "messages": [message("user", "Say ", '"é"\n'), message("assistant", "é")]},
    {"id": 2, "messages": None},
    {
        "id": 3,
        "messages": [
            message("user", "Sum"),
            message("assistant", "", tool_calls=[call(terms=[[1, 2], [], [3]]), call(scale=2.0, exact=True)]),
            message("tool", "12"),
            message("assistant", "No", weight=0),
            message("user", "So?"),
            message("assistant", "12"),
        ],
    },
    {"id": 4, "messages": []},
    {"id": 5, "messages": [message("system", "Hum."), message("user", "Go"), message("assistant", "m", "m", "m")]},
]

Path("chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
table = pa.Table.from_pylist(ROWS)
pq.write_table(table, "chats.parquet", store_schema=False, write_statistics=False)
pq.write_table(
    table,
    "chats-pages.parquet",
    store_schema=False,
    write_statistics=False,
    row_group_size=3,
    data_page_size=1,
    write_batch_size=1,
    use_dictionary=False,
    use_compliant_nested_type=False,
)
