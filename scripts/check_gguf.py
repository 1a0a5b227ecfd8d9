#!/usr/bin/env python3
"""Convert models to GGUF in the working folder, and hold llama.cpp's ids, logits and continuations to transformers'.

    check_gguf.py BIN TEXT [CASE...]

A CASE of grown:NAME has scripts/grow add tokens to that model, and checks the folder and the file that it writes.

llama.cpp's programs must lie beside this Python. .ci/checks/gguf.sh makes each of the RUNS and its NAME-folder,
and builds ./grow.
"""

import json
import re
import subprocess
import sys
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, logging
from transformers.utils import cached_file

AWKWARD = (
    "  Two spaces, I'LL say; he'd've\tgone.\r\n\r\n\n   x  = 1234567 + 3.14159e-10;   12 ٣٤٥ ½²\n"
    "naïve ÿÿ Ελλάδα привет 猫が好き नमस्ते 🙂👩‍👩‍👧 \u00a0\u2003 a\\nb ...!!!\n\n(x) "
    "<|endoftext|><|im_start|>user\nhi <|im_end|> <think>so</think> <|endoftext [PAD703] " + "a" * 70 + " " * 9 + "\n"
)
PROMPT = "Once upon a time, there was a little"
NEW_TOKENS = 24
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }} says:\n{{ m.content }}<|stop|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant says:\n{% endif %}"
)
ENDS = ["<|endoftext|>", "<|im_end|>", "<|stop|>"]

# The root mean square of the logits' errors, as a share of their spread. llama.cpp's GELU is a table in f16.
TOLERANCE = {"f32": 1e-4, "f16": 0.01, "q8_0": 0.12}
GELU_TOLERANCE = 3e-3

# With 6 heads and 2 key-value heads, K is wrong if it is permuted by any other count than its own.
SIZES = dict(num_hidden_layers=2, hidden_size=96, num_attention_heads=6, max_position_embeddings=256)
GROUPED = SIZES | dict(num_key_value_heads=2, intermediate_size=160, rms_norm_eps=0.01)
LINEAR = dict(rope_type="linear", factor=3.0, rope_theta=500.0)
LLAMA3 = dict(
    rope_type="llama3", factor=5.0, low_freq_factor=1.5, high_freq_factor=6.0,
    original_max_position_embeddings=96, rope_theta=300.0,
)
DEFAULT = dict(rope_type="default", rope_theta=200.0)

# Each has its model_type, its tokenizer's split rule, and its config.
RANDOM: dict[str, tuple[str, str, dict[str, Any]]] = {
    "gpt2-untied": ("gpt2", "gpt-2", SIZES | dict(n_inner=80, layer_norm_epsilon=0.01, tie_word_embeddings=False)),
    "llama-biases": ("llama", "smollm", GROUPED | dict(attention_bias=True, mlp_bias=True, rope_parameters=LINEAR)),
    "llama3": ("llama", "llama-bpe", GROUPED | dict(head_dim=24, tie_word_embeddings=True, rope_parameters=LLAMA3)),
    "llama-bytes": ("llama", "bytes", GROUPED | dict(hidden_size=72, rope_parameters=DEFAULT)),
    "qwen2": ("qwen2", "qwen2", GROUPED | dict(tie_word_embeddings=True, rope_parameters=LINEAR)),
    "qwen2-as-llama": ("qwen2", "dbrx", GROUPED | dict(head_dim=32, rope_parameters=LLAMA3)),
    "qwen3": ("qwen3", "qwen2", GROUPED | dict(head_dim=32, rope_parameters=DEFAULT)),
    "qwen3-linear": ("qwen3", "gpt-2", GROUPED | dict(head_dim=8, tie_word_embeddings=True, rope_parameters=LINEAR)),
}
RUNS = ["run", "new-bytes", "new-learned"]
REAL = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"]

# The random models have 7 rows of padding, which these overflow. The last ordinary token is in their vocabularies.
SPECIAL, ORDINARY = ["<|tool|>", "<|/tool|>", "<|im_end|>"], ["gradus", "New York", "猫", *"§1 §2 §3 §4".split(), "y"]
GROWN_PROMPT = "Once <|tool|>gradus in New York<|/tool|>, my 猫 read §4"
GROWN = ["gpt2-untied", "llama-biases", "llama3", "qwen2", "run", "distilbert/distilgpt2"]


def run(*args: Any) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run([str(arg) for arg in args], stdin=subprocess.DEVNULL, capture_output=True, timeout=300)
    assert done.returncode == 0, (args, done.stderr.decode(errors="replace")[-2000:])
    return done


def llama(program: str, *args: Any) -> subprocess.CompletedProcess[bytes]:
    return run(Path(sys.executable).with_name(f"llama-{program}"), "-m", "model.gguf", "--no-escape", *args)


