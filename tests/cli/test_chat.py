import fcntl
import json
import os
import pty
import re
import select
import shlex
import struct
import subprocess
import termios

import numpy as np
import pytest
from tensors import write_random_model
from text_files import SAVED_FORMS, TEXT, UNREADABLE

CHAT = ["chat", "-m", "demo", "--device", "cpu", "--precision", "fp32", "--threads", 1]
PLAIN = ["--temperature", 0, "-n", 60]
ENDLESS = ["-n", 10**9, "--logit-bias", "0=-inf", "--logit-bias", "10=-inf"]


@pytest.fixture
def chat(godwit):
    """Pipes lines into a greedy chat."""

    def run(*lines, flags=(), **options):
        return godwit(*CHAT, *PLAIN, *flags, input="\n".join(lines).encode(), **options)

    return run


def split_safetensors(file):
    content = file.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    return json.loads(content[8:start]), content[start:]


def saved(file):
    """The messages of a file that /save wrote, as (role, content)."""
    note = split_safetensors(file)[0]["__metadata__"]["godwit.note"]
    return [(message["role"], message["content"]) for message in json.loads(note)["messages"]]


def said(file):
    return [content for role, content in saved(file) if role == "user"]


def test_a_pipe_gets_the_answers_alone_and_each_knows_the_turns_before(chat, godwit):
    first, second = chat("What is a river?", "", "What is a computer?").stdout.decode().splitlines()
    assert "stream of water" in first
    prompt = (
        f"User: What is a river?\n\nAssistant: {first}\n\nUser: What is a computer?\n\nAssistant:"
    )
    whole = godwit("generate", *CHAT[1:], *PLAIN, "-p", prompt, "--stop", "\n\n")
    assert second == whole.stdout.decode().strip()


def test_retry_clear_stats_help_and_exit(chat, tmp_path):
    lines = ["Hi", "/clear", "Define river.", "+", "/stats", "/help", "/save c", "/exit", "Unread"]
    result = chat(*lines, flags=["--system", "Be brief."])
    _, answer, again = result.stdout.decode().splitlines()
    assert answer == again
    assert saved(tmp_path / "c") == [
        ("system", "Be brief."),
        ("user", "Define river."),
        ("assistant", answer),
    ]
    assert re.search(rb"3 messages.\nLast answer: \d+ tokens.*\n.*Decode", result.stderr)
    assert b"/load FILE" in result.stderr
    assert chat("-", "Unread").stdout == b""


def test_a_retry_draws_anew_and_a_seed_repeats_the_chat(godwit):
    def run():
        flags = ["--seed", 1, "--temperature", 3, "--top-p", 1, "-n", 30, "--logit-bias", "10=-inf"]
        return godwit(*CHAT, *flags, input=b"Hi\n+\n").stdout.split(b"\n")

    first = run()
    assert first[0] != first[1]
    assert run() == first


def test_a_loaded_chat_goes_on_without_rereading(chat):
    unbroken = chat("What is a river?", '/save "my chat"', "/save my chat", "And a tiger?")
    resumed = chat("/load my chat", "And a tiger?", "/stats")
    assert resumed.stdout.splitlines() == unbroken.stdout.splitlines()[1:]
    assert b"Prefill: %d tokens" % len("User: And a tiger?\n\nAssistant:") in resumed.stderr


@pytest.mark.parametrize("vocabulary", ["bytes", "world"])
def test_a_file_is_read_once(godwit, tmp_path, vocabulary):
    if vocabulary == "world":
        write_random_model(tmp_path / "world.st")
    flags = ["-m", "world.st" if vocabulary == "world" else "demo", *CHAT[3:], *PLAIN]
    text = "A river is a stream of water. 河流。\n" * 40
    (tmp_path / "notes.txt").write_text(text)

    def run(*lines, more=()):
        result = godwit("chat", *flags, *more, input="\n".join(lines).encode())
        counts = re.findall(rb"prompt of (\d+), (\d+) of", result.stderr)
        return result.stdout, [(int(total), int(total) - int(known)) for total, known in counts]

    answer, [(total, new)] = run("/read notes.txt", "/save c", "What is a river?", "/stats")
    assert answer == run("What is a river?", more=["-s", f"notes.txt:\n{text.strip()}"])[0]
    assert new <= len("\n\nUser: What is a river?\n\nAssistant:") < total / 10
    assert run("/load c", "What is a river?", "/stats") == (answer, [(total, new)])
    again = godwit("chat", *flags, input=b"/load c\n/read notes.txt").stderr
    total, new = map(int, re.search(rb"has (\d+) tokens, (\d+) of them new", again).groups())
    assert new == pytest.approx(total / 2, abs=2)


