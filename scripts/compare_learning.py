#!/usr/bin/env python3
"""Measure how soon new models learn. Run it on an idle machine, with the Python of scripts/reference-python.

    compare_learning.py race TEXT [--flags '-steps 140'] [--rounds 5]   beside 2,000 steps of nanoGPT's recipe
    compare_learning.py chart TEXT                                      draws docs/learning.svg
    compare_learning.py defaults TEXT...                                train -data TEXT, beside a GRU at equal time

race and chart hold out the last tenth, and score it in the model's own rows. Each round has its own seed.
Our seconds are those of the whole process, and PyTorch's those of its steps alone.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from compare import PYTHON, ROOT, Lines, execute, field, processor

Curve = list[tuple[float, float]]


@dataclass
class Trained:
    run: str
    lines: Lines
    seconds: float
    loss: float


def train(work: str, flags: str, scored: str = "") -> Trained:
    run = tempfile.mkdtemp(dir=work)
    lines, _ = execute(f"{work}/train {flags} -out {run} -json")
    score, _ = execute(f"{work}/evaluate -ckpt {run} {scored} -json")
    return Trained(run, lines, field("process_ms")(lines) / 1000, field("loss")(score))


def train_llama(work: str, flags: str) -> Trained:
    return train(work, f"-new llama -data {work}/first.txt -val-data {work}/last.txt {flags}", f"-data {work}/last.txt")


def race(work: str, flags: str, rounds: int) -> None:
    losses, ratios = [], []
    for seed in range(1, rounds + 1):
        ours = train_llama(work, f"{flags} -seed {seed}")
        shape = "--batch 12 --seq 64 --shape 4,4,128,256 --context 64 --warmup 10 --steps 100"
        theirs = 2 * field("step_ms")(execute(f"{PYTHON} scripts/peer.py gpt2 {shape}")[0])
        print(f"  seed {seed}: {ours.loss:.4f} in {ours.seconds:.1f} s; PyTorch needs {theirs:.1f} s", flush=True)
        losses.append(ours.loss)
        ratios.append(theirs / ours.seconds)
    print(f"loss {statistics.mean(losses):.3f} ({min(losses):.3f} to {max(losses):.3f}); "
          f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")


def defaults(work: str, text: Path) -> None:
    def describe(name: str, model: Trained) -> None:
        sample = execute(f"{work}/generate -ckpt {model.run} -prompt ' ' -n 4000 -temperature 0.5 -ignore-eot -json")
        words = re.findall(r"[^\W\d_]{4,}", sample[0][0]["text"].lower())
        share = sum(word in known for word in words) / max(len(words), 1)
        print(f"{text.name}, {name}: {model.loss:.3f} in {model.seconds:.0f} s; {share:.0%} of its words are real")

    known = set(re.findall(r"[^\W\d_]+", text.read_text(errors="replace").lower()))
    ours = train(work, f"-data {text}")
    describe("default", ours)
    probe, _ = execute(f"{work}/train -new gru -data {text} -steps 100 -no-save -json")
    steps = int(1000 * ours.seconds / statistics.median(line["ms"] for line in probe if line["event"] == "step"))
    describe(f"GRU for {steps} steps", train(work, f"-new gru -data {text} -steps {steps}"))


def chart(work: str) -> None:
    def theirs(steps: int, like: str = "") -> tuple[float, float]:
        lines, _ = execute(f"{PYTHON} scripts/peer_learning.py {work}/first.txt {work}/last.txt {steps} {like}")
        return field("seconds")(lines), field("loss")(lines)

    execute(f"{work}/ckpt convert {train_llama(work, '-steps 0').run} {work}/start")
    runs = {steps: train_llama(work, f"-steps {steps}") for steps in (75, 150, 300, 600, 1200)}
    curves = {
        "gradus, -new llama": [(run.seconds, run.loss) for run in runs.values()],
        "PyTorch, that recipe with its Muon": [
            theirs(steps, f"--like {runs[steps].run} {work}/start") for steps in (75, 150, 300, 600)],
        "PyTorch, nanoGPT's with AdamW": [theirs(steps) for steps in (500, 1000, 2000)],
    }
    for name, curve in curves.items():
        print(f"{name}: " + ", ".join(f"{loss:.3f} in {seconds:.1f} s" for seconds, loss in curve))
    (ROOT / "docs/learning.svg").write_text(draw(curves))


def draw(curves: dict[str, Curve]) -> str:
    def x(seconds: float) -> int:
        return round(60 + 600 * math.log(seconds / 2) / math.log(80))

    def y(loss: float) -> int:
        return round(340 - 320 * (loss - 1.5))

    parts = ['<svg xmlns="http://www.w3.org/2000/svg" width="680" height="385" font-family="sans-serif" '
             'font-size="13" text-anchor="middle">', '<rect width="100%" height="100%" fill="white"/>',
             '<text x="360" y="378">Seconds of a whole run</text>',
             '<text transform="translate(16 180) rotate(-90)">Validation loss, nats a byte</text>']
    for seconds in (2, 5, 10, 20, 50, 100):
        parts.append(f'<path d="M{x(seconds)} 20V340" stroke="#ddd"/><text x="{x(seconds)}" y="357">{seconds}</text>')
    for loss in (1.5, 1.7, 1.9, 2.1, 2.3, 2.5):
        parts.append(f'<path d="M60 {y(loss)}H660" stroke="#ddd"/><text x="42" y="{y(loss) + 4}">{loss}</text>')
    for i, ((name, curve), colour) in enumerate(zip(curves.items(), ("#2b7bba", "#d95f02", "#555"), strict=True)):
        points = [(x(seconds), y(loss)) for seconds, loss in curve]
        path = " ".join(f"{a},{b}" for a, b in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{a}" cy="{b}" r="3.5" fill="{colour}"/>' for a, b in points]
        parts.append(f'<text x="70" y="{40 + 18 * i}" text-anchor="start" fill="{colour}">{name}</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["race", "chart", "defaults"])
    parser.add_argument("texts", nargs="+", type=lambda name: Path(name).resolve())
    parser.add_argument("--flags", default="-steps 140")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(["go", "build", "-o", work + os.sep, "./cmd/..."], cwd=ROOT, check=True)
        print(processor(), flush=True)
        text = args.texts[0].read_bytes()
        Path(work, "first.txt").write_bytes(text[: len(text) * 9 // 10])
        Path(work, "last.txt").write_bytes(text[len(text) * 9 // 10 :])
        if args.job == "race":
            race(work, args.flags, args.rounds)
        elif args.job == "chart":
            chart(work)
        else:
            for path in args.texts:
                defaults(work, path)


if __name__ == "__main__":
    main()
