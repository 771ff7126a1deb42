"""Every token that a call counts has a log-probability, whatever ended the answer."""

import pytest
from serving import ask

END = "<|endoftext|>"
ENDINGS = {
    "end of text": {"logit_bias": {"0": 13}},
    "nothing but the end of text": {"logit_bias": {"0": 100}},
    "stop string": {"stop": " is "},
    "end of turn": {},
    "reasoning": {"chat_template": "g1", "logit_bias": {"0": 13}},
}
USAGE = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture(params=ENDINGS)
def ending(request):
    return {"temperature": 0} | ENDINGS[request.param]


def streamed(chunks, key):
    scores = [choice["logprobs"] for chunk in chunks for choice in chunk["choices"]]
    return [entry for each in scores if each for entry in each[key]]


def test_the_end_of_text_is_scored_as_in_a_prompt(demo):
    body = {"prompt": "A cat is", "logprobs": 0, "temperature": 0, "logit_bias": {"0": 13}}
    reply = demo.call("/v1/completions", **body, max_tokens=200)
    (choice,) = reply["choices"]
    scores = choice["logprobs"]
    assert scores["tokens"] == [*choice["text"], END]
    assert len(scores["token_logprobs"]) == reply["usage"]["completion_tokens"]
    chunks = demo.call("/v1/completions", **body, max_tokens=200, stream=True)
    assert streamed(chunks, "token_logprobs") == scores["token_logprobs"]

    body |= {"prompt": body["prompt"] + choice["text"] + END, "echo": True, "max_tokens": 0}
    read = demo.call("/v1/completions", **body)["choices"][0]["logprobs"]
    assert read["token_logprobs"][-1] == pytest.approx(scores["token_logprobs"][-1], abs=1e-4)


def test_chat(demo, ending):
    body = {"messages": ask("What is a cat?"), "logprobs": True, "max_tokens": 300} | ending
    if "chat_template" in ending:
        body["reasoning_effort"] = "medium"
    reply = demo.call("/v1/chat/completions", **body)
    scores = reply["choices"][0]["logprobs"]["content"]
    assert reply["choices"][0]["finish_reason"] == "stop"
    assert len(scores) == reply["usage"]["completion_tokens"]
    assert streamed(demo.call("/v1/chat/completions", **body | USAGE), "content") == scores


def test_response(demo, ending):
    body = {"input": "What is a cat?", "include": ["message.output_text.logprobs"]} | ending
    if "chat_template" in ending:
        body["reasoning"] = {"effort": "medium"}
    response = demo.call("/v1/responses", **body, max_output_tokens=300)
    scores = response["output"][-1]["content"][0]["logprobs"]
    assert response["status"] == "completed"
    assert len(scores) == response["usage"]["output_tokens"]
    events = demo.call("/v1/responses", **body, max_output_tokens=300, stream=True)
    deltas = [event for event in events if event["type"] == "response.output_text.delta"]
    assert [entry for delta in deltas for entry in delta["logprobs"]] == scores
