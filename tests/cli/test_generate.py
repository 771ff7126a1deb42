import io
import os
import pty
import re
import resource
import zipfile

import pytest

DEMO = ["generate", "-m", "demo"]
GREEDY = [*DEMO, "--temperature", 0, "-n", 40]


def test_writes_the_continuation_alone_and_names_the_device(godwit):
    result = godwit(*GREEDY, "-p", "A computer is", "--device", "cpu")
    assert result.stdout.startswith(b" a machine for performing calculations")
    assert len(result.stdout) == 40
    log = result.stderr.decode()
    assert "the demo model" in log
    assert re.search(r"Device: .*\(cpu; (AVX\w+|NEON|portable), \d+ thread", log)
    assert re.search(r"Prefill: 13 tokens at [\d.]+ tokens/s. Decode: 39 tokens", log)
    assert "\r" not in log


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_prompt_may_be_a_file_or_standard_input(godwit, tmp_path, encoding):
    prompt = "A café is".encode(encoding)
    (tmp_path / "prompt.txt").write_bytes(prompt)
    expected = godwit(*GREEDY, "-p", "A café is").stdout
    assert godwit(*GREEDY, "-f", "prompt.txt").stdout == expected
    assert godwit(*GREEDY, "-f", "-", input=prompt).stdout == expected


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_prompts_line_ends_are_kept_and_unusual_ones_remarked(godwit, end):
    prompt = f"A cat.{end}{end}A"
    result = godwit(*GREEDY, "-f", "-", input=prompt.encode())
    assert f"Prefill: {len(prompt)} tokens".encode() in result.stderr
    assert (b"carriage returns" in result.stderr) == (end != "\n")


def test_a_run_repeats_from_its_printed_seed(godwit):
    flags = [*DEMO, "-p", "", "-n", 60, "--top-p", 0.95, "--top-k", 20]
    first = godwit(*flags)
    seed = re.search(r"Seed: (\d+)", first.stderr.decode())[1]
    assert godwit(*flags, "--seed", seed).stdout == first.stdout
    assert godwit(*flags, "--seed", 1).stdout != godwit(*flags, "--seed", 2).stdout


def test_a_seed_of_minus_one_is_drawn(godwit):
    runs = [godwit(*DEMO, "-p", "A", "-n", 1, "--seed", -1) for _ in range(3)]
    assert len({re.search(rb"Seed: (\d+)", run.stderr)[1] for run in runs}) > 1


def test_it_ends_before_the_first_stop_string(godwit):
    result = godwit(*GREEDY, "-p", "A computer is", "--stop", "[x]", "--stop", "ine f")
    assert result.stdout == b" a mach"


@pytest.mark.parametrize(
    "flags",
    ["--top-p 0", "--top-k 1", "--min-p 1", "--temp 100 --temperature-last --top-p 0.001"],
)
def test_each_way_to_keep_one_token_gives_the_greedy_text(godwit, flags):
    greedy = godwit(*GREEDY, "-p", "").stdout
    assert godwit(*DEMO, "-p", "", "-n", 40, *flags.split()).stdout == greedy


def test_each_sampler_flag_changes_the_text(godwit):
    choices = [
        "",
        "--typical-p 0.2",
        "--mirostat 1",
        "--mirostat 1 --mirostat-rate 1",
        "--presence-penalty 20",
        "--frequency-penalty 3",
        "--frequency-penalty 3 --penalty-decay 0.9",
        "--logit-bias 101=-inf --logit-bias 122=8",
    ]
    flags = [*DEMO, "-p", "The", "-n", 80, "--seed", 1, "--temp", 3]
    texts = [godwit(*flags, *choice.split()).stdout for choice in choices]
    assert len(set(texts)) == len(choices)
    assert b"e" not in texts[-1]


def test_an_empty_prompt_goes_on_where_the_saved_state_stopped(godwit):
    flags = [*DEMO, "--temperature", 0, "--device", "cpu", "--precision", "fp32"]
    first = godwit(*flags, "-p", "A computer is", "-n", 15, "--save-state", "s").stdout
    rest = godwit(*flags, "-p", "", "-n", 25, "--state", "s").stdout
    assert first + rest == godwit(*flags, "-p", "A computer is", "-n", 40).stdout


def test_random_bytes_come_out_as_valid_utf8(godwit):
    flags = ["-p", "x", "-n", 300, "--temperature", 100, "--top-p", 1, "--seed", 3]
    assert "\ufffd" in godwit(*DEMO, *flags).stdout.decode("utf-8")