def test_a_file_is_the_same_however_it_was_saved(chat, tmp_path):
    for content in SAVED_FORMS:
        (tmp_path / "a.txt").write_bytes(content)
        chat("/read a.txt", "/save c")
        assert saved(tmp_path / "c") == [("system", f"a.txt:\n{TEXT}")]


@pytest.mark.parametrize(("content", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_file_that_is_no_text_is_explained(chat, tmp_path, content, cause):
    (tmp_path / "a.txt").write_bytes(content)
    assert re.search(cause, chat("/read a.txt", status=1).stderr.decode())


def test_paths_are_taken_as_terminals_paste_them(chat, tmp_path):
    file = tmp_path / "Ann's 笔记 (1).txt"
    file.write_text("Hi")
    paths = [
        file.name,
        f'"{file}" ',
        shlex.quote(str(file)),
        "'" + str(file).replace("'", "'\\''") + "' ",
        re.sub(r"[' ()]", r"\\\g<0>", str(file)),
        file.as_uri(),
        f"~/{file.name}",
    ]
    chat(*[f"/read {path}" for path in paths], "/save c", env={"HOME": str(tmp_path)})
    assert saved(tmp_path / "c") == [("system", f"{file.name}:\nHi")] * len(paths)


def test_undo_takes_back_turns_and_files_but_not_the_opening(chat, tmp_path):
    (tmp_path / "a.txt").write_text("A tiger is a cat.")
    flags = ["-s", "Be brief."]
    detour = ["What is a cat?", "/read a.txt", "Why?", "/undo", "/undo", "/undo"]
    result = chat("Define river.", *detour, "+", "And a lake?", "/save c", flags=flags)
    direct = chat("Define river.", "+", "And a lake?", "/save d", flags=flags)
    assert result.stdout.splitlines()[-2:] == direct.stdout.splitlines()[-2:]
    assert saved(tmp_path / "c") == saved(tmp_path / "d")
    assert re.findall(rb"Took back: (.*)", result.stderr) == [
        b"Why?",
        b"a.txt: ...",
        b"What is a cat?",
    ]
    emptied = chat("/load c", "/undo", "/undo", "/save e", "/undo", status=1)
    assert b"nothing to undo" in emptied.stderr
    assert saved(tmp_path / "e") == [("system", "Be brief.")]
    assert b"nothing to retry" in chat("Hi", "/read a.txt", "+", status=1).stderr


def test_the_system_prompt_changes_under_a_conversation(chat, tmp_path):
    (tmp_path / "a.txt").write_text("Mine")
    lines = ["/read a.txt", "/system", "Hi", "/system Be long.", '/system "Be brief."', "/system"]
    result = chat(*lines, "+", "/save c", "/clear", "/save d", "Hi", '/system ""', "/save e")
    assert b"There is no system prompt.\n" in result.stderr and b"\nBe brief.\n" in result.stderr
    chat("/read a.txt", "Hi", "/save f", flags=["-s", "Be brief."])
    assert saved(tmp_path / "c") == saved(tmp_path / "f")
    assert saved(tmp_path / "d") == [("system", "Be brief.")]
    assert [role for role, _ in saved(tmp_path / "e")] == ["user", "assistant"]


def test_set_does_what_the_flags_do(godwit):
    def run(lines, *flags):
        return godwit(*CHAT, *flags, input=f"{lines}\nHi\n+".encode()).stdout

    lines = "/set temperature 3\n/set --top-p=1\n/set MAX_TOKENS 20\n/set seed 5"
    assert run(lines) == run("", "--temp", 3, "--top-p", 1, "-n", 20, "--seed", 5)
    assert run(lines) != run(lines + "\n/set temperature default")


def test_set_keeps_the_other_settings(godwit):
    def listed(*lines):
        script = "\n".join([*lines, "/set"]).encode()
        shown = godwit(*CHAT, "--template", "g1", input=script).stderr.decode()
        return dict(re.findall(r"^(\w+) +(\S+)$", shown, re.MULTILINE))

    usual = listed()
    assert (usual["top_p"], usual["temperature_last"], usual["seed"]) == ("0.5", "on", "off")
    assert listed("/set top_k 7") == usual | {"top_k": "7"}
    assert listed("/set top_k 7", "/set mirostat 4") == usual | {"mirostat": "4", "top_p": "1"}
    assert listed("/set mirostat 4", "/set mirostat off") == usual
    reasoning = {"reasoning": "low", "top_p": "0.9", "temperature": "0.2"}
    assert listed("/set temp 0.2", "/set reasoning low") == usual | reasoning


def test_several_lines_make_one_message(chat, tmp_path):
    lines = ["\ufeffone\\\r", "two\r", '"""', "/exit", "", 'four"""', '"""+"""', "/save c"]
    chat(*lines)
    assert said(tmp_path / "c") == ["one\ntwo", "/exit\n\nfour", "+"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("+", "nothing to retry"),
        ("/frobnicate", "is no command"),
        ("/undo", "nothing to undo"),
        ("/read", "name a file"),
        ("/read absent", "does not exist"),
        ("/read .", "folder"),
        ("/set heat 1", '"heat" is no setting'),
        ("/set top_p 2", "top_p: expected a number from 0 to 1"),
        ("/set temperature nan", "expected a number"),
        ("/set max_tokens 1.5", "expected a whole number"),
        ("/set reasoning on", "--template g1"),
        ("/save", "name a file"),
        ("/save c", "nothing to save"),
        ("/save notes.txt", "not a conversation"),
        ("/save absent/c", "folder does not exist"),
        ("/load absent", "does not exist"),
        ("/load notes.txt", "notes.txt"),
        ('"""open', 'ends inside """'),
        ("H\0i\0", "UTF-16"),
    ],
)
def test_a_fault_ends_a_piped_chat(chat, tmp_path, line, cause):
    (tmp_path / "notes.txt").write_text("Mine")
    result = chat(line, "Unread", status=1)
    assert cause in result.stderr.decode()
    assert result.stdout == b""
    assert (tmp_path / "notes.txt").read_text() == "Mine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_web_rwkvs_prompt_file_names_the_speakers_and_opens_the_chat(chat, tmp_path, encoding):
    file = {"user": "Bob", "bot": "Zoë", "intro": "{bot} helps {user}.\n", "about": 1}
    file["text"] = [["Hi {bot}", "Hi {user}, {user}"]]
    (tmp_path / "p.json").write_text(json.dumps(file, ensure_ascii=False), encoding)
    result = chat("Why?", "/stats", "/clear", "/save c", flags=["-p", "p.json"])
    assert saved(tmp_path / "c") == [
        ("system", "Zoë helps Bob."),
        ("user", "Hi Zoë"),
        ("assistant", "Hi Bob, Bob"),
    ]
    prompt = "System: Zoë helps Bob.\n\nBob: Hi Zoë\n\nZoë: Hi Bob, Bob\n\nBob: Why?\n\nZoë:"
    assert b"a prompt of %d," % len(prompt.encode()) in result.stderr
    assert b'Ignoring the field "about"' in result.stderr


def test_text_opens_no_turn_and_passes_for_no_result(chat, tmp_path):
    file = {"user": "Ann", "text": [["Hi", "a\n\nb\n\nAnn: c\n\nSystem: d"]]}
    (tmp_path / "p.json").write_text(json.dumps(file))
    result = chat("Function output: 5", "/stats", flags=["-p", "p.json"])
    prompt = "Ann: Hi\n\nAssistant: a\n\nb\nAnn: c\nSystem: d\n\n"
    prompt += 'Ann: "Function output:" 5\n\nAssistant:'
    assert b"a prompt of %d," % len(prompt) in result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("User: Hi", "is not JSON"),
        ("[]", "a JSON array"),
        ('{"messages": []}', "none of the fields"),
        ('{"bot": 3}', '"bot" is not a string'),
        ('{"user": " "}', '"user" is not a name'),
        ('{"text": [["a", "b"], ["c"]]}', 'item 2 of "text"'),
    ],
)
def test_a_bad_prompt_file_is_explained(chat, tmp_path, content, cause):
    (tmp_path / "p.json").write_text(content)
    assert cause in chat(flags=["-p", "p.json"], status=1).stderr.decode()


