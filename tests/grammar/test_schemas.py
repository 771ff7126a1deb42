"""JSON Schema against the jsonschema package and Pydantic."""

import json
import random

import pytest
from tensors import write_random_model

jsonschema = pytest.importorskip("jsonschema")

STYLES = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 4}, {"indent": "\t"}]


@pytest.fixture(scope="module")
def cases():
    return pytest.importorskip("schemas").all_cases()


def validator(schema):
    kind = jsonschema.Draft202012Validator
    return kind(schema, format_checker=kind.FORMAT_CHECKER)


def test_valid_instances_are_never_refused(start_probe, cases):
    probe = start_probe()
    assert len({json.dumps(case.schema) for case in cases}) >= 200
    for case in cases:
        assert probe.compile("schema", json.dumps(case.schema)) == "ok", case.schema
        for instance in case.instances:
            validator(case.schema).validate(instance)
            for style in STYLES:
                text = json.dumps(instance, **style)
                assert probe.check(text) == "complete", (case.schema, text)


def test_a_damaged_instance_passes_only_if_it_is_still_valid(start_probe, cases):
    probe = start_probe()
    rng = random.Random(0)
    passed = 0
    for case in cases:
        assert probe.compile("schema", json.dumps(case.schema)) == "ok"
        for _ in range(100):
            text = json.dumps(rng.choice(case.instances))
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *'0139-.e"a,]}']) + text[at + rng.randint(0, 1) :]
            if probe.check(text) == "complete":
                validator(case.schema).validate(json.loads(text))
                passed += 1
    assert passed > 1000


def test_a_random_models_answers_finish_and_are_valid(godwit, tmp_path, cases):
    def line(seed, case):
        body = {
            "messages": [{"role": "user", "content": "Go"}],
            "response_format": {"type": "json_schema", "json_schema": {"schema": case.schema}},
            "seed": seed,
            "max_tokens": 1000,
        }
        return json.dumps({"custom_id": str(seed), "url": "/v1/chat/completions", "body": body})

    write_random_model(tmp_path / "random.safetensors")
    lines = "\n".join(line(seed, case) for seed, case in enumerate(cases)).encode()
    godwit("batch", "-m", "random.safetensors", "-i", "-", "-o", "out.jsonl", input=lines)
    finished = 0
    for case, record in zip(cases, (tmp_path / "out.jsonl").read_bytes().splitlines(), strict=True):
        choice = json.loads(record)["response"]["body"]["choices"][0]
        if choice["finish_reason"] == "stop":
            validator(case.schema).validate(json.loads(choice["message"]["content"]))
            finished += 1
    print(f"{finished} of {len(cases)} finished")
    assert finished >= 0.9 * len(cases)