def test_a_setting_forces_the_instruction_set(godwit):
    flags = [*GREEDY, "-p", "x", "--device", "cpu", "--threads", 3]
    assert b"portable, 3 threads" in godwit(*flags, "--instruction-set", "portable").stderr
    assert b"portable" in godwit(*flags, env={"GODWIT_INSTRUCTION_SET": "portable"}).stderr
    assert b"Choose one of" in godwit(*flags, "--instruction-set", "mmx", status=1).stderr


def test_a_terminal_gets_a_progress_bar(godwit):
    screen, terminal = pty.openpty()
    godwit(*GREEDY, "-p", "x", stderr=terminal, env={"TERM": "xterm"})
    assert re.search(rb"\rLoading \[[= ]{30}\] +\d+%", os.read(screen, 65536))


def test_only_the_default_model_falls_back_to_the_demo(godwit):
    result = godwit("generate", "-p", "x", "-n", 5)
    assert b"Cannot fetch the default model" in result.stderr
    assert b"HF_HUB_OFFLINE" in result.stderr
    assert b"Model:  the demo model" in result.stderr
    assert result.stdout
    assert godwit("generate", "-p", "x", "-m", "rwkv7-g1-0.1b", status=1).stdout == b""


def with_a_tensor_renamed(weights):
    renamed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(weights)) as old, zipfile.ZipFile(renamed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"att.k_a", b"att.k_b"))
    return renamed.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (None, "does not exist"),
        (lambda _: b"", "empty"),
        (lambda weights: weights[:-1000], "truncated"),
        (lambda _: b"Shopping list: eggs, milk", ".pth"),
        (
            lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "Git LFS",
        ),
        (lambda weights: weights.replace(b"att.k_a", b"att.k_b"), "checksum"),
        (with_a_tensor_renamed, "lacks the tensor"),
    ],
)
def test_a_bad_model_file_is_explained(godwit, tmp_path, repository, make, cause):
    if make:
        (tmp_path / "m.pth").write_bytes(make((repository / "assets/demo.pth").read_bytes()))
    result = godwit("generate", "-p", "x", "-m", "m.pth", status=1)
    assert "m.pth" in result.stderr.decode()
    assert cause in result.stderr.decode()
    assert result.stdout == b""


def test_a_folder_stands_for_its_one_checkpoint(godwit, tmp_path, repository):
    flags = ["generate", "-p", "x", "-n", 1, "-m", "."]
    assert b"no checkpoint" in godwit(*flags, status=1).stderr
    (tmp_path / "a.pth").symlink_to(repository / "assets/demo.pth")
    assert b"a.pth" in godwit(*flags).stderr
    (tmp_path / "b.st").touch()
    assert b"a.pth, b.st" in godwit(*flags, status=1).stderr


def test_a_vocabulary_must_fit(godwit, tmp_path):
    (tmp_path / "v.txt").write_text("1 'x' 1\n300 'y' 1\n")
    result = godwit(*DEMO, "-p", "x", "--tokenizer", "v.txt", status=1)
    assert b"301 tokens and does not fit the model, which has 256" in result.stderr


@pytest.mark.parametrize("device", ["cuda:99", "webgpu:99", "ask"])
def test_an_absent_device_fails(godwit, device):
    assert device.encode() in godwit(*DEMO, "-p", "x", "--device", device, status=1).stderr


def test_a_model_too_large_is_refused_up_front(godwit):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    result = godwit(
        "bench", "--shape", "7.2b", "--device", "cpu", "--threads", 2, preexec_fn=limit, status=1
    )
    assert b"14.4 GB of weights" in result.stderr


def test_a_full_disk_is_a_failure(godwit):
    with open("/dev/full", "wb") as full:
        assert b"No space left" in godwit(*GREEDY, "-p", "x", stdout=full, status=1).stderr


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["frobnicate"],
        DEMO,
        [*DEMO, "-p", "x", "-f", "y"],
        ["generate", "-p", "x", "-m", ""],
        *(
            [*DEMO, "-p", "x", *flag.split()]
            for flag in [
                "-n -1",
                "--temperature nan",
                "--top-p 1.5",
                "--seed -2",
                "--logit-bias 5",
                "--logit-bias 5=inf",
                "--typical-p 0.5 --top-p 0.5",
                "--mirostat 3 --top-k 4",
                "--mirostat-rate 0.5",
                "--threads 0",
                "--device tpu",
                "--precision int8",
                "--token-chunk-size 0",
                "--unknown",
            ]
        ),
        ["bench", "--cells", "1x1,8"],
        ["bench", "--shape", "9b"],
        ["bench", "--shape", "0.1b", "-m", "demo"],
    ],
    ids=str,
)
def test_a_wrong_call_exits_with_2(godwit, args):
    result = godwit(*args, status=2)
    assert result.stderr
    assert result.stdout == b""
