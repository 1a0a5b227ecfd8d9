"""Tries the commands on the files of docs/limits.md. Needs Linux, and only Python's own library.

    check_limits.py refusals BIN WORK   each bad file gets one line and exit 1, under caps on memory and time
    check_limits.py growth BIN WORK     prints time and memory at 1, 10 and 100 times the usual sizes; needs GNU time

BIN has the built commands, and WORK is an empty folder.
"""

import gzip
import json
import math
import os
import random
import re
import resource
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

MIB = 1 << 20
MEMORY_CAP, CPU_SECONDS_CAP = 768 * MIB, 10
ROOT = Path(__file__).resolve().parent.parent
REFERENCE = ROOT / "cmd/verify/internal/verify/reference"
CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
SMALL_RUN = ["-layers", "1", "-heads", "1", "-width", "8", "-context", "16", "-sample-every", "0"]
BYTE_LEVEL = '"pre_tokenizer":{"type":"ByteLevel"}}'

Shapes = dict[str, list[int]]


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))


def run(*command: str) -> tuple[int, str, str]:
    done = subprocess.run(
        [*command, "-threads", "2"], stdin=subprocess.DEVNULL, capture_output=True, preexec_fn=cap, timeout=120
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def succeeds(*command: str) -> str:
    status, out, err = run(*command)
    assert status == 0 and not CONTROL_CODES.search(out + err), f"{command}: exit {status}: {out + err!r}"
    return out


def refuses(cause: str, name: str, *command: str) -> None:
    """Expects one printable line that has the file's name and the cause."""
    status, _, err = run(*command)
    one_line = err.count("\n") == 1 and len(err) < 500 and not CONTROL_CODES.search(err)
    assert status == 1 and one_line and name in err and cause in err, f"{command}: exit {status}: {err[:900]!r}"
    print(err, end="")


def write(name: str, contents: bytes | str) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def with_words(file: bytes, first: int, *words: int) -> bytes:
    return file[: 4 * first] + struct.pack(f"<{len(words)}i", *words) + file[4 * (first + len(words)) :]


def framed(header: str) -> bytes:
    return struct.pack("<Q", len(header)) + header.encode()


def safetensors(shapes: Shapes) -> bytes:
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}
    return framed(json.dumps(header, separators=(",", ":"))) + bytes(end)


def gpt2_shapes(layers: int) -> Shapes:
    shapes = {"wte.weight": [256, 4], "wpe.weight": [16, 4], "ln_f.weight": [4], "ln_f.bias": [4]}
    block = {"ln_1": [4], "ln_2": [4], "attn.c_attn": [4, 12], "attn.c_proj": [4, 4], "mlp.c_fc": [4, 16]}
    for layer in range(layers):
        for name, shape in (block | {"mlp.c_proj": [16, 4]}).items():
            shapes |= {f"h.{layer}.{name}.weight": shape, f"h.{layer}.{name}.bias": shape[-1:]}
    return shapes


def config(**changes: int) -> str:
    sizes = {"vocab_size": 256, "n_positions": 16, "n_embd": 4, "n_head": 1, "n_layer": 1}
    return json.dumps({"model_type": "gpt2"} | sizes | changes)


def folder(name: str, settings: str, weights: bytes | None = None) -> str:
    write(f"{name}/config.json", settings)
    write(f"{name}/model.safetensors", safetensors(gpt2_shapes(1)) if weights is None else weights)
    return name


def sharded(name: str, shards: list[str]) -> str:
    write(f"{name}/config.json", config())
    write(f"{name}/model.safetensors.index.json", json.dumps({"weight_map": dict(enumerate(shards))}))
    return name


def crc32c(text: bytes) -> str:
    crc = 0xFFFFFFFF
    for byte in text:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return f"{crc ^ 0xFFFFFFFF:08x}"


def newest_save(name: str) -> Path:
    """Copies the folder `run`, and returns the copy's newest save."""
    return max(Path(shutil.copytree("run", name)).glob("save-*"))


def forged(name: str, change: Callable[[dict[str, Any]], object]) -> str:
    """Returns a run whose manifest is changed, but has the right checksum."""
    path = newest_save(name) / "manifest.json"
    manifest = json.loads(path.read_text())
    change(manifest["save"])
    manifest["crc32c"] = crc32c(json.dumps(manifest["save"], separators=(",", ":")).encode())
    path.write_text(json.dumps(manifest))
    return name


