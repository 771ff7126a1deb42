"""Masks against brute force, on grammars with loops, empty rules and rules that never end."""

import itertools
import random

LONGEST = 5
TEXTS = ["".join(p) for n in range(1, 3) for p in itertools.product("ab", repeat=n)]
VOCABULARY = dict(enumerate(TEXTS, start=1))


def beginnings(rules):
    """The sentences of `start`, each cut to one byte more than is looked at."""
    texts = {name: set() for name in rules} | {"'a'": {"a"}, "'b'": {"b"}, "''": {""}}
    while True:
        size = sum(map(len, texts.values()))
        for name, options in rules.items():
            for option in options:
                found = {""}
                for item in option:
                    found = {(x + y)[: LONGEST + 1] for x in found for y in texts[item]}
                texts[name] |= found
        if size == sum(map(len, texts.values())):
            return texts["start"]


def test_masks_hold_exactly_what_can_begin_a_sentence(start_probe):
    probe = start_probe({token: text.encode() for token, text in VOCABULARY.items()})
    rng = random.Random(0)
    names = ["start", "x", "y"]
    items = [*names, "'a'", "'b'", "''"]
    compared = 0
    for _ in range(1000):
        rules = {
            name: [rng.choices(items, k=rng.randint(1, 3)) for _ in range(rng.randint(1, 3))]
            for name in names
        }
        grammar = "".join(f"{n} ::= {' '.join(o)};" for n in names for o in rules[n])
        sentences = beginnings(rules) - {""}
        assert (probe.compile("kbnf", grammar) == "ok") == bool(sentences), grammar
        text = ""
        while sentences and len(text) + 2 <= LONGEST:
            fitting = [
                t for t, p in VOCABULARY.items() if any(s.startswith(text + p) for s in sentences)
            ]
            if not fitting:
                break
            assert probe.allowed() == fitting, (grammar, text)
            token = rng.choice(fitting)
            text += VOCABULARY[token]
            assert (probe.ask("accept", token) == "complete") == (text in sentences), (
                grammar,
                text,
            )
            compared += 1
    assert compared > 1000
