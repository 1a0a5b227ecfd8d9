#!/usr/bin/env python3
"""Time gradus beside a peer, alternating their runs, and print the median ratio.

    $(scripts/reference-python) scripts/compare.py 124m-4x64 tiny [--rounds 5] [--compile] [--bf16] [--ours mixed,avx2]

Run it on an idle machine. The peer is PyTorch unless the workload says otherwise. With --compile the first round also
times torch.compile, and the faster mode is the peer. A ratio above 1 means that gradus is faster. $MPIRUN is the
launcher for two-ranks, with its options. --bf16 adds PyTorch's autocast as a peer, and --ours chooses the ways in which
gradus trains, each of which is compared with each peer.
"""

import argparse
import itertools
import json
import os
import platform
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = shlex.quote(sys.executable)
LLAMA_BENCH = shlex.quote(str(Path(sys.executable).parent / "llama-bench"))
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
AVX2_ALONE = "GRADUS_KERNEL=avx2 GODEBUG=cpu.avxvnni=off"
# Each has its environment and its precision.
VARIANTS = {
    "mixed": ("", "mixed"),
    "float32": ("", "float32"),
    "avx-vnni": ("GRADUS_KERNEL=avx2", "mixed"),
    "avx2": (AVX2_ALONE, "mixed"),
    "avx2-float32": (AVX2_ALONE, "float32"),
}
Lines = list[dict]


@dataclass(frozen=True)
class Run:
    command: str
    milliseconds: Callable[[Lines], float]


@dataclass(frozen=True)
class Workload:
    ours: Run
    peers: dict[str, Run]  # "compiled" is an alternative to "eager"; any others are each compared
    prepare: Callable[[str], object] = lambda folder: None  # writes its inputs beside the programs


def field(*names: str) -> Callable[[Lines], float]:
    def read(lines: Lines) -> float:
        return sum(next(line[name] for line in reversed(lines) if name in line) for name in names)

    return read


def train(flags: str, warmup: int, steps: int, launcher: str = "") -> Run:
    def median_step(lines: Lines) -> float:
        return statistics.median([line["ms"] for line in lines if line["event"] == "step"][warmup:])

    quiet = "-optimizer adamw -val-every 0 -sample-every 0 -no-save -precision {precision} -json"
    return Run(f"{launcher} {{bin}}/train {flags} -steps {warmup + steps} {quiet}", median_step)


def peer(arguments: str, name: str = "step_ms") -> Run:
    return Run(f"{PYTHON} scripts/peer.py {arguments}", field(name))


def both_modes(eager: Run) -> dict[str, Run]:
    return {"eager": eager, "compiled": Run(eager.command + " --compile", eager.milliseconds)}


def gpt2(kind: str, batch: int, seq: int, warmup: int, steps: int, shape: str = "") -> Workload:
    theirs = peer(f"gpt2 --batch {batch} --seq {seq} --warmup {warmup} --steps {steps} {shape}")
    return Workload(train(f"-new {kind} -batch {batch} -seq {seq}", warmup, steps), both_modes(theirs))


def on_gpu(batch: int, seq: int, compiled: bool) -> Workload:
    theirs = f"gpt2 --device cuda --bf16 --batch {batch} --seq {seq} --warmup 5 --steps 20"
    peers = {"autocast": peer(theirs)} | ({"torch.compile": peer(theirs + " --compile")} if compiled else {})
    return Workload(train(f"-new gpt2 -device cuda -batch {batch} -seq {seq}", 5, 20), peers)


def gru(batch: int, seq: int, width: int, steps: int) -> Workload:
    ours = Run(f"{{bin}}/bench gru -batch {batch} -seq {seq} -width {width} -precision {{precision}} -json",
               field("step_ms"))
    return Workload(ours, {"eager": peer(f"gru --batch {batch} --seq {seq} --width {width} --steps {steps}")})


def sparse(density: float, block: int) -> Workload:
    sizes = f"-input-size 3072 -output-size 3072 -batch-size 256 -sparsity-factor {density} -block-size {block}"
    ours = Run(f"{{bin}}/bench sparse {sizes} -ignore-data -report-times -json", field("fwd_ms", "bwd_ms", "wu_ms"))
    theirs = f"sparse --batch 256 --width 3072 --density {density if block == 1 else 0.01}"
    peers = {"dense": peer(theirs, "dense_ms")} | ({"csr": peer(theirs, "csr_ms")} if block == 1 else {})
    return Workload(ours, peers)