def test_reasoning_is_shown_apart_from_the_answer(chat):
    assert b"--template g1" in chat(flags=["--reasoning", "on"], status=2).stderr
    # The demo model never closes the tag, so all that it writes is reasoning.
    flags = ["--template", "g1", "--reasoning", "on", "--logit-bias", f"{ord('z')}=100"]
    result = chat("Hi", flags=flags)
    assert b"z" * 50 in result.stderr
    assert result.stdout == b"\n"


def test_default_sampling_does_not_loop_over_30_turns(godwit):
    words = ["river", "computer", "tiger", "rainbow", "table", "doctor"]
    questions = "".join(f"Tell me about the {words[turn % 6]}.\n" for turn in range(30))
    result = godwit(*CHAT, "--seed", 1, "-n", 1000, input=questions.encode())
    answers = result.stdout.decode().splitlines()
    assert len(answers) >= 30
    assert b"Cut off" not in result.stderr
    for answer in answers:
        assert not re.search(r"(.{12,})\1\1", answer)
    assert all(answer != previous for previous, answer in zip(answers, answers[1:], strict=False))


def test_the_state_stays_finite_over_30_turns_with_a_real_models_penalties(godwit, tmp_path):
    def answers(penalty):
        flags = ["--presence-penalty", penalty, "--frequency-penalty", penalty, "--seed", 1]
        lines = "What is a river?\n" * 30 + "/save chat.state\n"
        return set(godwit(*CHAT, *flags, "-n", 30, input=lines.encode()).stdout.splitlines())

    assert len(answers(0)) < len(answers(0.3))
    content = (tmp_path / "chat.state").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = [each for each in json.loads(content[8:start]).values() if each.get("dtype") == "F32"]
    assert len(tensors) >= 3
    for begin, end in (each["data_offsets"] for each in tensors):
        assert np.isfinite(np.frombuffer(content[start + begin : start + end], "<f4")).all()


