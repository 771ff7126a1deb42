import re

import pytest

SAMPLED = ["-m", "demo", "--device", "cpu", "--seed", 3, "--top-p", 0.9]


@pytest.mark.parametrize("flags", [[], ["--draft", "demo"]])
def test_it_changes_neither_the_text_nor_the_saved_state(godwit, tmp_path, flags):
    command = ["generate", *SAMPLED, "-p", "A", "--regex", "( [a-z]{2,6} is a kind of){6}"]
    plain = godwit(*command, "--save-state", "plain", "--speculate", "off")
    guessed = godwit(*command, "--save-state", "guessed", *flags)
    assert guessed.stdout == plain.stdout
    assert (tmp_path / "guessed").read_bytes() == (tmp_path / "plain").read_bytes()
    assert (b"Draft:" in guessed.stderr) == bool(flags)


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_a_chats_stats_show_the_acceptance(godwit, mode):
    flags = ["--logit-bias", "97=1000", "-n", 100, "--speculate", mode]
    log = godwit("chat", *SAMPLED, *flags, input=b"Hi\n/stats\n").stderr.decode()
    accepted, proposed = map(int, re.search(r"Speculation: (\d+) of (\d+)", log).groups())
    assert accepted == proposed
    assert (accepted > 0) == (mode == "auto")


def test_a_draft_with_another_vocabulary_is_refused_before_anything_loads(godwit, trainers):
    draft = trainers / "model.safetensors"
    log = godwit("generate", *SAMPLED, "-p", "A", "--draft", draft, status=1).stderr.decode()
    assert re.search(r"the draft trainers has a vocabulary of \d+ tokens, but demo has 256", log)
    assert "Model:" not in log


def test_so_is_one_whose_tokens_are_spelt_otherwise(godwit, tmp_path):
    pieces = [f"{id} {bytes([256 - id])!r} 1\n" for id in range(1, 256)]
    (tmp_path / "reversed.txt").write_text("".join(pieces))
    godwit("convert", "-m", "demo", "--tokenizer", "reversed.txt", "-o", "other.godwit")
    refused = godwit("generate", *SAMPLED, "-p", "A", "--draft", "other.godwit", status=1)
    assert b"has another vocabulary than demo: its token 1 is" in refused.stderr


def test_a_saved_state_may_not_replace_the_draft(godwit):
    godwit("convert", "-m", "demo", "-o", "draft.godwit")
    flags = ["--draft", "draft.godwit", "--save-state", "draft.godwit", "--force"]
    assert b"draft.godwit" in godwit("generate", *SAMPLED, "-p", "A", *flags, status=1).stderr
