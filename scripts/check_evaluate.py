"""Holds evaluate's strides, bits per byte and multiple choice to transformers.

    check_evaluate.py BIN MODEL...

cmd/evaluate/testdata/make.py records the same cases for small models.
"""

import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TESTDATA = Path(__file__).resolve().parent.parent / "cmd/evaluate/testdata"

Figures = dict[str, float]


class Reference:
    def __init__(self, name: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()

    def loss_of_last(self, ids: list[int], count: int) -> float:
        labels = [-100] * (len(ids) - count) + ids[-count:]
        with torch.no_grad():
            return float(self.model(torch.tensor([ids]), labels=torch.tensor([labels])).loss) * count

    def text(self, text: str, seq: int, stride: int) -> Figures:
        """A window has seq inputs and one more token, which is only predicted."""
        ids: list[int] = self.tokenizer(text).input_ids
        if ids[0] != self.tokenizer.bos_token_id:
            ids.insert(0, self.tokenizer.eos_token_id)
        total, start, seen = 0.0, 0, 1
        while seen < len(ids):
            window = ids[start : start + seq + 1]
            total += self.loss_of_last(window, start + len(window) - seen)
            start, seen = start + stride, start + len(window)
        size = len(text.encode()) + bool(getattr(self.tokenizer, "add_prefix_space", False))
        tokens = len(ids) - 1
        return {"loss": total / tokens, "tokens": tokens, "bytes": size, "bits_per_byte": total / math.log(2) / size}

    def ending(self, context: list[int], ending: list[int], seq: int) -> float:
        step = seq if len(ending) <= seq else math.ceil(seq / 2)
        return sum(
            self.loss_of_last((context + ending[: i + step])[-seq - 1 :], len(ending[i : i + step]))
            for i in range(0, len(ending), step)
        )

    def choices(self, records: list[dict[str, Any]], seq: int) -> Figures:
        right = right_norm = tokens = cut = 0
        total = 0.0
        for record in records:
            context = self.tokenizer(record["ctx"]).input_ids or [self.tokenizer.eos_token_id]
            endings = [self.tokenizer.encode(" " + text, add_special_tokens=False) for text in record["endings"]]
            sums = torch.tensor([self.ending(context, ending, seq) for ending in endings])
            lengths, label = torch.tensor([len(ending) for ending in endings]), int(record["label"])
            right += int(sums.argmin()) == label
            right_norm += int((sums / lengths).argmin()) == label
            total, tokens = total + float(sums[label]), tokens + len(endings[label])
            cut += len(context) + int(lengths.max()) > seq + 1
        n = len(records)
        return {"accuracy": right / n, "accuracy_norm": right_norm / n, "questions": n, "cut": cut,
                "loss": total / tokens, "tokens": tokens}


def cases(name: str) -> dict[str, Figures]:
    """Returns what evaluate should print for some flags, which name files of TESTDATA."""
    reference = Reference(name)
    records = [json.loads(line) for line in (TESTDATA / "questions.jsonl").read_bytes().splitlines()]
    return {
        "-data text.txt -seq 16 -stride 7": reference.text((TESTDATA / "text.txt").read_bytes().decode(), 16, 7),
        "-choices questions.jsonl -seq 24": reference.choices([r for r in records if r["label"] != ""], 24),
    }


def main() -> None:
    commands, *models = sys.argv[1:]
    for name in models:
        for flags, want in cases(name).items():
            command = [str(Path(commands).resolve() / "evaluate"), "-ckpt", name, "-json", *flags.split()]
            got = json.loads(subprocess.run(command, cwd=TESTDATA, check=True, stdout=subprocess.PIPE).stdout)
            error = max(abs(got[key] - value) for key, value in want.items())
            assert error < 1e-4, (name, got, want)
            print(f"ok   {name} {flags}: {got}, within {error:.1e}")


if __name__ == "__main__":
    main()