def beside_ourselves(name: str, ours: str, theirs: str, launcher: str = "") -> Workload:
    return Workload(train(f"-new gpt2 {ours}", 2, 3, launcher), {name: train(f"-new gpt2 {theirs}", 2, 3)})


def samples(model: str) -> Workload:
    """A step of eight samples beside one of a single sample. The ratio is to be at least a third."""
    command = f"{{bin}}/generate -ckpt {model} -prompt Once -n 128 -ignore-eot -json"
    return Workload(Run(command + " -samples 8", field("token_ms")), {"one sample": Run(command, field("token_ms"))})


def write_go_source(folder: str) -> None:
    """Write 20 MB of Go's own source as records of 4,000 characters: varied text that every contributor has."""
    root = subprocess.run(["go", "env", "GOROOT"], capture_output=True, text=True, check=True).stdout.strip()
    with Path(folder, "go.jsonl").open("w") as file:
        for path in sorted(filter(Path.is_file, Path(root, "src").rglob("*.go")))[::3]:
            text = path.read_text(errors="ignore") if file.tell() < 20_000_000 else ""
            file.writelines(json.dumps({"text": text[at : at + 4000]}) + "\n" for at in range(0, len(text), 4000))


WORKLOADS = {
    "124m-4x64": gpt2("gpt2", 4, 64, 2, 5),
    "124m-1x1024": gpt2("gpt2", 1, 1024, 1, 3),
    "124m-4x1024": gpt2("gpt2", 4, 1024, 1, 1),
    "tiny": gpt2("tiny", 12, 64, 10, 60, "--shape 4,4,128,256 --context 64"),
    "gpu-4x64": on_gpu(4, 64, False),
    "gpu-16x1024": on_gpu(16, 1024, True),
    "decode": Workload(
        Run("{bin}/generate -ckpt gpt2 -prompt Once -n 128 -temperature 0 -json", field("token_ms")),
        {"transformers": peer("generate --seq 128 --warmup 1 --steps 1", "token_ms")},
    ),
    "smollm2": Workload(
        train(f"-ckpt {SMOLLM2} -batch 2 -seq 256", 2, 3),
        {"transformers": peer(f"finetune --model {SMOLLM2} --batch 2 --seq 256 --warmup 2 --steps 3")},
    ),
    "smollm2-lora": Workload(
        train(f"-ckpt {SMOLLM2} -batch 2 -seq 256 -lora 16", 2, 3),
        {"PEFT": peer(f"finetune --model {SMOLLM2} --batch 2 --seq 256 --lora 16 --warmup 2 --steps 3")},
    ),
    "tokenize": Workload(  # our whole process, beside the peer's encoding alone
        Run(f"{{bin}}/tokenize -tokenizer {SMOLLM2} -o {{bin}}/ids.bin {{bin}}/go.jsonl", field("process_ms")),
        {"tokenizers": peer(f"tokenize --model {SMOLLM2} --data {{bin}}/go.jsonl --warmup 0 --steps 1", "total_ms")},
        prepare=write_go_source,
    ),
    "learn": Workload(  # likewise beside its training alone
        Run("{bin}/tokenize -learn 32768 -force -o {bin}/learned {bin}/go.jsonl", field("process_ms")),
        {"tokenizers": peer("learn --vocab 32768 --data {bin}/go.jsonl --warmup 0 --steps 1", "total_ms")},
        prepare=write_go_source,
    ),
    "smollm2-decode": Workload(
        Run(f"{{bin}}/generate -ckpt {SMOLLM2} -prompt Once -n 128 -temperature 0 -ignore-eot -json",
            field("token_ms")),
        {"llama.cpp": Run(f"{LLAMA_BENCH} -m {{bin}}/q8_0.gguf -p 0 -n 128 -r 3 -t {os.cpu_count()} -o jsonl",
                          lambda lines: statistics.median(lines[0]["samples_ns"]) / 128e6)},
        prepare=lambda folder: execute(shlex.join([f"{folder}/ckpt", "convert", "-force", "-quantize", "q8_0",
                                                   SMOLLM2, f"{folder}/q8_0.gguf"])),
    ),
    "samples": samples("gpt2"),
    "smollm2-samples": samples(SMOLLM2),
    "llama": Workload(
        Run("{bin}/llama -steps 70 -json", field("step_ms")),
        both_modes(Run(f"{PYTHON} examples/llama/reference.py time --steps 60 --warmup 10", field("step_ms"))),
    ),
    "resnet": Workload(
        Run("{bin}/resnet -batch 16 -size 128 -steps 9 -precision {precision} -json", field("step_ms")),
        both_modes(peer("resnet --batch 16 --size 128 --channels-last"))
        | {"NCHW": peer("resnet --batch 16 --size 128")},
    ),
    "gru-large": gru(64, 128, 512, 5),
    "gru-small": gru(16, 128, 128, 30),
    "sparse-0.1": sparse(0.1, 1),
    "sparse-0.02": sparse(0.02, 1),
    "blocks-0.1": sparse(0.1, 16),
    "blocks-0.5": sparse(0.5, 16),
    "sparse-124m": beside_ourselves("dense", "-density 0.1", ""),
    "spill-124m": beside_ourselves("in memory", "-memory 768MiB", ""),
    "two-threads": beside_ourselves("one thread", "-threads 2", "-threads 1"),
    "two-ranks": beside_ourselves(
        "two threads", "-batch 4 -threads 1 -zero 1", "-batch 8 -threads 2",
        os.environ.get("MPIRUN", "mpirun --bind-to none") + " -n 2",
    ),
}


