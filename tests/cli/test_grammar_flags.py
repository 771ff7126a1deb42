import json

import pytest

DEMO = ["-m", "demo", "--device", "cpu", "--threads", 1, "--temperature", 0]
GENERATE = ["generate", *DEMO, "-p", "A computer is"]
SCHEMA = json.dumps({"properties": {"größe": {"enum": [1, 2]}}, "required": ["größe"]})


def test_each_language_from_its_text(godwit):
    assert godwit(*GENERATE, "--regex", r"x{3}\.").stdout == b"xxx."
    assert godwit(*GENERATE, "--grammar", "start ::= 'a' b; b ::= 'b';").stdout == b"ab"
    assert godwit(*GENERATE, "--grammar", "b ::= 'b';", "--grammar-start", "b").stdout == b"b"
    assert json.loads(godwit(*GENERATE, "--json-schema", SCHEMA).stdout)["größe"] in (1, 2)
    assert json.loads(godwit(*GENERATE, "--json", "--logit-bias", "125=99").stdout) == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(godwit, tmp_path, encoding):
    (tmp_path / "a=b.kbnf").write_text("(* é *)\r\nstart ::=\r\n  'é';\r\n", encoding)
    (tmp_path / "schema.json").write_text(SCHEMA + "\r\n", encoding)
    assert godwit(*GENERATE, "--grammar", "a=b.kbnf").stdout.decode() == "é"
    assert list(json.loads(godwit(*GENERATE, "--json-schema", "schema.json").stdout)) == ["größe"]


def test_an_answer_that_is_cut_off_says_so(godwit):
    result = godwit(*GENERATE, "--regex", "x{9}", "-n", 2)
    assert result.stdout == b"xx" and b"cut off" in result.stderr


def test_every_answer_of_a_chat_follows_it(godwit):
    assert godwit("chat", *DEMO, "--regex", "ok", input=b"Hi\nWhy?\n").stdout == b"ok\nok\n"


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--grammar", "absent.kbnf"], 1, "absent.kbnf does not exist"),
        (["--grammar", "start ::= b;"], 1, "line 1, column 11"),
        (["--json-schema", '{"if": {}}'], 1, '"if" is not enforced'),
        (["--json", "--regex", "a"], 2, "excludes"),
        (["--grammar-start", "a"], 2, "requires"),
    ],
)
def test_faults_are_named(godwit, flags, status, message):
    for command in (GENERATE, ["chat", *DEMO]):
        result = godwit(*command, *flags, status=status)
        assert message in result.stderr.decode() and not result.stdout
