"""Constrained answers and tool calls through /v1. The demo model knows no JSON, so all that is
valid here is the grammar's doing."""

import json
import re
from typing import Literal

import pytest
from serving import ask, require

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
SETTINGS = {"model": "demo", "temperature": 0}
QUESTION = ask("What is a cat?")
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 9}, "unit": {"enum": ["C", "F"]}},
    "required": ["city", "unit"],
}
WEATHER = {"name": "weather", "description": "Says how warm it is", "parameters": SCHEMA}
FLAT_TOOLS = [{"type": "function"} | WEATHER, {"type": "function", "name": "time"}]
TOOLS = [{"type": "function", "function": each} for each in (WEATHER, {"name": "time"})]
NO_CALL = {ord("`"): -100, ord("<"): -100}
NOT_ONE = {"not": {"const": 1}}
NAMED = {"type": "function", "function": {"name": "weather"}}


def schema_format(schema, **more):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **more}}


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def check_weather(text):
    value = json.loads(text)
    assert list(value) == ["city", "unit"] and len(value["city"]) <= 9 and value["unit"] in "CF"


def chat(server, **body):
    return server.call(CHAT, **{"messages": QUESTION, "max_tokens": 900} | SETTINGS | body)


def choice(server, **body):
    return chat(server, **body)["choices"][0]


def streamed(server, **body):
    choices = [chunk["choices"][0] for chunk in chat(server, stream=True, **body)]
    return [each["delta"] for each in choices], choices[-1]["finish_reason"]


@pytest.fixture
def client(demo):
    with require("openai").OpenAI(base_url=demo.url + "/v1", api_key="-", max_retries=0) as client:
        yield client


@pytest.fixture
def pet():
    pydantic = require("pydantic")

    class Owner(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=6)

    class Pet(pydantic.BaseModel):
        kind: Literal["cat", "dog"]
        legs: int = pydantic.Field(ge=0, le=4)
        owner: Owner | None

    return Pet


def test_the_client_parses_answers(client, pet):
    body = {"messages": QUESTION, "response_format": pet} | SETTINGS
    parsed = client.chat.completions.parse(**body).choices[0].message.parsed
    assert isinstance(parsed, pet)
    with client.chat.completions.stream(**body) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == parsed

    body = {"input": QUESTION, "text_format": pet} | SETTINGS
    assert client.responses.parse(**body).output_parsed == parsed
    with client.responses.stream(**body) as stream:
        assert stream.get_final_response().output_parsed == parsed


def test_every_answer_of_a_request_follows_the_schema(demo):
    reply = chat(demo, response_format=schema_format(SCHEMA), n=8, temperature=2, seed=1)
    texts = {each["message"]["content"] for each in reply["choices"]}
    assert len(texts) > 1 and {each["finish_reason"] for each in reply["choices"]} == {"stop"}
    for text in texts:
        check_weather(text)


def test_json_object_gives_an_object(demo):
    closing = {ord('"'): 40, ord("}"): 30}
    answer = choice(demo, response_format={"type": "json_object"}, logit_bias=closing)
    assert isinstance(json.loads(answer["message"]["content"]), dict)


def test_a_templates_stop_and_trimming_leave_a_grammars_text_whole(demo):
    assert choice(demo, grammar=r'start ::= " a\n\nb\n";')["message"]["content"] == " a\n\nb\n"
    assert choice(demo, regex="a-b", stop="-")["message"]["content"] == "a"


def test_a_bias_cannot_revive_a_token(demo):
    body = {"prompt": "A", "regex": r"\d{3}", "logit_bias": {ord("x"): 100, 0: 100}}
    assert re.fullmatch(r"\d{3}", demo.call(TEXT, **body)["choices"][0]["text"])


@pytest.mark.parametrize("ignore_eos", [False, True])
def test_the_model_may_end_a_regex_once_it_matches(demo, ignore_eos):
    body = {"prompt": "A", "regex": "a{2,}", "logit_bias": {0: 100}, "ignore_eos": ignore_eos}
    answer = demo.call(TEXT, **body)["choices"][0]
    assert (answer["text"], answer["finish_reason"]) == ("aa", "stop")


