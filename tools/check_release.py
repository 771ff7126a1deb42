"""Uses a released program as its users would. It writes into the current folder, and gives the
program only relative paths, so the command may start it under Wine or in another root.

    check_release.py COMMAND...

GODWIT_SKIP may name one of the checks to leave out.
"""

import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import openai
from mock_hub import mock_hub

COMMAND = sys.argv[1:]
DEMO = Path(__file__).resolve().parents[1] / "assets/demo.pth"
PROMPT = "A computer is"
ANSWER = " a machine for performing calculations"
GREEDY = ["-p", PROMPT, "--temperature", "0", "-n", "50"]


def godwit(*arguments: str, given: bytes = b"", status: int = 0) -> str:
    result = subprocess.run(
        [*COMMAND, *arguments], input=given, capture_output=True, timeout=300, check=False
    )
    assert result.returncode == status, result
    return (result.stderr if status else result.stdout).decode()


def expect(wanted: str, text: str) -> None:
    assert wanted in text, f"expected {wanted!r} in {text!r}"


@contextlib.contextmanager
def serving() -> Iterator[str]:
    command = [*COMMAND, "serve", "-m", "demo", "-p", "0", "--until-eof"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        assert server.stdin and server.stderr
        port = None
        for line in server.stderr:
            if found := re.search(rb"Listening on http://[\d.]+:(\d+)", line):
                port = found[1].decode()
            if port and b"Serving demo" in line:
                break
        assert port, "the server did not start"
        try:
            yield port
            server.communicate(timeout=60)  # This closes its input.
        finally:
            server.kill()
        assert server.returncode == 0


def generates_text() -> None:
    text = godwit("generate", "-m", "demo", *GREEDY)
    expect(ANSWER, text)
    assert "\r" not in text


def passes_its_check() -> None:
    expect("Every check passed", godwit("check", "--device", "cpu"))


def takes_unicode_arguments() -> None:
    text = "塍鹬 é 🐦"
    assert json.loads(godwit("tokenize", "-m", "demo", given=text.encode())) == list(text.encode())
    expect("没有.pth does not exist", godwit("inspect", "-m", "没有.pth", status=1))


def replaces_a_saved_state() -> None:
    Path("状态").mkdir()
    for _ in range(2):
        godwit("generate", "-m", "demo", *GREEDY, "--save-state", "状态/一.state")
    assert os.listdir("状态") == ["一.state"]
    godwit("generate", "-m", "demo", *GREEDY, "--state", "状态/一.state")


def converts_a_model() -> None:
    godwit("convert", "-m", "demo", "-o", "模型.st")
    expect(ANSWER, godwit("generate", "-m", "模型.st", *GREEDY))


def resumes_a_batch() -> None:
    body = {"model": "demo", "prompt": PROMPT, "temperature": 0, "max_tokens": 50}
    lines = [
        {"custom_id": n, "method": "POST", "url": "/v1/completions", "body": body} for n in "ab"
    ]
    for count in (1, 2):
        Path("批.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines[:count]))
        godwit("batch", "-m", "demo", "-i", "批.jsonl", "-o", "果.jsonl")
        assert Path("果.jsonl").read_bytes().count(ANSWER.encode()) == count


def pulls_into_a_chinese_folder() -> None:
    Path("hub/owner/model").mkdir(parents=True)
    shutil.copy(DEMO, "hub/owner/model")
    os.environ["HF_HUB_CACHE"] = "我的模型"
    with mock_hub(Path("hub")) as os.environ["HF_ENDPOINT"]:
        godwit("pull", "hf:owner/model/demo.pth")
    (file,) = Path("我的模型").glob("*/snapshots/*/demo.pth")
    assert file.read_bytes() == DEMO.read_bytes()
    expect(ANSWER, godwit("generate", "-m", "hf:owner/model/demo.pth", *GREEDY))
    godwit("rm", "hf:owner/model/demo.pth")
    assert not list(Path("我的模型").glob("models--*"))


def serves_the_openai_client() -> None:
    with serving() as port:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
        stream = client.completions.create(
            model="demo", prompt=PROMPT, temperature=0, max_tokens=50, stream=True
        )
        expect(ANSWER, "".join(chunk.choices[0].text for chunk in stream))
        reply = client.chat.completions.create(
            model="demo", messages=[{"role": "user", "content": "你好"}], max_tokens=5
        )
        assert reply.choices[0].message.content
        client.close()
        expect("cannot listen", godwit("serve", "-m", "demo", "-p", port, status=1))


def serves_while_nothing_reads_its_log() -> None:
    with serving() as port:
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)
        for _ in range(1000):  # Their lines are more than a pipe holds.
            connection.request("GET", "/v1/models")
            expect("demo", connection.getresponse().read().decode())
        connection.close()


CHECKS: list[Callable[[], None]] = [
    generates_text,
    passes_its_check,
    takes_unicode_arguments,
    replaces_a_saved_state,
    converts_a_model,
    resumes_a_batch,
    pulls_into_a_chinese_folder,
    serves_the_openai_client,
    serves_while_nothing_reads_its_log,
]

if __name__ == "__main__":
    os.environ["XDG_DATA_HOME"] = "数据"
    for check in CHECKS:
        if check.__name__ == os.environ.get("GODWIT_SKIP"):
            continue
        check()
        print("It", check.__name__.replace("_", " "), flush=True)
