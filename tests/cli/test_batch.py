import fcntl
import json
import resource
import signal
import subprocess
import time

import pytest
from tensors import write_random_model

MODEL = ["-m", "demo", "--device", "cpu", "--precision", "fp32", "--threads", 1]
BATCH = ["batch", "-i", "in.jsonl", "-o", "out.jsonl", *MODEL]
ANSWER = " a machine for performing calculations automatically."


def request(name, url="/v1/completions", **body):
    body = body or {"prompt": "A computer is", "temperature": 0, "max_tokens": 9}
    return json.dumps({"custom_id": name, "method": "POST", "url": url, "body": body})


def many(count, tokens):
    """The first are the longest, so that they end out of order."""
    body = {"prompt": "A computer is", "temperature": 0}
    return [request(f"r{i}", **body, max_tokens=tokens - i % tokens) for i in range(count)]


def text_of(record):
    return record["response"]["body"]["choices"][0]["text"]


@pytest.fixture
def files(tmp_path):
    class Files:
        input, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"

        def write(self, *lines):
            self.input.write_text("\n".join(lines) + "\n")

        def read(self):
            return [json.loads(line) for line in self.output.read_text().splitlines()]

    return Files()


def test_every_endpoint_answers_in_openais_shape(godwit, files):
    question = [{"role": "user", "content": "What is a computer?"}]
    files.write(
        request("text"),
        request("chat", "/v1/chat/completions", model="other", messages=question, regex="ok", n=2),
        request("vectors", "/v1/embeddings", input=["a", "b", "a"]),
        request("response", "/v1/responses", input=question, regex="ok"),
    )
    result = godwit(*BATCH)
    assert result.stdout == b"" and b"4 of 4 requests" in result.stderr
    records = files.read()
    assert [each["custom_id"] for each in records] == ["text", "chat", "vectors", "response"]
    assert len({each["id"] for each in records}) == 4
    assert all(not each["error"] and each["response"]["status_code"] == 200 for each in records)
    _, chat, vectors, response = (each["response"]["body"] for each in records)
    assert text_of(records[0]) == ANSWER[:9]
    assert chat["model"] == "demo"
    assert [choice["message"]["content"] for choice in chat["choices"]] == ["ok", "ok"]
    first, second, third = (each["embedding"] for each in vectors["data"])
    assert first == third != second
    assert response["output"][0]["content"][0]["text"] == "ok"


def test_results_end_up_in_the_order_of_the_input(godwit, files):
    files.write(*many(150, 12))
    godwit(*BATCH, "--max-batch", 8)
    assert [(each["line"], text_of(each)) for each in files.read()] == [
        (i + 1, ANSWER[: 12 - i % 12]) for i in range(150)
    ]


def test_a_bad_line_fails_alone_and_is_tried_again(godwit, files):
    bad = {
        '{"custom_id": "cut': "the line is not valid JSON",
        "[]": "must be a JSON object",
        '{"url": "/v1/completions", "body": {}}': "custom_id is missing",
        request("good"): '"good" is that of line 1 too',
        request("url", "/v1/audio"): "url must be one of /v1/chat/completions",
        '{"custom_id": "body", "url": "/v1/completions"}': "body is missing",
        request("field", prompt="a", temperature=9): "temperature must be",
        request("stream", prompt="a", stream=True): "stream cannot be true",
        request("state", prompt="a", state="absent"): "absent",
        request("huge", prompt="a", n=128, logprobs=20, max_tokens=9999): "log-probabilities",
        request("grammar", prompt="a", grammar="start ::= b;"): "line 1, column 11",
    }
    files.write(request("good"), "", *bad, request("last"))
    log = godwit(*BATCH, status=1).stderr.decode()
    assert "11 of 13 requests failed" in log and "Line 3: the line is not valid JSON" in log
    good, *failed, last = files.read()
    assert text_of(good) == text_of(last) == ANSWER[:9]
    for number, (record, cause) in enumerate(zip(failed, bad.values(), strict=True), start=3):
        assert record["line"] == number and cause in record["error"]["message"]
    assert failed[6]["response"]["status_code"] == 400
    assert failed[6]["response"]["body"]["error"]["param"] == "temperature"

    files.write(request("good"), request("field"), request("last"))
    assert b"2 of 3 requests are answered" in godwit(*BATCH).stderr
    again = files.read()
    assert [again[0], again[2]] == [good, last] and text_of(again[1]) == ANSWER[:9]


def check_resumes(godwit, files, count, tokens):
    kept = files.output.read_bytes().split(b"\n")[:-1]
    assert 0 < len(kept) < count
    godwit(*BATCH)
    assert set(kept) < set(files.output.read_bytes().split(b"\n"))
    assert [(each["custom_id"], text_of(each)) for each in files.read()] == [
        (f"r{i}", ANSWER[: tokens - i % tokens]) for i in range(count)
    ]


