#!/usr/bin/env python3
"""Hold gradus to the files and figures that llm.c publishes for Tiny Shakespeare.

    $(scripts/reference-python) scripts/check_published.py BIN DATA

BIN has the built commands. DATA has tinyshakespeare.txt from karpathy/char-rnn, and the tiny_shakespeare_train.bin and
tiny_shakespeare_val.bin that llm.c makes of it. They are not ours to ship, so CI doesn't run this.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def run(*command: object) -> list[dict]:
    output = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def check_tokens(binaries: Path, data: Path, work: Path) -> None:
    paragraphs = (data / "tinyshakespeare.txt").read_text().replace("\n\n", "\n\n\0").split("\0")  # llm.c's documents
    (work / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in paragraphs))
    run(binaries / "tokenize", "-json", "-o", work / "text.bin", work / "in.jsonl")
    validation, train = ((data / f"tiny_shakespeare_{part}.bin").read_bytes() for part in ("val", "train"))
    assert (work / "text.bin").read_bytes()[1024:] == validation[1024:] + train[1024:], "llm.c's tokens"
    run(binaries / "tokenize", "-json", "-o", work / "copy.bin", data / "tiny_shakespeare_train.bin")
    assert (work / "copy.bin").read_bytes() == train, "llm.c's header"
    print("the token files are llm.c's")


def check_losses(binaries: Path, data: Path, work: Path) -> None:
    oracle = Path(__file__).with_name("oracle.py")
    run(sys.executable, oracle, work, "--pretrained", "openai-community/gpt2", "--text", data / "tinyshakespeare.txt")
    (work / "losses.txt").unlink()  # verify then takes the published ten
    lines = run(binaries / "verify", "-json", "-state", work / "debug_state.bin")
    steps = [line for line in lines if line["event"] == "check" and "step" in line]
    assert (steps[0]["want"], steps[9]["want"]) == (5.2700071, 0.3765110), steps
    print("ten steps", [round(step["got"], 4) for step in steps], "worst", max(step["error"] for step in steps))
    print("worst gradient", max(line["error"] for line in lines if line.get("name", "").startswith("d")))

    lines = run(binaries / "train", "-json", "-preset", "llmc", "-ckpt", work / "model.bin", "-steps", 2, "-no-save",
                "-sample-every", 0, "-i", data / "tiny_shakespeare_train.bin", "-j", data / "tiny_shakespeare_val.bin")
    losses = [line["loss"] for line in lines if line["event"] in ("val", "step")][:3]
    print("-preset llmc", [round(loss, 4) for loss in losses])
    assert all(abs(got - want) < 1e-3 for got, want in zip(losses, [5.3255, 4.6778, 5.1916], strict=True))


def main() -> None:
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as work:
        for check in (check_tokens, check_losses):
            check(Path(sys.argv[1]), Path(sys.argv[2]), Path(work))


if __name__ == "__main__":
    main()
