#!/usr/bin/env python3
"""Write a tiny tokenizer, and what transformers makes of conversations with each template. Run it in this folder."""

import datetime
import json
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

TEXT = (
    "The sky is blue.\n\nThe sea is green...\nWhat is the sky? It is blue, and the user knows. "
    "assistant system A: Q: 12 + 30\n\n"
)
WORDS = r"[^\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+\n*|\s*\n+|\s+(?!\S)|\s+"
PLAIN = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}"
    "Assistant:{% generation %} {{ m.content + eos_token }}{% endgeneration %}"
    "{% else %}{{ m.role | capitalize + ': ' + m.content + '\n\n' }}{% endif %}{% endfor %}"
)


def turns(*contents: str) -> list[dict[str, Any]]:
    return [{"role": "assistant" if i % 2 else "user", "content": content} for i, content in enumerate(contents)]


CHATS: list[dict[str, Any]] = [
    {"messages": turns("What is the sky? ", "blue")},
    {"messages": turns("The sky is blue.", "...and the sea is green.")},
    {"messages": turns("12 + 30\n", "42")},
    {"messages": turns("blue", "blue", "blue", "", "語 😀", "é\n")},
    {
        "messages": [
            {"role": "system", "content": "Be brief."},
            *turns("The sea?", "<think>wet</think>green", "The sky?", "<think>up</think>blue"),
        ]
    },
    {"messages": turns("The sea?", "green", "Thanks.")},
]
CALL = {
    "type": "function",
    "function": {
        "name": "look",
        "arguments": {"zoom": 2.0, "at": 'the "sky" <é>\n', "far": [1, None, True], "tiny": 1e-7},
    },
}
WITH_TOOLS = {
    "tools": [
        {
            "type": "function",
            "function": {"name": "look", "parameters": {"required": [], "properties": {"zoom": {}, "at": {}}}},
        }
    ],
    "messages": [
        *turns("The sky?"),
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "blue"},
        {"role": "assistant", "content": "It is blue."},
    ],
}


def main() -> None:
    words = Tokenizer(models.BPE())
    words.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    words.decoder = decoders.ByteLevel()
    special = ["<|begin|>", "<|end|>", "<|turn|>", "<|done|>"]
    words.train_from_iterator(
        [TEXT],
        trainers.BpeTrainer(
            vocab_size=330,
            special_tokens=special,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        ),
    )
    words.add_tokens(["<think>", "</think>"])
    words.post_processor = processors.TemplateProcessing(single="<|begin|> $A", special_tokens=[("<|begin|>", 0)])
    roles = {"bos_token": "<|begin|>", "eos_token": "<|end|>", "pad_token": "<|end|>"}
    Path("tokenizer.json").write_text(words.to_str() + "\n")
    Path("tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", **roles}) + "\n")
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, **roles)

    lines = []
    for name, source in {"": PLAIN, **{path.name: path.read_text() for path in sorted(Path().glob("*.jinja"))}}.items():
        for chat in CHATS + [WITH_TOOLS] * (name == "tools.jinja"):
            made = tokenizer.apply_chat_template(
                chat["messages"],
                tools=chat.get("tools"),
                chat_template=source,
                return_dict=True,
                return_assistant_tokens_mask=True,
                strftime_now=datetime.date(2024, 7, 26).strftime,
            )
            case = {
                "template": name,
                "record": chat,
                "ids": made["input_ids"],
                "mask": "".join(map(str, made["assistant_masks"])),
            }
            lines.append(json.dumps(case, separators=(",", ":"), ensure_ascii=False) + "\n")
    Path("expected.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