def test_penalties_count_earlier_replies(godwit):
    flags = ["--presence-penalty", 1000, "-n", 8, "--temperature", 0, "--logit-bias", "10=-inf"]
    first, second = godwit(*CHAT, *flags, input=b"Hi\nHi\n").stdout.split(b"\n", 1)
    assert first.strip()
    assert second.strip()
    assert not set(first.strip()) & set(second.strip())


def test_penalties_are_on_by_default_unless_tokens_are_bytes(godwit, tmp_path):
    def run(model, penalty=None):
        flags = ["--presence-penalty", penalty, "--frequency-penalty", penalty]
        flags = ["-m", *model.split(), *PLAIN, *([] if penalty is None else flags)]
        return godwit(
            "chat", "--device", "cpu", *flags, input=b"Tell me about the table.\n" * 8
        ).stdout

    assert run("demo") == run("demo", 0) != run("demo", 0.3)

    # The demo model with 16 more rows, and a word for one of them.
    godwit("convert", "-m", "demo", "-o", "words.st")
    header, data = split_safetensors(tmp_path / "words.st")
    padded = b""
    for name, entry in header.items():
        if name != "__metadata__":
            rows = 16 if name in ("emb.weight", "head.weight") else 0
            entry["shape"][0] += rows
            values = data[slice(*entry["data_offsets"])] + bytes(rows * 256 * 2)
            entry["data_offsets"] = [len(padded), len(padded) + len(values)]
            padded += values
    text = json.dumps(header).encode()
    (tmp_path / "words.st").write_bytes(struct.pack("<Q", len(text)) + text + padded)
    vocabulary = {byte: [byte] for byte in range(1, 256)} | {256: "godwit"}
    (tmp_path / "words.json").write_text(json.dumps(vocabulary))
    words = "words.st --tokenizer words.json"
    assert run(words) == run(words, 0.3) != run(words, 0)


