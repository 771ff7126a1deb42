import subprocess

import pytest
from stores import program


@pytest.fixture
def script(godwit, tmp_path):
    def write(shell, name):
        (tmp_path / name).write_bytes(godwit("completions", shell).stdout)
        return tmp_path / name

    return write


CASES = [
    ("godwit ge", {"generate"}),
    ("godwit serve --shared-cache-t", {"--shared-cache-timeout", "--shared-cache-tokens"}),
    ("godwit generate --precision ", {"fp16", "fp32"}),
    ("godwit generate -m demo --prom", {"--prompt"}),
]


@pytest.mark.parametrize(("line", "expected"), CASES)
def test_bash(script, line, expected):
    words = line.split(" ")
    call = f"""source {script("bash", "godwit.bash")}
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}
        _godwit godwit '{words[-1]}' '{words[-2]}'; echo "${{COMPREPLY[@]}}" """
    assert set(subprocess.check_output(["bash", "-c", call], text=True).split()) == expected


@pytest.mark.parametrize(("line", "expected"), CASES)
def test_fish(script, tmp_path, line, expected):
    call = f"source {script('fish', 'godwit.fish')}; complete -C '{line}'"
    command = [program("fish"), "--no-config", "-c", call]
    output = subprocess.check_output(command, text=True, env={"HOME": tmp_path})
    assert {row.split("\t")[0] for row in output.splitlines()} == expected


def test_zsh(script):
    """A real completion needs a terminal, so its helper is replaced by one that prints."""
    call = f"""_arguments() {{ print -l -- $@ }}
        words=(godwit generate --pr) CURRENT=3; source {script("zsh", "_godwit")}"""
    output = subprocess.check_output([program("zsh"), "-fc", call], text=True)
    (row,) = [row for row in output.splitlines() if row.startswith("*--precision[")]
    assert row.endswith("]:value:(fp16 fp32)")