def infer(program: str, prompt: str, *args: Any) -> subprocess.CompletedProcess[bytes]:
    """Run the model with its keys and values in f32, so that only the file's type adds error."""
    exact = "-ctk f32 -ctv f32 -fa off -fit off -c 256 -t 1 --no-warmup".split()
    return llama(program, "-p", prompt, *exact, *args)


def learn_tokenizer(rule: str) -> Tokenizer:
    """Learn merges across the places where rules differ, so that another rule gives other ids."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=rule == "llama-bpe"))
    only_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer, tokenizer.decoder = only_bytes, decoders.ByteLevel()
    lines = Path(sys.argv[2]).read_text()[:3000].splitlines() + re.findall(r"(?s).{1,12}", AWKWARD) * 20
    trainer = trainers.BpeTrainer(
        vocab_size=696, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False, max_token_length=6
    )
    tokenizer.train_from_iterator(lines, trainer)
    state = json.loads(tokenizer.to_str())
    state["model"]["vocab"]["Ġspaces"] = tokenizer.get_vocab_size()  # No merge makes it: only ignore_merges gives it.
    tokenizer = Tokenizer.from_str(json.dumps(state))

    gpt2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
    words = pre_tokenizers.Split(Regex(WORDS % (r"\p{N}" if rule == "qwen2" else r"\p{N}{1,3}")), "isolated")
    steps = {"gpt-2": [gpt2], "smollm": [pre_tokenizers.Digits(individual_digits=True), gpt2]}
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps.get(rule, [words, only_bytes]))
    tokenizer.add_special_tokens(["<|im_start|>", *ENDS])
    tokenizer.add_tokens(["<think>", "</think>"])
    if rule == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if rule == "llama-bpe":
        bos = ("<|im_start|>", tokenizer.token_to_id("<|im_start|>"))
        tokenizer.post_processor = processors.TemplateProcessing(single="<|im_start|> $A", special_tokens=[bos])
    return tokenizer


def make_random(name: str) -> tuple[Any, Tokenizer]:
    """Save a model whose weights are large enough for attention, and so positions, to decide its logits."""
    model_type, rule, settings = RANDOM[name]
    if rule == "bytes":
        tokenizer = Tokenizer.from_file("run-folder/tokenizer.json")
        ids: dict[str, Any] = dict(vocab_size=256, bos_token_id=255, eos_token_id=255)
    else:
        tokenizer = learn_tokenizer(rule)
        ends = [tokenizer.token_to_id(end) for end in ENDS]
        ids = dict(vocab_size=710, bos_token_id=tokenizer.token_to_id("<|im_start|>"), eos_token_id=ends)
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **settings, **ids)).eval()
    for key, weight in model.named_parameters():
        is_gain = weight.dim() == 1 and key.endswith("weight")
        weight.normal_(float(is_gain), 0.15 if weight.dim() == 2 else 0.3)
    model.save_pretrained(name)
    tokenizer.save(f"{name}/tokenizer.json")
    config = dict(tokenizer_class="PreTrainedTokenizerFast", eos_token="<|endoftext|>")
    if rule != "bytes":
        config |= dict(bos_token="<|im_start|>", eos_token="<|stop|>", chat_template=TEMPLATE)
    Path(name, "tokenizer_config.json").write_text(json.dumps(config))
    return model, tokenizer


def check_ids(model: Any, tokenizer: Tokenizer) -> None:
    assert unicodedata.is_normalized("NFC", AWKWARD)  # llama.cpp does not normalize
    Path("awkward.txt").write_bytes(AWKWARD.encode())
    done = llama("tokenize", "--ids", "-f", "awkward.txt")
    got, want = json.loads(done.stdout), tokenizer.encode(AWKWARD).ids
    assert got == want, (got, want)
    ends = {int(id) for id in re.findall(rb"EOG token += (\d+)", done.stderr)}
    assert ends >= set(np.ravel(model.generation_config.eos_token_id)), ends


def greedy_ids(prompt: str, *args: Any) -> list[int]:
    """Return the ids of the prompt and of its continuation, which only llama.cpp's saved state has."""
    state = Path("state.bin")
    state.unlink(missing_ok=True)
    infer("completion", prompt, "--temp", 0, "-n", NEW_TOKENS + 1, "--prompt-cache", state, "--prompt-cache-all", *args)
    _magic, _version, count = np.fromfile(state, "<i4", 3)
    return list(np.fromfile(state, "<i4", count, offset=12).tolist())


def check_continuation(model: Any, ids: list[int]) -> None:
    want = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=NEW_TOKENS)[0].tolist()
    assert len(want) == len(ids) + NEW_TOKENS, "the text ended too soon to show much"
    got = greedy_ids(PROMPT, "-no-cnv")
    assert got == want, (got, want)


