#!/usr/bin/env python3
"""Draw docs/speed.svg from the first table of docs/performance.md, so that the two can't disagree."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
LABELS, BARS, ROW, TOP = 250, 420, 26, 34  # pixels


def ratios() -> list[tuple[str, float]]:
    table = re.search(r"^\|.*?\n\n", (DOCS / "performance.md").read_text(), re.MULTILINE | re.DOTALL)
    rows = re.findall(r"^\| ([^|]+) \| `[^`]+` \| \*\*([\d.]+)×\*\*", table[0] if table else "", re.MULTILINE)
    return [(name, float(ratio)) for name, ratio in rows]


def main() -> None:
    rows = ratios()
    scale, bottom = BARS / max(ratio for _, ratio in rows), TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + BARS + 60}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for i, (name, ratio) in enumerate(rows):
        y = TOP + ROW * i
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{y + 2}" width="{ratio * scale:.0f}" height="{ROW - 8}" fill="#2b7bba"/>',
            f'<text x="{LABELS + ratio * scale + 6:.0f}" y="{y + 15}">{ratio:.2f}×</text>',
        ]
    x = round(LABELS + scale)
    parts += [
        f'<line x1="{x}" x2="{x}" y1="{TOP - 8}" y2="{bottom}" stroke="#d95f02" stroke-width="2"/>',
        f'<text x="{x}" y="{TOP - 14}" text-anchor="middle" fill="#d95f02">PyTorch in float32</text>',
        "</svg>\n",
    ]
    (DOCS / "speed.svg").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
