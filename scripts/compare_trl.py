#!/usr/bin/env python3
"""Fine-tune SmolLM2-135M-Instruct with LoRA for one epoch, with gradus and with TRL in turn, and compare time and loss.

    $(scripts/reference-python) scripts/compare_trl.py BIN ALPACA.json [--rounds 5] [--examples N]

Every tenth record is held out. TRL gets gradus's recipe, and as many examples an update as gradus packs on average.
Both train in float32 on the answers alone. Times are of the steps, and gradus's evaluate scores both adapters.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from compare import execute, processor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_records(path: Path, records: list[dict]) -> None:
    with path.open("w") as file:
        for r in records:
            question = r["instruction"] + ("\n\n" + r["input"] if r.get("input") else "")
            turns = {"prompt": [{"role": "user", "content": question}],
                     "completion": [{"role": "assistant", "content": r["output"]}]}
            print(json.dumps(turns), file=file)


def train_with_trl(folder: str, batch: int, rate: float, warmup: int) -> None:
    import peer  # noqa: F401  (It starts Python again with the allocator at its best.)
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast
    from trl import SFTConfig, SFTTrainer

    settings = SFTConfig(
        output_dir=f"{folder}/trl", num_train_epochs=1, per_device_train_batch_size=batch, learning_rate=rate,
        warmup_steps=warmup,
        lr_scheduler_type="cosine_with_min_lr", lr_scheduler_kwargs={"min_lr_rate": 0.1}, weight_decay=0.01,
        adam_beta2=0.99,
        completion_only_loss=True, gradient_checkpointing=False, bf16=False, use_cpu=True, optim="adamw_torch_fused",
        save_strategy="no", logging_strategy="no", report_to="none", disable_tqdm=True,
    )
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32), settings,
        train_dataset=Dataset.from_list([json.loads(line)
                                         for line in Path(folder, "train.jsonl").read_text().splitlines()]),
        processing_class=PreTrainedTokenizerFast.from_pretrained(MODEL),
        peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
    )
    began = time.perf_counter()
    trainer.train()
    print("\n" + json.dumps({"seconds": time.perf_counter() - began, "steps": trainer.state.global_step}))
    trainer.model.save_pretrained(f"{folder}/trl")


def run_round(binaries: str, folder: str, examples: int) -> float:
    def run(*command: object) -> tuple[list[dict], float]:
        return execute(shlex.join(map(str, command)))

    lines, our_mib = run(f"{binaries}/train", "-ckpt", MODEL, "-data", f"{folder}/train.jsonl", "-lora", 16,
                         "-epochs", 1, "-precision", "float32",
                         "-val-every", 0, "-sample-every", 0, "-out", f"{folder}/gradus", "-json")
    times = [line["ms"] / 1000 for line in lines if line["event"] == "step"]
    recipe = round(examples / len(times)), lines[0]["lr"], len(times) // 10
    lines, their_mib = run(sys.executable, Path(__file__).resolve(), "--trl", folder, *recipe)
    theirs = next(line for line in lines if "seconds" in line)
    losses = [run(f"{binaries}/evaluate", "-ckpt", model, "-data", f"{folder}/held-out.jsonl", "-json")[0][0]["loss"]
              for model in (f"{folder}/gradus", f"{folder}/trl")]
    print(f"  gradus: {len(times)} steps, {sum(times):.1f} s, {our_mib:.0f} MiB, loss {losses[0]:.4f}; "
          f"TRL: {theirs['steps']} steps, {theirs['seconds']:.1f} s, {their_mib:.0f} MiB, loss {losses[1]:.4f}",
          flush=True)
    return theirs["seconds"] / sum(times)


def main() -> None:
    if sys.argv[1:2] == ["--trl"]:
        return train_with_trl(sys.argv[2], int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--examples", type=int,
                        help="take only so many records in each round, and other ones in the next")
    args = parser.parse_args()
    records = json.loads(args.data.read_text())
    size, ratios = args.examples or len(records), []
    print(processor(), flush=True)
    for number in range(args.rounds):
        part = records[number * size % len(records) :][:size]
        training = [r for i, r in enumerate(part) if i % 10]
        with tempfile.TemporaryDirectory() as folder:
            write_records(Path(folder, "train.jsonl"), training)
            write_records(Path(folder, "held-out.jsonl"), part[::10])
            ratios.append(run_round(str(args.binaries.resolve()), folder, len(training)))
    print(f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
