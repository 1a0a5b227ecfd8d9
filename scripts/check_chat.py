#!/usr/bin/env python3
"""Hold conversations' ids to apply_chat_template's, and their trained tokens to the answers, with real templates.

    check_chat.py EXAMPLES

EXAMPLES is scripts/examples, built. The templates are SmolLM2's own and TRL's copies of Qwen's and Llama's,
all with SmolLM2's tokenizer and the special tokens that they need.
"""

import datetime
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML = r"<\|im_start\|>assistant\n(.*?<\|im_end\|>)"
LLAMA = r"assistant<\|end_header_id\|>\n\n(.*?<\|eo[tm]_id\|>)"
ANSWERS = {
    "qwen2": CHATML,
    "qwen2_5": CHATML,
    "qwen3": CHATML,
    "qwen3_instruct_2507": CHATML,
    "llama3": LLAMA,
    "llama3_1": LLAMA,
    "llama3_2": LLAMA,
}


def turns(*contents: str) -> list[dict[str, Any]]:
    return [{"role": "assistant" if i % 2 else "user", "content": content} for i, content in enumerate(contents)]


CHATS: list[dict[str, Any]] = [
    {"messages": turns("Name a colour: ", "Teal")},
    {"messages": turns("It ends here.", "...or does it?")},
    {"messages": turns("Add 1250 and 17\n", "1267", " Again, in 漢字 😀", "千二百六十七 \n", "Thanks")},
    {
        "messages": [
            {"role": "system", "content": "Be brief."},
            *turns("Why?", "<think>\nHm.\n</think>\n\nBecause.", "And?", "<think>\nSo.\n</think>\n\nNo more."),
        ]
    },
]
CALL = {
    "type": "function",
    "function": {"name": "weather", "arguments": {"town": "Århus <DK>", "days": 2.0, "brief": True}},
}
WITH_TOOLS = {
    "tools": [
        {
            "type": "function",
            "function": {
                "name": "weather",
                "description": "A forecast",
                "parameters": {"type": "object", "required": []},
            },
        }
    ],
    "messages": [
        *turns("Rain?"),
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "wet"},
        {"role": "assistant", "content": "Yes."},
        *turns("Snow?", "No."),
    ],
}


def check(program: str, folder: Path, name: str, template: str, answer: str, *arguments: str) -> None:
    words = Tokenizer.from_file(str(folder / "tokenizer.json"))  # transformers would drop its splitting of digits
    config = json.loads((folder / "tokenizer_config.json").read_text())
    theirs = PreTrainedTokenizerFast(
        tokenizer_object=words, bos_token=config["bos_token"], eos_token=config["eos_token"]
    )
    chats = CHATS + [WITH_TOOLS] * ("tool_calls" in template)
    lines = "".join(json.dumps(chat) + "\n" for chat in chats)
    printed = subprocess.run(
        [program, str(folder), "-", *arguments], input=lines, text=True, stdout=subprocess.PIPE, check=True
    ).stdout
    for chat, ours in zip(chats, map(json.loads, printed.splitlines()), strict=True):
        text = theirs.apply_chat_template(
            chat["messages"],
            tools=chat.get("tools"),
            chat_template=template,
            tokenize=False,
            strftime_now=datetime.date(2024, 7, 26).strftime,
        )
        want = words.encode(text, add_special_tokens=False)
        spans = [match.span(1) for match in re.finditer(answer, text, re.DOTALL)]
        assert len(spans) == sum(message["role"] == "assistant" for message in chat["messages"]), (name, text)
        assert ours["IDs"] == want.ids, (name, text, words.decode(ours["IDs"], skip_special_tokens=False))
        assert ours["Trained"] == [
            any(first < end and last > start for start, end in spans) for first, last in want.offsets
        ], (name, text)
    print(f"{name}: {len(chats)} conversations have the ids of transformers, and train on their answers")


def main() -> None:
    program = sys.argv[1]
    for file in ("tokenizer.json", "tokenizer_config.json"):
        model = Path(hf_hub_download(MODEL, file)).parent
    check(program, model, MODEL, json.loads((model / "tokenizer_config.json").read_text())["chat_template"], CHATML)

    trl = importlib.util.find_spec("trl")
    assert trl and trl.origin, "TRL is not installed"
    words = Tokenizer.from_file(str(model / "tokenizer.json"))
    words.add_special_tokens(
        ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>", "<|python_tag|>"]
    )
    words.add_tokens(["<think>", "</think>"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        words.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(
            json.dumps({"bos_token": "<|begin_of_text|>", "eos_token": "<|endoftext|>"})
        )
        for name, answer in ANSWERS.items():
            path = Path(trl.origin).parent / "chat_templates" / f"{name}.jinja"
            check(program, folder, name, path.read_text(), answer, str(path))


if __name__ == "__main__":
    main()