def check_template(tokenizer: Tokenizer) -> None:
    want = tokenizer.encode("<|im_start|>user says:\nHello<|stop|><|im_start|>assistant says:\n").ids
    got = greedy_ids("Hello", "--jinja", "-cnv", "-st")
    assert got[: len(want)] == want, (got, want)


def logits_error(want: np.ndarray, prompt: str = PROMPT) -> float:
    infer("debug", prompt, "--save-logits", "--logits-output-dir", "logits")
    got = np.fromfile("logits/llamacpp-model.bin", "<f4")
    return float(np.std(got - want) / np.std(want))


def check_run(name: str, model: Any, ids: list[int]) -> None:
    """Hold the run itself to its export, since the folder and the file could share a mistake."""
    assert AutoTokenizer.from_pretrained(f"{name}-folder").encode(PROMPT) == ids, name
    header = np.array([20240520, 1, len(ids)] + [0] * 253, "<i4")
    Path("prompt.bin").write_bytes(header.tobytes() + np.array(ids, "<u2").tobytes())
    ours = json.loads(run(Path(sys.argv[1], "evaluate"), "-json", "-ckpt", name, "-data", "prompt.bin").stdout)["loss"]
    want = model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item()
    assert abs(ours - want) < 1e-4, (name, ours, want)


def check(name: str) -> None:
    if name in RANDOM:
        model, tokenizer = make_random(name)
    else:
        folder = f"{name}-folder" if name in RUNS else name
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
        # Not AutoTokenizer, which in transformers 5 replaces SmolLM2's split rule by GPT-2's.
        tokenizer = Tokenizer.from_file(cached_file(folder, "tokenizer.json"))
    ids = tokenizer.encode(PROMPT).ids
    logits = model(torch.tensor([ids])).logits[0, -1].numpy()
    if name in RUNS:
        check_run(name, model, ids)
    errors = []
    for kind, tolerance in TOLERANCE.items():
        run(Path(sys.argv[1], "ckpt"), "convert", "-force", "-quantize", kind, name, "model.gguf")
        error = logits_error(logits)
        assert error < max(tolerance, GELU_TOLERANCE * (model.config.model_type == "gpt2")), (name, kind, error)
        errors.append(f"{kind} {error:.1e}")
        if kind == "f32":
            check_ids(model, tokenizer)
            check_continuation(model, ids)
    if name in ("qwen2", "qwen3"):
        check_template(tokenizer)
    print(f"{name}: llama.cpp agrees; the logits' error is {', '.join(errors)}", flush=True)


def check_grown(name: str) -> None:
    if name in RANDOM and not Path(name).exists():
        make_random(name)
    ours = json.loads(run("./grow", name, "grown", "model.gguf", GROWN_PROMPT, json.dumps([SPECIAL, ORDINARY])).stdout)
    tokenizer = AutoTokenizer.from_pretrained("run-folder" if name == "run" else name)
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    tokenizer.add_tokens(ORDINARY)
    exported, ids = AutoTokenizer.from_pretrained("grown"), tokenizer.encode(GROWN_PROMPT)
    in_llama = json.loads(llama("tokenize", "--ids", "-p", GROWN_PROMPT).stdout)
    assert ours["ids"] == ids == exported.encode(GROWN_PROMPT) == in_llama, (name, ours["ids"], ids, in_llama)
    assert exported.get_vocab() == tokenizer.get_vocab(), name
    assert exported.decode(ids, skip_special_tokens=True) == tokenizer.decode(ids, skip_special_tokens=True), name

    model = AutoModelForCausalLM.from_pretrained("grown", dtype=torch.float32).eval()
    want = model(torch.tensor([ids])).logits[0, -1].numpy()
    assert len(want) == len(tokenizer), (name, len(want))
    text = re.sub(r"<\|.*?\|>", "", GROWN_PROMPT)  # llama-debug reads special tokens as text
    without = model(torch.tensor([tokenizer.encode(text)])).logits[0, -1].numpy()
    errors = float(np.std(np.array(ours["logits"]) - want) / np.std(want)), logits_error(without, text)
    tolerance = GELU_TOLERANCE if model.config.model_type == "gpt2" else 1e-4
    assert errors[0] < 1e-4 and errors[1] < tolerance, (name, errors)
    print(f"{name}, grown: the logits' error is {errors[0]:.1e}, and {errors[1]:.1e} in llama.cpp", flush=True)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    for case in sys.argv[3:] or [*RUNS, *RANDOM, *REAL, *(f"grown:{name}" for name in GROWN)]:
        (check_grown if case.startswith("grown:") else check)(case.removeprefix("grown:"))