def test_the_grammar_begins_after_the_reasoning(demo):
    body = {"chat_template": "g1", "response_format": schema_format(SCHEMA)}
    check_weather(choice(demo, **body)["message"]["content"])
    # The demo model never closes its reasoning, and may not end its reply there either.
    answer = choice(demo, reasoning_effort="medium", max_tokens=300, logit_bias={0: 100}, **body)
    assert answer["finish_reason"] == "length"
    assert answer["message"]["content"] == "" and answer["message"]["reasoning_content"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call_makes_a_round_trip(client, demo, stream):
    def send(messages, **body):
        body |= {"messages": messages, "tools": TOOLS, "max_tokens": 900} | SETTINGS
        if not stream:
            return client.chat.completions.create(**body)
        with client.chat.completions.stream(
            **body, stream_options={"include_usage": True}
        ) as events:
            return events.get_final_completion()

    first = send(QUESTION, tool_choice=NAMED).choices[0]
    (call,) = first.message.tool_calls
    assert (first.finish_reason, call.function.name) == ("tool_calls", "weather")
    assert not first.message.content
    check_weather(call.function.arguments)

    result = {"role": "tool", "tool_call_id": call.id, "content": '{"degrees": 7}'}
    second = send([*QUESTION, first.message, result])
    weather = {"name": "weather", "description": WEATHER["description"]}
    listed = compact(weather | {"arguments": SCHEMA["properties"]})
    written = compact({"name": "weather", "arguments": json.loads(call.function.arguments)})
    prompt = (
        f'System: Tools:\n[\n{listed},\n{{"name":"time","arguments":{{}}}}\n]\n'
        "Return only a JSON function call, or answer if none is needed.\n\n"
        "User: What is a cat?\n\n"
        f"Assistant: ```json\n{written}\n```\n\n"
        'User: Function output:\n{"degrees": 7}\n\nAssistant:'
    )
    plain = demo.call(TEXT, prompt=prompt, stop="\n\n", max_tokens=900, **SETTINGS)
    assert second.usage.prompt_tokens == plain["usage"]["prompt_tokens"]
    assert second.choices[0].message.content == plain["choices"][0]["text"].strip()
    assert second.choices[0].finish_reason == "stop" and not second.choices[0].message.tool_calls


def test_a_streamed_call_has_openais_shape(demo):
    body = {"tools": TOOLS, "tool_choice": NAMED, "stop": '"'}
    deltas, reason = streamed(demo, **body)
    first, *later = [call for delta in deltas for call in delta.get("tool_calls", [])]
    assert reason == "tool_calls" and not any(delta.get("content") for delta in deltas)
    assert first.pop("id").startswith("call_")
    assert first == {
        "index": 0,
        "type": "function",
        "function": {"name": "weather", "arguments": ""},
    }
    parts = [call["function"]["arguments"] for call in later]
    assert later == [{"index": 0, "function": {"arguments": part}} for part in parts]
    whole = choice(demo, **body)["message"]
    assert "".join(parts) == whole["tool_calls"][0]["function"]["arguments"]
    assert whole["content"] is None


def test_tool_choice_decides_whether_to_call(demo):
    assert choice(demo, tools=TOOLS, tool_choice="none") == choice(demo)
    assert choice(demo, tools=TOOLS, tool_choice="required")["finish_reason"] == "tool_calls"
    only = {"mode": "required", "tools": [{"type": "function", "function": {"name": "time"}}]}
    answer = choice(demo, tools=TOOLS, tool_choice={"type": "allowed_tools", "allowed_tools": only})
    function = answer["message"]["tool_calls"][0]["function"]
    assert (function["name"], json.loads(function["arguments"])) == ("time", {})


def test_auto_leaves_it_to_the_model(demo):
    body = {"tools": TOOLS[:1], "response_format": schema_format({"const": 1})}
    assert choice(demo, logit_bias=NO_CALL, **body)["message"]["content"] == "1"
    call = choice(demo, logit_bias={ord("`"): 100}, **body)["message"]["tool_calls"][0]
    check_weather(call["function"]["arguments"])


def test_a_stop_string_ends_text_but_cuts_no_call(demo):
    body = {"tools": TOOLS[:1], "response_format": schema_format({"const": "a}b"}), "stop": "}"}
    assert choice(demo, logit_bias=NO_CALL, **body)["message"]["content"] == '"a'
    answer = choice(demo, logit_bias={ord("`"): 100}, **body)
    check_weather(answer["message"]["tool_calls"][0]["function"]["arguments"])
    assert answer["finish_reason"] == "tool_calls"


def test_no_stop_cuts_a_strict_schemas_answer(demo):
    body = {"response_format": schema_format(SCHEMA, strict=True), "stop": '"'}
    answer = choice(demo, stop_token_ids=[ord(":")], **body)
    check_weather(answer["message"]["content"])
    assert answer["finish_reason"] == "stop"


def test_without_strict_the_rest_of_a_schema_is_enforced(demo):
    answer = choice(demo, response_format=schema_format(SCHEMA | NOT_ONE))
    check_weather(answer["message"]["content"])


def test_text_that_only_begins_like_a_call_is_not_lost(demo):
    body = {"tools": TOOLS, "logit_bias": {ord("`"): 100}, "max_tokens": 2}
    deltas, reason = streamed(demo, **body)
    assert ("".join(delta.get("content", "") for delta in deltas), reason) == ("``", "length")
    assert choice(demo, **body)["message"]["content"] == "``"


def test_a_call_that_is_cut_short_says_so(demo):
    body = {"tools": TOOLS, "tool_choice": NAMED}
    length = chat(demo, **body)["usage"]["completion_tokens"]
    answer = choice(demo, max_tokens=length // 2, **body)
    assert answer["finish_reason"] == "length"


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_calls_a_tool_and_reads_its_result(client, stream):
    def send(**body):
        body |= {"tools": FLAT_TOOLS, "max_output_tokens": 900} | SETTINGS
        if not stream:
            return client.responses.create(**body)
        with client.responses.stream(**body) as events:
            deltas = [each.delta for each in events if each.type.endswith("arguments.delta")]
            response = events.get_final_response()
        assert "".join(deltas) == getattr(response.output[0], "arguments", "")
        return response

    first = send(input=QUESTION, tool_choice={"type": "function", "name": "weather"})
    (call,) = first.output
    assert (call.type, call.name, call.status) == ("function_call", "weather", "completed")
    check_weather(call.arguments)

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "7"}
    stored = send(input=[result], previous_response_id=first.id)
    resent = send(input=[*QUESTION, call, result])
    assert stored.output_text == resent.output_text != ""
    assert stored.usage.input_tokens == resent.usage.input_tokens
    assert stored.usage.input_tokens > first.usage.input_tokens + len(
        compact(json.loads(call.arguments))
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "param", "cause"),
    [
        ({"grammar": "start ::=\n 'a' b;"}, "grammar", 'line 2, column 6: no rule is named "b"'),
        ({"regex": "a("}, "regex", "line 1, column 2"),
        ({"regex": "a", "grammar": "start ::= 'a';"}, "regex", "together with grammar"),
        ({"regex": "a", "tools": TOOLS}, "regex", "together with tools"),
        ({"response_format": schema_format(NOT_ONE, strict=True)}, "response_format", '"not"'),
        ({"tools": [{"name": "f", "parameters": NOT_ONE, "strict": True}]}, "tools", '"not"'),
        ({"response_format": {"type": "json_schema"}}, "response_format.schema", "JSON Schema"),
        ({"response_format": {"type": "xml"}}, "response_format.type", "json_object"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice", "no tool"),
        ({"tools": TOOLS * 2}, "tools", "Two tools"),
        ({"tool_choice": "required"}, "tool_choice", "no tool"),
        ({"tools": TOOLS[1:], "tool_choice": NAMED}, "tool_choice.function.name", "weather"),
        ({"functions": [WEATHER]}, "functions", "Use tools"),
    ],
)
def test_what_cannot_be_honoured_gets_a_400(demo, stream, body, param, cause):
    reply = demo.post(CHAT, {"messages": QUESTION, "stream": stream} | body)
    error = reply.json()["error"]
    assert (reply.status, error["param"]) == (400, param) and cause in error["message"]


def test_a_dead_end_is_an_error(demo):
    # This model has no token for the byte 0.
    body = {"prompt": "A", "regex": r"a\x00"}
    reply = demo.post(TEXT, body)
    assert reply.status == 400 and "dead end" in reply.json()["error"]["message"]
    assert "dead end" in demo.call(TEXT, stream=True, **body)[-1]["error"]["message"]
