"""What the server keeps on disk: through restarts, kills, a full disk and later releases."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from ai00_client import ROOT
from scripted import COMPARE, DEGREES, VERDICT, WEATHER, write_scripted_model
from serving import EXACT, ask
from tensors import write_random_model

STATES, TEXT, CHAT, RESPOND = (
    "/v1/states",
    "/v1/completions",
    "/v1/chat/completions",
    "/v1/responses",
)
GREEDY = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}
SAMPLES = ROOT / "tests/data/version-1"


def kill(server):
    server.process.kill()
    server.process.wait()


def ids(server):
    return [record["id"] for record in server.get(STATES).json()["data"]]


def error_of(reply):
    return reply.status, reply.json()["error"]["code"]


def test_after_a_kill_a_question_about_50000_tokens_reads_only_itself(serve, tmp_path):
    write_random_model(tmp_path / "world.st")
    document = {"role": "system", "content": " ".join(f"Bird {n} flew." for n in range(11_000))}
    question = {"messages": ask("Which bird flew?"), "logprobs": True} | GREEDY
    first = serve("-m", "world.st", *EXACT)
    assert first.call(STATES, id="log", messages=[document])["tokens"] > 50_000
    kill(first)

    server = serve("-m", "world.st", *EXACT)
    reply = server.call(CHAT, model="world@log", **question)
    assert server.metric("read_tokens_total") == reply["usage"]["prompt_tokens"] < 20
    question["messages"].insert(0, document)
    assert reply["choices"] == server.call(CHAT, **question)["choices"]


@pytest.mark.parametrize("flags", [[], ["--data-dir", "open"]])
def test_the_folder_is_made_when_needed_and_is_private(serve_demo, tmp_path, flags):
    (tmp_path / "open").mkdir()
    folder = tmp_path / ("open" if flags else "data/godwit")
    server = serve_demo(*flags, umask=0)
    server.call(RESPOND, input="A", max_output_tokens=1)
    assert ids(server) == [] and not list(folder.glob("*"))
    server.call(STATES, id="x", prompt="A")
    made = [*folder.rglob("*"), *([] if flags else [folder])]
    assert len(made) >= 3 and all(path.stat().st_mode & 0o77 == 0 for path in made)


def test_a_full_quota_refuses_and_drops_nothing(serve_demo):
    size = serve_demo("--data-dir", "other").call(STATES, id="x", prompt="A")["bytes"]
    server = serve_demo("--max-state-bytes", 2 * size, "--api-key", "ann", "--api-key", "bob")

    def add(name, key="ann", **body):
        return server.post(STATES, {"id": name, "prompt": "A"} | body, {"x-api-key": key})

    assert (add("a").status, add("b").status) == (200, 200)
    assert error_of(add("c")) == (507, "state_quota_exceeded")
    assert error_of(add("a", prompt="A" * 500, replace=True)) == (507, "state_quota_exceeded")
    assert server.get(STATES + "/a", {"x-api-key": "ann"}).json()["tokens"] == 1
    assert (add("a", replace=True).status, add("c", "bob").status) == (200, 200)
    server.request("DELETE", STATES + "/b", None, {"x-api-key": "ann"})
    assert add("c").status == 200


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "none", disk]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("this user may not mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, spare=0):
    (disk / "filler").unlink(missing_ok=True)
    (disk / "filler").write_bytes(bytes(max(shutil.disk_usage(disk).free - spare, 0)))


def test_a_full_disk_loses_nothing_and_can_be_emptied(small_disk, serve_demo):
    flags = ["--data-dir", small_disk / "data", "--keep-responses"]
    server = serve_demo(*flags)
    size = server.call(STATES, id="kept", prompt="A cat")["bytes"]
    server.call(STATES, id="spare", prompt="A dog")
    answer = server.call(TEXT, prompt=" is", state="kept", **GREEDY)["choices"]
    # The space runs out in the file, and then in the record's journal.
    for spare in 0, size // 2, size + 4096:
        fill(small_disk, spare)
        reply = server.post(STATES, {"id": "kept", "prompt": "A cow", "replace": True})
        assert error_of(reply) == (507, "insufficient_storage") and b"/disk" not in reply.body
        assert len(list(small_disk.glob("data/states/*"))) == 2
    fill(small_disk)
    events = server.call(RESPOND, input="A", max_output_tokens=1, stream=True)
    assert events[-1]["type"] == "response.failed"
    kill(server)

    server = serve_demo(*flags)
    assert server.call(TEXT, prompt=" is", state="kept", **GREEDY)["choices"] == answer
    assert server.request("DELETE", STATES + "/spare").status == 200
    assert ids(server) == ["kept"]


def test_two_servers_share_a_folder(serve_demo):
    one, other = serve_demo(), serve_demo()
    for prompt in "A cat", "A dog":
        one.call(STATES, id="x", prompt=prompt, replace=True)
        unbroken = other.call(TEXT, prompt=prompt + " is", **GREEDY)["choices"]
        assert other.call(TEXT, prompt=" is", state="x", **GREEDY)["choices"] == unbroken
    one.request("DELETE", STATES + "/x")
    assert other.post(TEXT, {"prompt": "A", "state": "x"}).status == 404


def test_damage_is_named_and_orphans_are_removed(serve_demo, tmp_path):
    server = serve_demo()
    server.call(STATES, id="x", prompt="A")
    (file,) = tmp_path.glob("data/godwit/states/*")
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    assert error_of(server.post(TEXT, {"prompt": "A", "state": "x"})) == (500, "state_damaged")

    now = file.stat().st_mtime
    os.utime(file, (now - 20_000,) * 2)
    earlier, orphan, unfinished = (digit * 32 + ".state" for digit in "123")
    for name, age in (earlier, 30_000), (orphan, 10_000), (unfinished, 0), ("mine.state", 10_000):
        file.with_name(name).touch()
        os.utime(file.with_name(name), (now - age,) * 2)
    assert serve_demo().request("DELETE", STATES + "/x").status == 200
    assert {path.name for path in file.parent.iterdir()} == {earlier, unfinished, "mine.state"}


def test_a_later_version_is_refused_by_number_and_left_alone(serve_demo, godwit, tmp_path):
    (tmp_path / "later").mkdir()
    with closing(sqlite3.connect(tmp_path / "later/records.sqlite")) as records:
        records.execute("PRAGMA user_version = 2")
    before = (tmp_path / "later/records.sqlite").read_bytes()
    server = serve_demo("--data-dir", "later")
    assert "version 2" in server.post(STATES, {"id": "x", "prompt": "A"}).json()["error"]["message"]
    assert server.get("/v1/models").status == 200 and server.call(TEXT, prompt="A")
    flags = ["-m", "demo", "--port", 0, "--data-dir", "later", "--keep-responses"]
    assert b"version 2" in godwit("serve", *flags, status=1).stderr
    assert (tmp_path / "later/records.sqlite").read_bytes() == before


@pytest.mark.parametrize("stream", [False, True])
def test_kept_responses_outlast_a_kill(serve, tmp_path, stream):
    flags = [*write_scripted_model(tmp_path), *EXACT, "--keep-responses"]
    body = {"tools": [{"type": "function"} | WEATHER]}
    first = serve(*flags)
    reply = first.call(RESPOND, input=COMPARE, stream=stream, **body)
    response = reply[-1]["response"] if stream else reply
    kill(first)

    server, path = serve(*flags), f"{RESPOND}/{response['id']}"
    assert server.get(path).json() == response
    results = [
        {"type": "function_call_output", "call_id": call["call_id"], "output": degrees}
        for call, degrees in zip(response["output"][1:], DEGREES.values(), strict=True)
    ]
    references = [{"type": "item_reference", "id": item["id"]} for item in response["output"]]
    for more in (
        {"input": results, "previous_response_id": response["id"]},
        {"input": [*ask(COMPARE), *references, *results]},
    ):
        assert server.call(RESPOND, **body, **more)["output"][0]["content"][0]["text"] == VERDICT
    assert server.request("DELETE", path).status == 200
    assert serve(*flags).get(path).status == 404


def test_kept_responses_stay_within_their_budget(serve_demo):
    flags = [
        "--keep-responses",
        "--response-store-bytes",
        16_000,
        "--api-key",
        "a",
        "--api-key",
        "b",
    ]
    server = serve_demo(*flags)
    keys = [{"x-api-key": key} for key in "a" + "b" * 12]
    made = [
        server.post(RESPOND, {"input": "A", "max_output_tokens": 1}, key).json() for key in keys
    ]
    server = serve_demo(*flags)
    found = [
        server.get(f"{RESPOND}/{one['id']}", key).status
        for one, key in zip(made, keys, strict=True)
    ]
    assert (found[0], found[1], found[-1]) == (200, 404, 200)
    assert server.get(f"{RESPOND}/{made[0]['id']}", keys[1]).status == 404


def test_a_data_folder_of_version_1_opens(serve, tmp_path):
    shutil.copytree(ROOT / "tests/data/data-folder-1/folder", tmp_path / "folder")
    flags = ["--data-dir", "folder", "--keep-responses", "--api-key", "sample"]
    server, key = (
        serve(
            "-m",
            SAMPLES / "model.godwit",
            "--tokenizer",
            SAMPLES / "vocabulary.json",
            *EXACT,
            *flags,
        ),
        {"x-api-key": "sample"},
    )
    (record,) = server.get(STATES, key).json()["data"]
    assert (record["id"], record["kind"], record["tokens"]) == ("鷸", "text", 3)
    body = {"logprobs": 0} | GREEDY
    kept = server.post(TEXT, body | {"prompt": [4], "state": "鷸"}, key).json()["choices"][0]
    whole = server.post(TEXT, body | {"prompt": [1, 2, 3, 4]}, key).json()["choices"][0]
    expected = whole["logprobs"]["token_logprobs"]
    assert kept["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-4)

    with closing(sqlite3.connect(tmp_path / "folder/records.sqlite")) as records:
        ((name,),) = records.execute("SELECT id FROM responses")
    response = server.get(f"{RESPOND}/{name}", key).json()
    more = {"input": "b", "max_output_tokens": 1, "previous_response_id": name}
    usage = server.post(RESPOND, more, key).json()["usage"]
    assert usage["input_tokens"] > 2 * response["usage"]["input_tokens"]


def test_a_short_soak_of_switches_and_kills_loses_nothing(binary, offline, tmp_path):
    command = [
        sys.executable,
        ROOT / "bench/soak_states.py",
        binary,
        "--kills",
        "4",
        "--seconds",
        "1.5",
    ]
    result = subprocess.run(command, env=offline(tmp_path), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
