"""What cannot be honoured is refused, in OpenAI's shape and by name."""

import json

import pytest
from serving import ask

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
EMBED, RESPOND = "/v1/embeddings", "/v1/responses"
GOOD = {
    CHAT: {"messages": ask("Hi"), "max_tokens": 1},
    TEXT: {"prompt": "Hi", "max_tokens": 1},
    EMBED: {"input": "Hi"},
    RESPOND: {"input": "Hi", "max_output_tokens": 1},
}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


@pytest.mark.parametrize(
    "path, change, param",
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": "Hi"}, "messages"),
        (CHAT, {"messages": [None]}, "messages[0]"),
        (CHAT, {"messages": [{"role": "robot", "content": ""}]}, "messages[0].role"),
        (CHAT, {"messages": ask(None)}, "messages[0].content"),
        (CHAT, {"messages": ask([IMAGE])}, "messages[0].content[0]"),
        (CHAT, {"temprature": 0}, "temprature"),
        (CHAT, {"temperature": 2.5}, "temperature"),
        (CHAT, {"temperature": "0.5"}, "temperature"),
        (CHAT, {"top_p": -0.1}, "top_p"),
        (CHAT, {"presence_penalty": 1e300}, "presence_penalty"),
        (CHAT, {"repetition_penalty": 0}, "repetition_penalty"),
        (CHAT, {"max_tokens": -2}, "max_tokens"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"n": 0}, "n"),
        (CHAT, {"n": 1.5}, "n"),
        (CHAT, {"seed": 2**64}, "seed"),
        (CHAT, {"stop": [1]}, "stop[0]"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"logit_bias": {"256": 1}}, "logit_bias"),
        (CHAT, {"logit_bias": {"": 1}}, "logit_bias"),
        (CHAT, {"logit_bias": {"1": 101}}, "logit_bias.1"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"reasoning_effort": ["high"]}, "reasoning_effort"),
        (CHAT, {"chat_template": "llama"}, "chat_template"),
        (CHAT, {"continue_final_message": True}, "continue_final_message"),
        (CHAT, {"modalities": ["text", "audio"]}, "modalities[1]"),
        (CHAT, {"add_generation_prompt": False}, "add_generation_prompt"),
        (CHAT, {"stop_token_ids": [256]}, "stop_token_ids[0]"),
        (CHAT, {"prompt_logprobs": 1, "stream": True}, "prompt_logprobs"),
        (TEXT, {"prompt": []}, "prompt"),
        (TEXT, {"prompt": [65, 256]}, "prompt[1]"),
        (TEXT, {"prompt": [[65], [-1]]}, "prompt[1][0]"),
        (TEXT, {"prompt": ["a", None]}, "prompt[1]"),
        (TEXT, {"stop": ["x" * 9000] * 2}, "stop"),
        (TEXT, {"n": 128, "max_tokens": 32768, "logprobs": 20}, "logprobs"),
        (TEXT, {"suffix": "end"}, "suffix"),
        (TEXT, {"logprobs": True}, "logprobs"),
        (TEXT, {"n": 3, "best_of": 2}, "best_of"),
        (TEXT, {"best_of": 2, "stream": True}, "best_of"),
        (EMBED, {"input": ""}, "input"),
        (EMBED, {"input": ["a", ""]}, "input[1]"),
        (EMBED, {"input": [[9906, 1917]]}, "input"),
        (EMBED, {"input": [[9906, 1917]], "model_token_ids": True}, "input[0][0]"),
        (EMBED, {"dimensions": 4096}, "dimensions"),
        (EMBED, {"encoding_format": "int8"}, "encoding_format"),
        (EMBED, {"layer": 4}, "layer"),
        (RESPOND, {"input": []}, "input"),
        (RESPOND, {"input": [{"type": "mcp_approval_response", "id": "x"}]}, "input[0].type"),
        (RESPOND, {"input": [{"type": "item_reference", "id": "x"}]}, "input[0].id"),
        (RESPOND, {"background": True}, "background"),
        (RESPOND, {"conversation": "conv_1"}, "conversation"),
        (RESPOND, {"n": 2}, "n"),
    ],
)
def test_bad_field_is_named(demo, path, change, param):
    reply = demo.post(path, GOOD[path] | change)
    error = reply.json()["error"]
    assert (reply.status, error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert error.keys() == {"message", "type", "param", "code"}


@pytest.mark.parametrize(
    "body, words",
    [
        (b"", "empty"),
        (b'{"prompt": "a",}', "column 16"),
        (b'{"prompt": "a"} x', "not valid JSON"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"prompt": "\\ud800"}', "surrogate"),
        (b'{"prompt": "a", "top_p": 1e999}', "overflow"),
        (b'{"prompt": "a", "prompt": "b"}', "twice"),
        (b"[]", "JSON object"),
        (b"null", "JSON object"),
        (b"[" * 1_000_000, "nested"),
        (b'{"prompt": [' + b"[]," * 2_000_000, "more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_explained(demo, body, words):
    reply = demo.post(TEXT, body)
    assert reply.status == 400
    assert words in reply.json()["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bodies_saved_on_windows(demo, encoding):
    reply = demo.post("/tokenize", json.dumps({"prompt": "é"}, ensure_ascii=False).encode(encoding))
    assert reply.json()["tokens"] == [0xC3, 0xA9]


@pytest.mark.parametrize("path", GOOD)
def test_unknown_model_or_state(demo, path):
    assert demo.post(path, GOOD[path] | {"model": "demo"}).status == 200
    reply = demo.post(path, GOOD[path] | {"model": "gpt-4o"})
    assert (reply.status, reply.json()["error"]["code"]) == (404, "model_not_found")
    assert '"demo"' in reply.json()["error"]["message"]
    assert demo.post(path, GOOD[path] | {"state": "absent"}).status == 404


def test_aliases(serve_demo):
    named, lax = serve_demo("--alias", "gpt-4o"), serve_demo("--alias", "*")
    assert named.call(TEXT, **GOOD[TEXT], model="gpt-4o")["model"] == "demo"
    assert named.post(TEXT, GOOD[TEXT] | {"model": "other"}).status == 404
    assert lax.call(TEXT, **GOOD[TEXT], model="other")["model"] == "demo"