def wrong_files() -> None:
    model, state = ((REFERENCE / name).read_bytes() for name in ("model.bin", "debug_state.bin"))
    weights, most = safetensors(gpt2_shapes(1)), 2**31 - 1
    anywhere = [
        ("empty", b""),
        ("HTML", b"<!DOCTYPE html>\n<html><body>Not found</body></html>"),
        ("Git LFS", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
        ("token file", with_words(bytes(1028), 0, 20240520, 1, 2)),
    ]
    models = [
        ("cut short", model[: len(model) // 2]),
        ("cut short", weights[: len(weights) // 2]),
        ("debug state", state),
        ("must be from", with_words(model, 2, *[most] * 6)),
        ("cut short", with_words(model, 2, 1 << 22, 1 << 22, 1024, 1, 1 << 16, 1 << 22)),
        ("claims a header", b"\xff" * 8 + weights[8:]),
    ]
    for i, (cause, contents) in enumerate(anywhere + models):
        name = write(f"model{i}.bin", contents)
        refuses(cause, name, "ckpt", "info", name)
        refuses(cause, name, "ckpt", "convert", name, "out.bin")
        refuses(cause, name, "train", "-ckpt", name)
        refuses(cause, name, "generate", "-ckpt", name)
        refuses(cause, name, "evaluate", "-ckpt", name, "-data", "text.txt")
        refuses(cause, name, "verify", "-ckpt", name)
    assert not Path("out.bin").exists() and not Path("runs").exists(), "a refusal left files behind"
    for i, (cause, contents) in enumerate([*anywhere, ("cut short", weights[:-9]), ("checkpoint", model)]):
        refuses(cause, "model.safetensors", "ckpt", "info", folder(f"wrong{i}", config(), contents))
    states = [
        ("cut short", state[: len(state) // 2]),
        ("checkpoint", model),
        ("is not from 1 to", with_words(state, 2, most, most)),
    ]
    for i, (cause, contents) in enumerate(anywhere + states):
        name = write(f"state{i}.bin", contents)
        refuses(cause, name, "verify", "-state", name, "-ckpt", str(REFERENCE / "model.bin"))
    refuses("another model", "state.bin", "verify", "-state", write("state.bin", state), "-ckpt", "good")


def large_models() -> None:
    empty = '{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
    deep = "[" * 100_000 + "]" * 100_000
    headers = [
        ("outside the limits", '{"a":0}' + " " * 32 * MIB),
        ("262144 tensors", "{" + ",".join(f'"{i}":{empty}' for i in range(2**18 + 1)) + "}"),
        ("65536 keys", '{"__metadata__":{' + ",".join(f'"{i}":""' for i in range(2**16 + 1)) + "}}"),
        ("33 axes", '{"a":' + empty.replace("[0]", str([0] * 33)) + "}"),
        ("impossible shape", '{"a":' + empty.replace("[0]", str([2**40] * 2)) + "}"),
        ("not valid JSON", '{"a":' + deep + "}"),
    ]
    for i, (cause, header) in enumerate(headers):
        name = write(f"header{i}.safetensors", framed(header))
        refuses(cause, name, "ckpt", "info", name)
    configs = [
        ("number of layers", config(n_layer=4097)),
        ("width", config(n_embd=2**16 + 1)),
        ("vocabulary", config(vocab_size=2**22 + 1)),
        ("calls for", config(n_layer=4096, n_embd=2**16, vocab_size=2**22, n_positions=2**22)),
        ("8 MiB", config() + " " * 8 * MIB),
        ("depth", '{"a":' + deep + "}"),
    ]
    for i, (cause, settings) in enumerate(configs):
        refuses(cause, "config" + str(i), "generate", "-ckpt", folder(f"config{i}", settings))
    refuses("to 512", "index.json", "ckpt", "info", sharded("many", [f"s{i}" for i in range(513)]))
    for shard in ("../good/model.safetensors", str(Path("good/model.safetensors").resolve()), "..", "a\\..\\..\\b"):
        refuses("its own folder", "index.json", "ckpt", "info", sharded("outside", [shard]))
    write(folder("wordy", config()) + "/tokenizer.json", " " * (64 * MIB + 1))
    refuses("64 MiB", "tokenizer.json", "generate", "-ckpt", "wordy")
    os.mkfifo(folder("piped", config()) + "/tokenizer.json")
    refuses("pipe", "tokenizer.json", "generate", "-ckpt", "piped")


def bad_runs() -> None:
    succeeds("train", *SMALL_RUN, "-steps", "2", "-save-every", "1", "-out", "run")
    for name in ("model.safetensors", "optimizer.safetensors", "manifest.json"):
        path = newest_save("flipped-" + name) / name
        contents = bytearray(path.read_bytes())
        contents[len(contents) // 2] ^= 1
        path.write_bytes(contents)
        earlier = str(min(path.parent.parent.glob("save-*")))
        refuses("use " + earlier, name, "train", "-resume", str(path.parent.parent), "-steps", "3")
        assert "step 3: saved" in succeeds("train", "-resume", earlier, "-steps", "3")
    for name, cause, text in (("long", "4 MiB", " " * (4 * MIB + 1)), ("deep", "limit of 64", "[" * 65)):
        (newest_save(name) / "manifest.json").write_text(text)
        refuses(cause, "manifest.json", "train", "-resume", name)
    best = newest_save("flipped-best").with_name("best")
    (best / "model.safetensors").write_bytes((best / "model.safetensors").read_bytes()[:-4] + b"flip")
    refuses("checksum", "model.safetensors", "generate", "-ckpt", str(best))
    huge = {"layers": 512, "width": 2**16, "vocab": 2**22}
    changes: list[tuple[str, Callable[[dict[str, Any]], object]]] = [
        ("may not be called", lambda save: save["files"][0].update(name="../../text.txt")),
        ("limit of 1024", lambda save: save["files"].extend([{}] * 1024)),
        ("number of layers", lambda save: save["model"].update(layers=4097)),
        ("describes", lambda save: save["model"].update(huge)),
        ("describes", lambda save: save["model"].update(huge, density=0.1, block=1)),
    ]
    for i, (cause, change) in enumerate(changes):
        name = forged(f"forged{i}", change)
        refuses(cause, name, "generate", "-ckpt", name)
        refuses(cause, name, "train", "-resume", name, "-steps", "3")
    link = newest_save("linked").with_name("loss.png")
    link.unlink()
    link.symlink_to("../text.txt")
    refuses("is a link", "loss.png", "train", "-resume", "linked", "-steps", "3")


def large_data() -> None:
    endless = gzip.compress(b"a b " * (MIB // 4)) * 129
    parquet = (ROOT / "data/testdata/latin.parquet").read_bytes()
    page = b"\x15\x04\x15\xfe\xff\xff\xff\x0f\x15\x02\x00"  # a header that asks for 2 GiB
    shape = b"{'descr': '<i8', 'fortran_order': False, 'shape': (1000000000000,), }\n"
    files = [
        ("128 MiB", "line.jsonl.gz", gzip.compress(b'{"text":"') + endless),
        ("128 MiB", "array.json.gz", gzip.compress(b'[{"text":"') + endless),
        ("32 MiB", "row.csv.gz", gzip.compress(b'id,text\n1,"') + endless),
        ("separators", "cells.csv", b"id,text\n" + b"," * 20 * MIB),
        ("window", "window.zst", b"\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00a"),
        ("page is larger", "page.parquet", parquet[:4] + page + parquet[4 + len(page) :]),
        ("32 MiB", "footer.parquet", parquet[:-8] + b"\xff\xff\xff\x7fPAR1"),
        ("cut short", "cut.parquet", parquet[:-20]),
        ("header counts", "ids.npy", b"\x93NUMPY\x01\x00" + struct.pack("<H", len(shape)) + shape + bytes(80)),
        ("depth", "deep.jsonl", b'{"text":"a"}\n{"text":"a","b":' + b"[" * 100_000),
        ("16 MiB", "word.txt", b"a" * 17 * MIB),
        ("damaged", "named.bin", with_words(bytes(1028), 0, 20240520, 1, 2, 0x64617267, 1, *[-1] * 251)),
        ("decompress", "cut.txt.gz", gzip.compress(b"a b " * 1000)[:-9]),
        ("header counts", "tokens.bin", with_words(bytes(1028), 0, 20240520, 1, 2**31 - 1)),
    ]
    for cause, name, contents in files:
        refuses(cause, name, "tokenize", "-o", "out.bin", write(name, contents))
    question = b'{"ctx":"a","label":0,"endings":[' + b'"",' * 300_000 + b'""]}'
    for cause, contents in [("256 MiB", question * 9), ("1 MiB", question.replace(b'""', b'"ab"'))]:
        refuses(cause, "many.jsonl", "evaluate", "-ckpt", "good", "-choices", write("many.jsonl", contents))
    refuses("1 MiB", "word.txt", "generate", "-ckpt", "good", "-prompt-file", "word.txt")
    refuses("too long", "word.txt", "verify", "-losses", "word.txt")


def tokenizer_files() -> None:
    deep, vocab = "[" * 100_000, json.dumps({"a": 0, "b": 1, "ab": 2})
    files = [
        ("tokenizer.json", "depth", '{"a":' + deep),
        ("tokenizer.json", "2097152", '{"model":{"type":"BPE","vocab":{"a":2000000000},"merges":[]},' + BYTE_LEVEL),
        ("vocab.json", "2097152", '{"a":2000000000,"b":1,"ab":2}'),
        ("merges.txt", "not two tokens", "a" * 20 * MIB),
        ("added_tokens.json", "depth", '{"a":' + deep),
        ("tokenizer_config.json", "depth", '{"a":' + deep),
        ("special_tokens_map.json", "depth", '{"a":' + deep),
        ("generation_config.json", "depth", '{"a":' + deep),
    ]
    for i, (name, cause, contents) in enumerate(files):
        write(f"tokenizer{i}/vocab.json", vocab)
        write(f"tokenizer{i}/merges.txt", "a b\n")
        write(f"tokenizer{i}/{name}", contents)
        refuses(cause, name, "tokenize", "-tokenizer", f"tokenizer{i}", "-o", "out.bin", "text.txt")
    write(folder("sampled", config()) + "/generation_config.json", '{"do_sample":true,"top_p":7}')
    refuses("top_p", "generation_config.json", "generate", "-ckpt", "sampled")
    for i in range(33):
        write(folder("templates", config()) + f"/additional_chat_templates/t{i}.jinja", "a")
    status, _, err = run("ckpt", "convert", "templates", "converted")
    assert status == 0 and "not carried over" in err and "32 templates" in err, err


def conversations() -> None:
    turn = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    nested = json.loads("[" * 60 + "]" * 60)
    records = [
        ("2000", {"messages": turn * 1001}),
        ("16 MiB", {"messages": [turn[0] | {"content": "a " * 9 * MIB}, turn[1]]}),
        ("limit of 50", {"messages": turn, "tools": nested}),
    ]
    for i, (cause, record) in enumerate(records):
        name = write(f"chats{i}.jsonl", json.dumps(record))
        refuses(cause, name, "evaluate", "-ckpt", "good", "-data", name)
    chats = write("chats.jsonl", json.dumps({"messages": turn}))
    loop = "{% for i in range(100000) %}"
    templates = [
        ("256 KiB", "a" * MIB),
        ("100 deep", "{{" + "(" * 1000 + "1" + ")" * 1000 + "}}"),
        ("100 deep", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
        ("limit of 100000", "{{ range(1000000000) }}"),
        ("4 MiB", "{{ 'a' * 2000000000 }}"),
        ("limit of 3s", loop * 3 + "{% endfor %}" * 3),
    ]
    for i, (cause, template) in enumerate(templates):
        name = write(f"template{i}.jinja", template)
        refuses(cause, name, "evaluate", "-ckpt", "good", "-data", chats, "-chat-template", name)


def adapters() -> None:
    layer = "base_model.model.transformer.h.0.mlp.c_fc"
    weights = safetensors({f"{layer}.lora_A.weight": [2, 4], f"{layer}.lora_B.weight": [16, 2]})

    def adapter(name: str, weights: bytes, padding: int = 0, **changes: object) -> str:
        settings = {"peft_type": "LORA", "base_model_name_or_path": "good", "r": 2} | changes
        write(f"{name}/adapter_config.json", json.dumps(settings) + " " * padding)
        write(f"{name}/adapter_model.safetensors", weights)
        return name

    succeeds("generate", "-n", "1", "-ckpt", adapter("adapter", weights))
    for cause, name in [
        ("8 MiB", adapter("adapter-long", weights, 8 * MIB)),
        ("rank", adapter("adapter-rank", weights, r=2**31 - 1)),
        ("cut short", adapter("adapter-cut", weights[:-9])),
        ("adapter itself", adapter("adapter-loop", weights, base_model_name_or_path="adapter-loop")),
    ]:
        refuses(cause, name, "generate", "-ckpt", name)


def flag_files() -> None:
    refuses("1 MiB", "long.yaml", "train", "-config", write("long.yaml", "#" * (MIB + 1)))
    refuses("depth", "deep.yaml", "train", "-config", write("deep.yaml", "data: " + "[" * 100_000))
    # Each list has nine of the one before, and must not be expanded.
    lists = ["&a0 [x]"] + [f"&a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 30)]
    status, _, err = run("train", "-config", write("aliases.yaml", f"data: [{', '.join(lists)}]"))
    assert status == 2 and "aliases.yaml:1: data needs one value" in err, err


def many_words() -> None:
    """No word comes twice, and keeping them all would take more than the cap."""
    letters = bytes(32 if b == 0 else 97 + b % 26 for b in range(256))
    text = write("words.txt", random.Random(1).randbytes(40 * MIB).translate(letters))
    assert json.loads(succeeds("tokenize", "-learn", "8192", "-o", "learned", "-json", text))["sampled"]
    refuses("16 MiB", "word.txt", "tokenize", "-learn", "8192", "-o", "unlearned", write("word.txt", b"a" * 17 * MIB))


def control_codes() -> None:
    """A model learns a terminal's codes, in files that have them in their names."""
    code = "\x1b[2J\x9b"
    text = write(code + ".txt", code * 500)
    flags = ["-sample-every", "400", "-steps", "400", "-lr", "0.01", "-data", text, "-out", code]
    assert r"\x1b[2J" in succeeds("train", *SMALL_RUN, *flags).partition("--- sample")[2]
    for form in ([], ["-json"]):
        assert "1b[2J" in succeeds("generate", "-ckpt", code, "-prompt", code, "-temperature", "0", "-n", "30", *form)
        succeeds("ckpt", "info", code, *form)
        succeeds("tokenize", "-o", f"{code}{len(form)}.bin", text, *form)
    refuses("not a model", r"\x1b[2J", "ckpt", "info", text)


def refusals() -> None:
    of_models = (wrong_files, large_models, tokenizer_files, adapters, bad_runs)
    for check in (*of_models, large_data, conversations, flag_files, many_words, control_codes):
        check()


def with_tensors(count: int) -> list[str]:
    extra: Shapes = {f"extra.{i}": [1] for i in range(count - 16)}
    return ["generate", "-n", "1", "-ckpt", folder(f"tensors{count}", config(), safetensors(gpt2_shapes(1) | extra))]


def with_layers(count: int) -> list[str]:
    name = folder(f"layers{count}", config(n_layer=count), safetensors(gpt2_shapes(count)))
    return ["generate", "-n", "1", "-ckpt", name]


def with_shards(count: int) -> list[str]:
    name = sharded(f"shards{count}", [f"s{i}" for i in range(count)])
    for i in range(count):
        shapes = {f"extra.{i}.{j}": [1] for j in range(100)} | (gpt2_shapes(1) if i == 0 else {})
        write(f"{name}/s{i}", safetensors(shapes))
    return ["generate", "-n", "1", "-ckpt", name]


def with_saves(count: int) -> list[str]:
    name = f"saves{count}"
    succeeds("train", *SMALL_RUN, "-steps", "1", "-out", name)
    for serial in range(2, count + 1):
        shutil.copytree(f"{name}/save-0001-step-1", f"{name}/save-{serial:04}-step-1")
    return ["train", "-resume", name, "-steps", "2"]


def growth() -> None:
    usual_sizes = {with_tensors: 600, with_layers: 36, with_shards: 5, with_saves: 2}
    for make, usual in usual_sizes.items():
        for size in (usual, 10 * usual, 100 * usual):
            # A child of ours would start with our own peak of memory.
            command = ["/usr/bin/time", "-f", "%U %S %M", *make(size)]
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            user, system, kib = map(float, done.stderr.splitlines()[-1].split())
            print(f"{size:9,} {make.__name__[5:]:8}{user + system:6.2f} s of CPU {kib / 1024:6.0f} MiB")


def main() -> None:
    mode, commands, work = sys.argv[1:]
    os.environ.update(PATH=f"{Path(commands).resolve()}:{os.environ['PATH']}", HF_HUB_OFFLINE="1")
    os.environ["GOMAXPROCS"] = "2"  # the stack of each thread counts towards the cap
    os.chdir(work)
    write("text.txt", "Once upon a time. " * 100)
    succeeds("evaluate", "-ckpt", folder("good", config()), "-data", "text.txt")
    {"refusals": refusals, "growth": growth}[mode]()


if __name__ == "__main__":
    main()
