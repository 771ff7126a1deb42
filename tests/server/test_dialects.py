"""Anthropic's and Ollama's APIs are translations: the same prompts, tokens, keys and limits."""

import json

import pytest
from scripted import CITY, WEATHER
from serving import ask

CHAT, RESPOND, MESSAGES, OLLAMA = (
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/api/chat",
)
SYSTEM, QUESTION, PREFACE = "Be brief.", "Which is warmer, Zürich or Rome?", "I will look."
CITIES = {"a": ("Zürich", "5"), "b": ("Rome", "30")}
LENGTH = 24


def through_chats(server, sampling):
    calls = [
        {"id": key, "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
        for key, (city, _) in CITIES.items()
    ]
    messages = [
        {"role": "system", "content": SYSTEM},
        *ask(QUESTION),
        {"role": "assistant", "content": PREFACE, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": key, "content": CITIES[key][1]} for key in "ba"),
    ]
    tools = [{"type": "function", "function": WEATHER}]
    reply = server.call(CHAT, messages=messages, tools=tools, max_tokens=LENGTH, **sampling)
    usage = reply["usage"]
    assert (
        server.call("/tokenize", messages=messages, tools=tools)["count"] == usage["prompt_tokens"]
    )
    return (
        reply["choices"][0]["message"]["content"],
        usage["prompt_tokens"],
        usage["completion_tokens"],
    )


def through_responses(server, sampling):
    items = [
        *ask(QUESTION),
        {"role": "assistant", "content": [{"type": "output_text", "text": PREFACE}]},
        *(
            {
                "type": "function_call",
                "call_id": key,
                "name": "weather",
                "arguments": f'{{"city":\n"{city}"}}',
            }
            for key, (city, _) in CITIES.items()
        ),
        *(
            {"type": "function_call_output", "call_id": key, "output": CITIES[key][1]}
            for key in "ab"
        ),
    ]
    body = {"instructions": SYSTEM, "tools": [{"type": "function"} | WEATHER], "store": False}
    reply = server.call(RESPOND, input=items, max_output_tokens=LENGTH, **body, **sampling)
    usage = reply["usage"]
    return reply["output"][0]["content"][0]["text"], usage["input_tokens"], usage["output_tokens"]


def through_anthropic(server, sampling):
    calls = [
        {"type": "tool_use", "id": key, "name": "weather", "input": {"city": city}}
        for key, (city, _) in CITIES.items()
    ]
    said = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": PREFACE}, *calls]
    results = [
        {"type": "tool_result", "tool_use_id": key, "content": CITIES[key][1]} for key in "ba"
    ]
    reply = server.call(
        MESSAGES,
        system=[{"type": "text", "text": SYSTEM}],
        messages=[*ask(QUESTION), {"role": "assistant", "content": said}, *ask(results)],
        tools=[{"name": "weather", "description": WEATHER["description"], "input_schema": CITY}],
        max_tokens=LENGTH,
        **sampling,
    )
    return (
        reply["content"][0]["text"],
        reply["usage"]["input_tokens"],
        reply["usage"]["output_tokens"],
    )


def through_ollama(server, sampling):
    calls = [
        {"function": {"name": "weather", "arguments": {"city": city}}}
        for city, _ in CITIES.values()
    ]
    messages = [
        {"role": "system", "content": SYSTEM},
        *ask(QUESTION),
        {"role": "assistant", "content": PREFACE, "tool_calls": calls},
        *({"role": "tool", "content": degrees} for _, degrees in CITIES.values()),
    ]
    body = {"tools": [{"type": "function", "function": WEATHER}], "stream": False}
    reply = server.call(
        OLLAMA, messages=messages, options=sampling | {"num_predict": LENGTH}, **body
    )
    return reply["message"]["content"], reply["prompt_eval_count"], reply["eval_count"]


@pytest.mark.parametrize("sampling", [{"seed": 3}, {"seed": 4, "top_k": 9, "repeat_penalty": 1.2}])
def test_a_conversation_gives_the_same_tokens_in_every_dialect(world, sampling):
    expected = through_chats(world, sampling)
    assert expected[0] and expected[2] == LENGTH
    for through in through_responses, through_anthropic, through_ollama:
        assert through(world, sampling) == expected, through.__name__


def test_a_last_message_of_the_assistants_is_continued(demo):
    messages = [*ask("What is a cat?"), {"role": "assistant", "content": "A cat is a"}]
    body = {"messages": messages, "temperature": 0, "max_tokens": 9}
    expected = demo.call(CHAT, continue_final_message=True, **body)["choices"][0]["message"][
        "content"
    ]
    reply = demo.call(MESSAGES, **body)
    assert (reply["content"][0]["text"], reply["stop_reason"]) == (expected, "max_tokens")
    reply = demo.call(
        OLLAMA, messages=messages, stream=False, options={"temperature": 0, "num_predict": 9}
    )
    assert (reply["message"]["content"], reply["done_reason"]) == (expected, "length")


def test_anthropic_counts_cached_tokens_apart_only_if_asked(demo):
    body = {"messages": ask("What is a cat, and what is a dog? " * 9), "max_tokens": 1}
    first, again = (demo.call(MESSAGES, **body)["usage"] for _ in range(2))
    marked = demo.call(MESSAGES, cache_control={"type": "ephemeral"}, **body)["usage"]
    assert first == again and marked["cache_read_input_tokens"] > 0
    assert marked["input_tokens"] + marked["cache_read_input_tokens"] == first["input_tokens"]


def test_generate_continues_its_context_and_a_raw_prompt(demo):
    body = {"stream": False, "options": {"temperature": 0, "num_predict": 30}}
    first = demo.call("/api/generate", prompt="What is a cat?", system=SYSTEM, **body)
    second = demo.call("/api/generate", prompt="And a dog?", context=first["context"], **body)
    messages = [
        {"role": "system", "content": SYSTEM},
        *ask("What is a cat?"),
        {"role": "assistant", "content": first["response"]},
        *ask("And a dog?"),
    ]
    chat = demo.call(OLLAMA, messages=messages, **body)
    assert (second["response"], second["prompt_eval_count"]) == (
        chat["message"]["content"],
        chat["prompt_eval_count"],
    )
    raw = demo.call("/api/generate", prompt="A computer is", raw=True, **body)
    assert raw["response"].startswith(" a machine for") and "context" not in raw
    assert demo.post("/api/generate", {"prompt": "A", "context": [1, 2]}).status == 400


def test_ollamas_results_go_to_their_calls_by_name(demo):
    def reading(*names):
        calls = [{"function": {"name": name, "arguments": {}}} for name in "fg"]
        results = [{"role": "tool", "tool_name": name, "content": name * 3} for name in names]
        messages = [{"role": "assistant", "tool_calls": calls}, *results]
        body = {"stream": False, "logprobs": True, "options": {"temperature": 0, "num_predict": 1}}
        return demo.call(OLLAMA, messages=messages, **body)["logprobs"]

    assert reading("f", "g") == reading("g", "f")


def test_each_stream_has_its_own_format_for_an_error_too(serve_demo):
    server = serve_demo("--request-timeout", 0.5)
    endless = {"messages": ask("Hi"), "stream": True}
    reply = server.post(MESSAGES, endless | {"min_tokens": 32768})
    assert reply.headers["Content-Type"] == "text/event-stream"
    assert reply.body.startswith(b"event: message_start\n") and b"event: error\n" in reply.body
    assert reply.events()[-1]["error"]["type"] == "timeout_error"
    reply = server.post(OLLAMA, endless | {"options": {"min_tokens": 32768}})
    first, *_, last = map(json.loads, reply.body.splitlines())
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    assert first["done"] is False and "--request-timeout" in last["error"]


def test_keys_and_limits_hold_in_every_dialect(serve_demo):
    server = serve_demo("--api-key", "k", "--max-tokens", 3, "--max-prompt-tokens", 40)
    body = {"messages": ask("What is a cat?"), "stream": False}
    refusal = server.post(MESSAGES, body, {"x-api-key": "other"})
    assert (refusal.status, refusal.json()["error"]["type"]) == (401, "authentication_error")
    assert "API key" in server.post(OLLAMA, body).json()["error"]
    assert server.get("/api/tags").status == 401

    key = {"x-api-key": "k", "Authorization": "Bearer placeholder"}
    assert (
        server.post(MESSAGES, body | {"max_tokens": 99}, key).json()["usage"]["output_tokens"] == 3
    )
    assert server.post(OLLAMA, body, key).json()["eval_count"] == 3
    for path in MESSAGES, OLLAMA:
        reply = server.post(path, body | {"messages": ask("a" * 41)}, key)
        assert reply.status == 400 and b"--max-prompt-tokens" in reply.body
    # One key is one tenant, in either header.
    stored = server.post(RESPOND, {"input": "Hi"}, key).json()["id"]
    assert server.get(f"{RESPOND}/{stored}", {"Authorization": "Bearer k"}).status == 200


@pytest.mark.parametrize(
    "method, path",
    [
        ("POST", "/v1/responses/resp_1/cancel"),
        ("POST", "/v1/responses/input_tokens"),
        ("GET", "/v1/responses/resp_1/input_items"),
        ("DELETE", "/v1/models/demo"),
        ("POST", "/audio/speech"),
        ("POST", "/v1/messages/batches"),
        ("DELETE", "/api/delete"),
    ],
)
def test_a_route_that_is_lacking_says_so(demo, method, path):
    reply = demo.request(method, path)
    assert reply.status == 404 and "is not supported by Godwit" in str(reply.json()["error"])