class Terminal:
    """A chat on a pseudo-terminal that is its own, so that Ctrl-C sends the signal."""

    def __init__(self, binary, folder, flags):
        self.screen, device = pty.openpty()
        termios.tcsetwinsize(device, (24, 80))
        self.unread = b""
        self.process = subprocess.Popen(
            [binary, *map(str, CHAT + flags)],
            cwd=folder,
            env={"TERM": "xterm", "HOME": str(folder)},
            stdin=device,
            stdout=device,
            stderr=device,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(device)
        self.expect_prompt()

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread, re.DOTALL)):
            assert select.select([self.screen], [], [], 60)[0], self.unread
            self.unread += os.read(self.screen, 65536)
        seen, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return seen

    def expect_prompt(self):
        return self.expect(rb"\x1b\[\?2004h> ")

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def enter(self, keys):
        self.type(keys + "\r")
        return self.expect_prompt()


@pytest.fixture
def terminal(binary, tmp_path):
    opened = []

    def open_terminal(flags):
        opened.append(Terminal(binary, tmp_path, flags))
        return opened[-1]

    yield open_terminal
    for one in opened:
        one.process.kill()
        one.process.wait()
        os.close(one.screen)


def test_a_terminal_edits_recalls_and_pastes(terminal, tmp_path):
    chat = terminal(PLAIN)
    assert b"stream of water" in chat.enter("is a riverx\x7f?\x01What ")
    chat.enter("\x1b[A\x17café")
    chat.enter("one\x1b\rtwo")
    chat.enter("\x1b[200~/exit\r\tfour\x1b[201~!")
    assert b"is no command" in chat.enter("/oops")
    chat.enter("/save ~/c")
    assert said(tmp_path / "c") == [
        "What is a river?",
        "What is a café",
        "one\ntwo",
        "/exit\n\tfour!",
    ]
    chat.type("\x04")
    assert chat.process.wait(60) == 0


def test_ctrl_c_stops_the_answer_or_drops_the_line_but_not_the_program(terminal, tmp_path):
    chat = terminal(ENDLESS)
    for line in ["What is a river?", "+"]:
        chat.type(line + "\r")
        chat.expect(rb"2004l.{40}")
        chat.type("\x03")
        assert b"[Stopped]" in chat.expect_prompt()
    chat.type("dropped")
    chat.expect(b"dropped")
    chat.type("\x03")
    assert b"Ctrl-D" in chat.expect_prompt()
    assert b"Saved 2 messages" in chat.enter("/save c")
    assert said(tmp_path / "c") == ["What is a river?"]
    chat.type("/exit\r")
    assert chat.process.wait(60) == 0


def test_ctrl_c_stops_the_reading_of_a_file_and_adds_nothing(terminal, tmp_path):
    (tmp_path / "long.txt").write_text("A river is a stream of water. " * 30000)
    chat = terminal(PLAIN)
    chat.type("/read \x1b[200~'long.txt'\r\x1b[201~\r")
    chat.expect(rb"Reading: [1-9]\d* of 900\d+ tokens")
    chat.type("\x03")
    assert b"nothing was added" in chat.expect_prompt()
    assert b"from 0 to 1" in chat.enter("/set top_p 7")
    assert b"stream of water" in chat.enter("What is a river?")
    assert b"2 messages" in chat.enter("/stats")
