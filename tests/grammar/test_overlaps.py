"""oneOf, patternProperties, dependentRequired, decimal multiples and look-aheads: the grammar
admits a value only if another validator does."""

import itertools
import json
import random
import re
from decimal import Decimal

import pytest

jsonschema = pytest.importorskip("jsonschema")

SCALARS = [None, True, False, -3, 0, 1, 2, 6, 10, 0.5, 2.25, "", "a", "b", "ab", "abc", "12"]
PARTS = [1, 6, "a", None]
VALUES = [
    *SCALARS,
    *(list(items) for size in range(3) for items in itertools.product(PARTS, repeat=size)),
    *(
        dict(zip(names, values, strict=True))
        for size in range(4)
        for names in itertools.combinations(["a", "b", "xa"], size)
        for values in itertools.product(PARTS[1:], repeat=size)
    ),
]


def draw(rng, depth):
    """Each keyword is there by chance."""

    def inner():
        return draw(rng, depth - 1) if depth > 0 else {"type": rng.choice(["integer", "string"])}

    keywords = {
        "number": {"minimum": 1, "exclusiveMaximum": 6, "multipleOf": rng.choice([2, 3, 0.25])},
        "integer": {"maximum": 2, "multipleOf": 2},
        "string": {"minLength": 1, "maxLength": 2, "pattern": rng.choice(["^a", "b$", r"\d"])},
        "array": {"items": inner(), "minItems": 1, "maxItems": 1},
        "object": {
            "properties": {name: inner() for name in "ab"},
            "required": rng.sample(["a", "b"], rng.randint(1, 2)),
            "additionalProperties": rng.choice([False, inner()]),
            "patternProperties": {
                pattern: inner() for pattern in rng.sample(["^x", "a$"], rng.randint(1, 2))
            },
            "dependentRequired": {"a": ["b"]},
        },
    }
    if depth > 0 and rng.random() < 0.1:
        return {rng.choice(["anyOf", "oneOf", "allOf"]): [inner(), inner()]}
    if rng.random() < 0.15:
        return {"enum": rng.sample(SCALARS, 4)}
    kind = rng.choice(list(keywords))
    return {"type": kind} | {k: v for k, v in keywords[kind].items() if rng.random() < 0.5}


def admitted(probe, values):
    return [value for value in values if probe.check(json.dumps(value)) == "complete"]


@pytest.fixture
def probe(start_probe):
    return start_probe({byte + 1: [byte] for byte in range(256)})


def test_whatever_an_overlapping_one_of_admits_is_valid(probe):
    compiled = found = valid = 0
    for seed in range(150):
        rng = random.Random(seed)
        first = draw(rng, 1)
        while (alike := draw(rng, 1)).get("type") != first.get("type"):
            pass
        schema = {"oneOf": [first, alike, draw(rng, 1)]}
        if probe.compile("schema", json.dumps(schema)) != "ok":
            continue
        validator = jsonschema.Draft202012Validator(schema)
        values = admitted(probe, VALUES)
        assert all(map(validator.is_valid, values)), (schema, values)
        compiled += 1
        found += len(values)
        valid += sum(map(validator.is_valid, VALUES))
    print(f"{compiled} compiled, and admit {found} of {valid} valid values")
    assert compiled > 130 and found > 0.7 * valid


A_AND_B = {"type": "object", "properties": {"a": {}, "b": {}}, "additionalProperties": False}


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [{"type": "number"}, {"type": "integer"}]},
        {"type": "integer", "oneOf": [{"multipleOf": 2}, {"multipleOf": 3}, {"minimum": 10}]},
        {"oneOf": [{"type": "string"}, {"enum": ["a", 1, True]}, {"type": "boolean"}]},
        {"type": "string", "oneOf": [{"pattern": "^a"}, {"pattern": "b$"}, {"minLength": 3}]},
        A_AND_B | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        A_AND_B | {"dependentRequired": {"a": ["b"]}},
        A_AND_B
        | {"patternProperties": {"^x": {"type": ["null", "string"]}, "a$": {"type": "string"}}},
        {
            "type": "object",
            "patternProperties": {"^x": {"const": 6}},
            "additionalProperties": {"const": "a"},
        },
    ],
)
def test_where_it_can_be_decided_every_valid_value_is_admitted(probe, schema):
    assert probe.compile("schema", json.dumps(schema)) == "ok"
    expected = list(filter(jsonschema.Draft202012Validator(schema).is_valid, VALUES))
    assert admitted(probe, VALUES) == expected != []


@pytest.mark.parametrize("divisor", ["0.01", "0.25", "2.5", "0.003", "4"])
def test_decimal_multiples_are_exact(probe, divisor):
    assert (
        probe.compile("schema", f'{{"type": "number", "multipleOf": {divisor}, "maximum": 9}}')
        == "ok"
    )
    for thousandths in range(-1200, 10_100, 5):
        value = Decimal(thousandths) / 1000
        fits = value % Decimal(divisor) == 0 and value <= 9
        assert (probe.check(format(value, "f")) == "complete") == fits, value
    assert probe.check("-1234567890123456.0") != "complete"  # A double would not keep it.


@pytest.mark.parametrize(
    "pattern, letters",
    [
        # Of the kinds that Pydantic writes for a Decimal, and Zod for a duration and a host's name.
        (r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,1}|(?=[\d.]{1,4}0*$)\d{0,1}\.\d{0,2}0*$)", "-01."),
        (r"^P(?:\dW|(?!.*W)(?=\d|T\d)(\dD)?(T(?=\d)(\dH)?)?)$", "P1WTH"),
        (r"^(?=.{1,4}\.?$)[a-z](?:[a-z-]{0,2}[a-z])?(?:\.[a-z])*\.?$", "a-."),
        (r"a(?!$)(?:b$|(?=c))", "abc"),
    ],
)
def test_look_aheads_are_read_as_by_a_backtracking_matcher(probe, pattern, letters):
    assert probe.compile("schema", json.dumps({"type": "string", "pattern": pattern})) == "ok"
    texts = ["".join(text) for size in range(6) for text in itertools.product(letters, repeat=size)]
    assert admitted(probe, texts) == [text for text in texts if re.search(pattern, text)] != []