@dataclass(frozen=True)
class Result:
    milliseconds: float
    peak_mib: float


def execute(command: str) -> tuple[Lines, float]:
    """Return a command's JSON lines and its peak resident memory in MiB."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(shlex.split(command), cwd=ROOT, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        whole = {"event": "exit", "process_ms": 1000 * (time.perf_counter() - began)}
        out.seek(0)
        err.seek(0)
        if status != 0:
            raise SystemExit(f"{command} failed:\n{err.read()}")
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return [*(json.loads(line) for line in out if line.startswith('{"')), whole], usage.ru_maxrss / unit


def variant(run: Run, name: str, binaries: str) -> Run:
    environment, precision = VARIANTS[name]
    return Run(f"env {environment} " + run.command.format(bin=shlex.quote(binaries), precision=precision),
               run.milliseconds)


def measure(runs: dict[str, Run]) -> dict[str, Result]:
    outputs = {command: execute(command) for command in dict.fromkeys(run.command for run in runs.values())}
    return {name: Result(run.milliseconds(outputs[run.command][0]), outputs[run.command][1])
            for name, run in runs.items()}


def compare(name: str, args: argparse.Namespace, binaries: str) -> None:
    workload = WORKLOADS[name]
    ours = {side: variant(workload.ours, side, binaries) for side in args.ours}
    peers = {side: variant(run, args.ours[0], binaries)
             for side, run in workload.peers.items() if args.compile or side != "compiled"}
    if args.bf16:
        first = next(iter(peers.values()))
        peers["autocast"] = Run(first.command + " --bf16", first.milliseconds)
    workload.prepare(binaries)
    results = []
    for number in range(1, args.rounds + 1):
        results.append(measure(ours | peers))
        times = ", ".join(f"{side} {result.milliseconds:.2f} ms" for side, result in results[-1].items())
        print(f"  {name}, round {number}: {times}", file=sys.stderr, flush=True)
        if "compiled" in peers and "eager" in peers:
            del peers[max("eager", "compiled", key=lambda mode: results[0][mode].milliseconds)]

    def summary(side: str) -> str:
        median = statistics.median(result[side].milliseconds for result in results)
        return f"{side} {median:.2f} ms, {max(result[side].peak_mib for result in results):.0f} MiB"

    for side, other in itertools.product(ours, peers):
        ratios = [result[other].milliseconds / result[side].milliseconds for result in results]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{name}: {statistics.median(ratios):.2f}x ({spread}); {summary(side)}; {summary(other)}", flush=True)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} CPUs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS, metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--bin", help="a folder that has the commands, built already")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--ours", type=lambda text: text.split(","), default=["mixed"], help=", ".join(VARIANTS))
    args = parser.parse_args()
    if not set(args.ours) <= set(VARIANTS):
        parser.error(f"--ours takes {', '.join(VARIANTS)}")
    with tempfile.TemporaryDirectory() as binaries:
        if not args.bin:
            programs = ["./cmd/...", "./examples/llama", "./examples/resnet"]
            subprocess.run(["go", "build", "-o", binaries + os.sep, *programs], cwd=ROOT, check=True,
                           env=os.environ | {"CGO_ENABLED": "0"})
        print(processor(), flush=True)
        for name in args.workloads:
            compare(name, args, os.path.abspath(args.bin or binaries))


if __name__ == "__main__":
    main()
