"""Masks against those of the kbnf package, which ai00_server uses, on random grammars."""

import itertools
import random

import pytest

kbnf = pytest.importorskip("kbnf")

SHORT = ["".join(p) for n in (1, 2, 3) for p in itertools.product("abc", repeat=n)]
PIECES = [text.encode() for text in [*SHORT, "é", "aé", "éb", ";", "a;", "cc;"]]
VOCABULARY = dict(enumerate([*PIECES, b"\xc3", b"\xa9", b"\xa9a"], start=1))


def random_regex(rng, depth=1):
    parts = []
    for _ in range(rng.randint(1, 2)):
        atom = rng.choice(["a", "b", "c", "é", "[ab]", "[^a;]", "[b-é]"])
        if depth and rng.random() < 0.3:
            atom = f"({random_regex(rng, depth - 1)}|{random_regex(rng, depth - 1)})"
        parts.append(atom + rng.choice(["", "", "", "?", "*", "+", "{2}", "{1,3}"]))
    return "".join(parts)


def random_terminal(rng):
    """It always reads a byte."""
    if rng.random() < 0.6:
        return f'"{rng.choice([*SHORT[:12], "é"])}"'
    return rng.choice(
        [
            f'#"{random_regex(rng)}[bc]"',
            f'#e"{random_regex(rng)}c"',
            f'#ex"{rng.choice(SHORT)}"',
        ]
    )


def random_item(rng, names, depth):
    kind = rng.random()
    if depth and kind < 0.25:
        opening, closing = rng.choice(["()", "[]", "{}"])
        return opening + random_expression(rng, names, depth - 1) + closing
    if kind < 0.8:
        item = rng.choice(names) if kind < 0.6 else random_terminal(rng)
        return item + rng.choice(["", "", "", "?", "*", "+"])
    return rng.choice([f'#"{random_regex(rng)}"', "SUBSTRINGS"])


def random_expression(rng, names, depth):
    """Each option has a terminal: the package never returns from a rule that can be just itself."""

    def option():
        items = [random_item(rng, names, depth) for _ in range(rng.randint(0, 2))]
        items.insert(rng.randint(0, len(items)), random_terminal(rng))
        return " ".join(items)

    return " | ".join(option() for _ in range(rng.randint(1, 2)))


def random_grammar(rng):
    """Every rule has a way out: the package allows tokens that lead into one that has none."""
    names = [f"r{i}" for i in range(rng.randint(1, 3))]
    rules = [f"{n} ::= {random_expression(rng, names, 1)} | {random_terminal(rng)};" for n in names]
    grammar = "\n".join(["start ::= r0" + rng.choice([";", ' ";";', ' ";";']), *rules])
    # The package mixes up two of these in one grammar, and panics at one that is never reached.
    head, first, rest = grammar.partition("SUBSTRINGS")
    substrings = f'#substrs"{"".join(rng.sample(SHORT, 2))}"' if "r1 ::=" not in head else '"c"'
    return head + (substrings if first else "") + rest.replace("SUBSTRINGS", '"b"')


@pytest.mark.parametrize("seed", range(4))
def test_masks_agree_on_random_grammars(start_probe, seed):
    probe = start_probe(VOCABULARY)
    vocabulary = kbnf.Vocabulary(
        {i: kbnf.Token(piece) for i, piece in VOCABULARY.items()},
        {i: repr(piece) for i, piece in VOCABULARY.items()},
    )
    # Its compaction of Earley sets loses parses of some ambiguous grammars.
    config = kbnf.Config()
    engine_config = config.engine_config
    engine_config.compaction_enabled = False
    config.engine_config = engine_config
    rng = random.Random(seed)
    compared = 0
    for _ in range(100):
        grammar = random_grammar(rng)
        assert probe.compile("kbnf", grammar) == "ok", grammar
        reference = kbnf.InternalEngine(grammar, vocabulary, config)
        for _ in range(3):
            probe.ask("start")
            reference.reset()
            text = b""
            for _ in range(8):
                reference.compute_allowed_token_ids()
                allowed = probe.allowed()
                assert allowed == reference.get_allowed_token_ids_from_last_computation(), (
                    grammar,
                    text,
                )
                compared += 1
                token = rng.choice(allowed)
                text += VOCABULARY[token]
                complete = probe.ask("accept", token) == "complete"
                reference.try_accept_new_token(token)
                # The package also ends at a token that only passes through a sentence's end.
                if len(VOCABULARY[token]) == 1 or complete:
                    assert complete == reference.is_finished(), (grammar, text)
                if reference.is_finished():
                    break
    assert compared > 1000
