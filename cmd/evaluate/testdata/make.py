"""Write transformers.json: what transformers makes of text.txt and questions.jsonl with two small models."""

import json
import runpy
from pathlib import Path

here = Path(__file__).resolve().parent
root = here.parents[2]
cases = runpy.run_path(str(root / "scripts/check_evaluate.py"))["cases"]
expected = {name: cases(str(root / "internal/store/modelfile/testdata" / name)) for name in ("chat", "added")}
(here / "transformers.json").write_text(json.dumps(expected, indent=1) + "\n")