def test_a_killed_run_is_resumed_with_no_line_lost_or_doubled(godwit, binary, files, tmp_path):
    files.write(*many(200, 20))
    command = [binary, *map(str, BATCH), "--max-batch", "1"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if files.output.exists() and b"\n" in files.output.read_bytes():
                process.kill()
            time.sleep(0.002)
    check_resumes(godwit, files, 200, 20)


@pytest.mark.parametrize("edit", [lambda text: text.replace("computer", "compiler"), lambda _: ""])
def test_an_input_that_is_overwritten_in_mid_run_stops_it(binary, files, tmp_path, edit):
    files.write(*many(3000, 2))
    command = [binary, "batch", "-i", "in.jsonl", "-o", "-", *map(str, MODEL)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, bufsize=0) as process:
        first = process.stdout.readline()  # A full pipe holds it up until the rest is read.
        files.input.write_text(edit(files.input.read_text()))
        rest, log = process.communicate()
    assert process.returncode == 1 and b"in.jsonl was changed while in use" in log
    assert {text_of(json.loads(line)) for line in (first + rest).splitlines()} <= {" ", " a"}


def test_a_full_disk_stops_the_run_and_loses_nothing(godwit, files):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    files.write(*many(20, 5))
    assert b"cannot write out.jsonl" in godwit(*BATCH, status=1, preexec_fn=limit_files).stderr
    check_resumes(godwit, files, 20, 5)


@pytest.mark.parametrize("tail", [b"", b'\n{"i', b'\n{"id":"batch_req_1","cus', b"\n\0\0\0\0"])
def test_what_a_crash_leaves_at_the_end_is_mended(godwit, files, tail):
    files.write(*many(3, 5))
    godwit(*BATCH)
    second = files.output.read_bytes().split(b"\n")[1]
    files.output.write_bytes(second + tail)
    godwit(*BATCH)
    assert files.output.read_bytes().split(b"\n")[1] == second
    assert [each["custom_id"] for each in files.read()] == ["r0", "r1", "r2"]


def test_a_line_of_damaged_utf16_fails_alone(godwit, files):
    files.input.write_bytes(request("a").encode() + b"\n\xfe\xff\0{\0\n" + request("b").encode())
    godwit(*BATCH, status=1)
    assert ["damaged UTF-16" in json.dumps(each) for each in files.read()] == [False, True, False]


def test_an_output_that_belongs_to_something_else_is_left_alone(godwit, files):
    def refused(cause, *flags):
        before = files.output.read_bytes()
        assert cause in godwit(*(flags or BATCH), status=1).stderr.decode()
        assert files.output.read_bytes() == before

    files.write(request("a"))
    godwit(*BATCH)
    write_random_model(files.input.with_name("demo.st"), vocabulary=256)
    refused("answers of another model", *BATCH[:5], "-m", "demo.st")
    refused("answers of another model", *BATCH, "--template", "raven")
    with files.output.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        refused("another batch is writing")
    files.write(request("a", prompt="changed"))
    refused("has since been changed")
    files.write(request("b"))
    refused("which is not in in.jsonl")
    for content in ("my notes", request("b") + "\n", '{"id":"batch_req_1\n' * 2):
        files.output.write_text(content)
        refused("line 1 is not the result of a batch")
    refused("would overwrite", "batch", "-i", "out.jsonl", "-o", "out.jsonl", *MODEL)


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_input_as_editors_save_it(godwit, files, encoding, ending):
    lines = [request("a"), " ", request("b")]
    files.input.write_bytes(ending.join(lines).encode(encoding))
    godwit(*BATCH)
    assert [(each["line"], text_of(each)) for each in files.read()] == [
        (line, ANSWER[:9]) for line in (1, 3)
    ]


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_pipes(godwit, output):
    result = godwit("batch", "-i", "-", "-o", output, *MODEL, input=request("a").encode())
    assert text_of(json.loads(result.stdout)) == ANSWER[:9]


def test_standard_output_may_be_a_file(godwit, files):
    files.write(*many(4, 9))
    with files.output.open("w") as output:
        godwit("batch", "-i", "in.jsonl", "-o", "/dev/stdout", *MODEL, stdout=output)
    assert [each["line"] for each in files.read()] == [1, 2, 3, 4]


def test_nothing_is_written_without_requests_or_a_model(godwit, files):
    files.write("")
    assert b"holds no request" in godwit(*BATCH, status=1).stderr
    files.write(request("a"))
    godwit(*BATCH[:5], "-m", "./absent.pth", status=1)
    assert not files.output.exists()
