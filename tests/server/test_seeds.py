import json

import pytest
from serving import ask

HOT = {"temperature": 2, "top_p": 1}
COMPLETION = {"prompt": "Zq ", "max_tokens": 40}


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/completions", COMPLETION, "choices"),
        ("/v1/chat/completions", {"messages": ask("Zq"), "max_tokens": 40}, "choices"),
        ("/v1/responses", {"input": "Zq", "max_output_tokens": 40}, "output"),
    ],
)
def test_minus_one_is_random_and_other_seeds_repeat(demo, path, body, field):
    def answers(seed):
        found = [demo.call(path, **body | HOT, seed=seed)[field][0] for _ in range(4)]
        return {json.dumps(each.get("content", each)) for each in found}

    assert len(answers(-1)) > 1
    assert len(answers(-2)) == len(answers(0)) == 1


def test_minus_one_is_random_for_ai00(api):
    body = COMPLETION | HOT | {"seed": -1}
    replies = [api.server.call("/api/oai/completions", **body) for _ in range(4)]
    assert len({reply["choices"][0]["text"] for reply in replies}) > 1


def test_minus_one_is_random_in_a_batch(godwit, tmp_path):
    call = {"method": "POST", "url": "/v1/completions", "body": COMPLETION | HOT | {"seed": -1}}
    lines = [json.dumps({"custom_id": str(n)} | call) + "\n" for n in range(4)]
    (tmp_path / "in.jsonl").write_text("".join(lines))
    godwit("batch", "-m", "demo", "-i", "in.jsonl", "-o", "out.jsonl")
    records = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert len({each["response"]["body"]["choices"][0]["text"] for each in records}) > 1
