#!/usr/bin/env python3
"""Serve a real instruct model with examples/chat-service, and hold its answers to those of generate.

    check_service.py BIN SERVICE
"""

import json
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "Answer in one short sentence."
ANSWERS = {"What is the capital of France?": "Paris", "What is the capital of Italy?": "Rome"}


def ask(url: str, question: str) -> list[dict]:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, json.dumps({"messages": messages, "temperature": 0}).encode(), timeout=120) as response:
        return [json.loads(line) for line in response]


def main() -> None:
    binaries, program = sys.argv[1:]
    serve = [program, "-ckpt", MODEL, "-listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as service:
        try:
            assert service.stderr
            line = service.stderr.readline()
            assert "listening on http://127.0.0.1:" in line, line
            with ThreadPoolExecutor() as clients:
                answers = list(clients.map(lambda question: ask(line.split()[-1], question), ANSWERS))
        finally:
            service.terminate()
    for (question, word), pieces in zip(ANSWERS.items(), answers, strict=True):
        command = [f"{binaries}/generate", "-ckpt", MODEL, "-chat", "-system", SYSTEM, "-prompt", question,
                   "-temperature", "0", "-json"]
        want = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        text = "".join(piece["text"] for piece in pieces)
        assert word in text and text == want["text"] and len(pieces) > 2, (pieces, want)
        assert pieces[-1]["ids"] == want["ids"] and pieces[-1]["reason"] == "end_of_text", (pieces, want)
        print("ok  ", repr(text))


if __name__ == "__main__":
    main()
