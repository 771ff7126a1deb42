"""Other people's SDKs and agent frameworks with their default settings, on the scripted model:
text, streaming, structured output, and a tool loop with two calls in one turn."""

import asyncio
import json
import socket

import pytest
from scripted import (
    CALLS,
    CITY,
    COMPARE,
    DEGREES,
    DESCRIBE,
    FORECAST,
    GREET,
    GREETING,
    NAME,
    PREFACE,
    THOUGHT,
    VERDICT,
    WEATHER,
)
from serving import ask, require

TOOLS = [{"type": "function", "function": WEATHER}]


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Turns telemetry off, and fails a test that would have reached for another host."""
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "*")
    refused, look_up = [], socket.getaddrinfo

    def guarded(host, *args, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refused.append(host)
            raise socket.gaierror(f"a test may not reach {host}")
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not refused


@pytest.fixture
def forecast():
    return require("pydantic").create_model("Forecast", city=str, degrees=int)


@pytest.fixture
def weather():
    """A tool that keeps the cities that it was asked about."""

    def weather(city: str) -> str:
        """Says how warm it is."""
        weather.asked.append(city)
        return DEGREES[city]

    weather.asked = []
    return weather


def run_chat_loop(send):
    """For the SDKs that have the shapes of OpenAI's chats."""
    first = send(ask(COMPARE))
    calls = first.message.tool_calls
    assert (first.finish_reason, first.message.content) == ("tool_calls", PREFACE)
    assert [(call.function.name, json.loads(call.function.arguments)) for call in calls] == CALLS
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": degrees}
        for call, degrees in zip(calls, DEGREES.values(), strict=True)
    ]
    assert send([*ask(COMPARE), first.message, *results]).message.content == VERDICT


@pytest.fixture
def openai(scripted):
    options = {"api_key": "none", "_strict_response_validation": True}
    with require("openai").OpenAI(base_url=scripted.url + "/v1", **options) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
def test_openai_chats(openai, forecast, stream):
    def send(messages, **body):
        if not stream:
            create = (
                openai.chat.completions.create
                if body.get("tools")
                else openai.chat.completions.parse
            )
            return create(model=NAME, messages=messages, **body).choices[0]
        with openai.chat.completions.stream(model=NAME, messages=messages, **body) as events:
            return events.get_final_completion().choices[0]

    assert send(ask(GREET)).message.content == GREETING
    assert send(ask(DESCRIBE), response_format=forecast).message.parsed == forecast(**FORECAST)
    run_chat_loop(lambda messages: send(messages, tools=TOOLS))


@pytest.mark.parametrize("stream", [False, True])
def test_openai_responses_call_a_tool_of_a_namespace(openai, stream):
    nothing = {"type": "object", "properties": {}, "additionalProperties": False}
    tool = {"type": "function", "strict": False} | WEATHER | {"parameters": nothing}
    space = {"type": "namespace", "name": "mcp__sky", "description": "The sky.", "tools": [tool]}
    body = {"model": NAME, "tools": [space], "parallel_tool_calls": False}
    first = body | {"input": "Hi", "tool_choice": "required", "max_output_tokens": 999}
    if stream:
        with openai.responses.stream(**first) as events:
            response = events.get_final_response()
    else:
        response = openai.responses.create(**first)
    (call,) = response.output
    assert (call.namespace, call.name, json.loads(call.arguments)) == ("mcp__sky", "weather", {})

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "5"}
    body |= {"max_output_tokens": 1}
    stored = openai.responses.create(**body, input=[result], previous_response_id=response.id)
    sent = openai.responses.create(**body, input=[*ask("Hi"), call, result])
    assert sent.usage.input_tokens == stored.usage.input_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_openai_responses(openai, stream):
    def send(**body):
        body |= {"model": NAME, "tools": [{"type": "function", "strict": False} | WEATHER]}
        if not stream:
            return openai.responses.create(**body)
        with openai.responses.stream(**body) as events:
            done = [each.item.id for each in events if each.type == "response.output_item.done"]
            response = events.get_final_response()
        assert done == [item.id for item in response.output]
        return response

    first = send(input=COMPARE)
    _, *calls = first.output
    assert first.output_text == PREFACE
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": degrees}
        for call, degrees in zip(calls, DEGREES.values(), strict=True)
    ]
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    replies = [
        send(input=results, previous_response_id=first.id),
        send(input=[*ask(COMPARE), *first.output, *results]),
        send(input=[*ask(COMPARE), *references, *reversed(results)]),
    ]
    assert len({reply.usage.input_tokens for reply in replies}) == 1
    assert {reply.output_text for reply in replies} == {VERDICT}


def test_openai_agents(scripted, monkeypatch, forecast, weather):
    agents = require("agents")
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url + "/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")

    async def run(api):
        agents.set_default_openai_api(api)
        plain = agents.Agent(name="Assistant")  # Its default model's name is the server's alias.
        assert (await agents.Runner.run(plain, GREET)).final_output == GREETING
        typed = plain.clone(output_type=forecast)
        assert (await agents.Runner.run(typed, DESCRIBE)).final_output == forecast(**FORECAST)
        equipped = plain.clone(tools=[agents.function_tool(weather)])
        assert (await agents.Runner.run(equipped, COMPARE)).final_output == VERDICT
        streamed = agents.Runner.run_streamed(equipped, COMPARE)
        names = [event.name async for event in streamed.stream_events() if hasattr(event, "name")]
        assert (names.count("tool_called"), streamed.final_output) == (2, VERDICT)

    with asyncio.Runner() as runner:  # The package keeps its connections, and so needs one loop.
        for api in "responses", "chat_completions":
            runner.run(run(api))
    assert sorted(weather.asked) == ["Oslo"] * 4 + ["Rome"] * 4


@pytest.fixture
def anthropic(scripted):
    options = {"api_key": "none", "_strict_response_validation": True}
    with require("anthropic").Anthropic(base_url=scripted.url, **options) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic(anthropic, forecast, stream):
    def send(messages, **body):
        body |= {"model": NAME, "max_tokens": 2048, "messages": messages}
        if not stream:
            return (
                anthropic.messages.parse if "output_format" in body else anthropic.messages.create
            )(**body)
        with anthropic.messages.stream(**body) as events:
            return events.get_final_message()

    system = [{"type": "text", "text": "Be brief."}]
    plain = send(ask(GREET), system=system)
    assert ([block.text for block in plain.content], plain.stop_reason) == ([GREETING], "end_turn")
    count = anthropic.messages.count_tokens(model=NAME, system=system, messages=ask(GREET))
    assert count.input_tokens == plain.usage.input_tokens
    cut = send(ask(GREET), stop_sequences=[","])
    assert (cut.content[0].text, cut.stop_reason, cut.stop_sequence) == (
        "Hello there",
        "stop_sequence",
        ",",
    )
    thought, text = send(ask(GREET), thinking={"type": "enabled", "budget_tokens": 1024}).content
    assert (thought.thinking, text.text) == (THOUGHT, GREETING)
    assert send(ask(DESCRIBE), output_format=forecast).parsed_output == forecast(**FORECAST)

    tools = [{"name": "weather", "input_schema": CITY}]
    first = send(ask(COMPARE), tools=tools)
    preface, *calls = first.content
    assert (first.stop_reason, preface.text) == ("tool_use", PREFACE)
    assert [(call.name, call.input) for call in calls] == CALLS
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": DEGREES[call.input["city"]]}
        for call in calls
    ]
    history = [*ask(COMPARE), {"role": "assistant", "content": first.content}, *ask(results)]
    assert send(history, tools=tools).content[0].text == VERDICT


def test_anthropics_models_and_errors(anthropic):
    assert [model.id for model in anthropic.models.list()] == [anthropic.models.retrieve(NAME).id]
    with pytest.raises(require("anthropic").BadRequestError, match="messages") as raised:
        anthropic.messages.create(model=NAME, max_tokens=1, messages=[])
    assert raised.value.body["error"]["type"] == "invalid_request_error"
    with pytest.raises(require("anthropic").NotFoundError, match="not supported"):
        anthropic.messages.batches.list()


@pytest.mark.parametrize("stream", [False, True])
def test_ollama(scripted, forecast, weather, stream):
    ollama = require("ollama")
    client = ollama.Client(scripted.url)

    def send(method, **body):
        reply = method(NAME, stream=stream, **body)
        *parts, last = reply if stream else [reply]
        assert last.done_reason == "stop" and not any(part.done for part in parts)
        return [*parts, last]

    def chat(messages, **body):
        parts = [part.message for part in send(client.chat, messages=messages, **body)]
        return ollama.Message(
            role="assistant",
            content="".join(part.content for part in parts),
            thinking="".join(part.thinking or "" for part in parts),
            tool_calls=[call for part in parts for call in part.tool_calls or ()],
        )

    assert chat(ask(GREET)).content == GREETING
    assert chat(ask(GREET), think=True).thinking == THOUGHT
    assert json.loads(chat(ask(DESCRIBE), format=forecast.model_json_schema()).content) == FORECAST
    assert "".join(part.response for part in send(client.generate, prompt=GREET)) == GREETING

    first = chat(ask(COMPARE), tools=[weather])
    assert [(call.function.name, call.function.arguments) for call in first.tool_calls] == CALLS
    results = [{"role": "tool", "tool_name": "weather", "content": each} for each in ("5", "30")]
    assert chat([*ask(COMPARE), first, *results], tools=[weather]).content == VERDICT


def test_ollamas_models_embeddings_and_errors(demo):
    ollama = require("ollama")
    client = ollama.Client(demo.url)
    assert [one.model for one in client.list().models] == [one.model for one in client.ps().models]
    assert client.list().models[0].model == "demo"
    assert "tools" in client.show("demo:latest").capabilities
    assert client.chat("demo").done_reason == client.generate("demo").done_reason == "load"
    expected = demo.call("/v1/embeddings", input="A cat")["data"][0]["embedding"]
    assert client.embed("demo", ["A dog", "A cat"]).embeddings[1] == pytest.approx(expected)
    assert client.embeddings("demo", "A cat").embedding == pytest.approx(expected)
    for fail, words in (
        (lambda: client.show("llama"), "demo"),
        (lambda: client.pull("demo"), "not supported"),
    ):
        with pytest.raises(ollama.ResponseError, match=words) as raised:
            fail()
        assert raised.value.status_code == 404


@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses", "anthropic"])
def test_pydantic_ai(scripted, monkeypatch, forecast, weather, provider):
    agent = require("pydantic_ai").Agent
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url + "/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.url)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "none")

    def label(tags: set[str]) -> None:
        """Its schema has uniqueItems."""

    async def run():
        model = f"{provider}:{NAME}"
        async with agent(model).run_stream(GREET) as streamed:
            assert await streamed.get_output() == GREETING
        assert (await agent(model, output_type=forecast).run(DESCRIBE)).output == forecast(
            **FORECAST
        )
        assert (await agent(model, tools=[weather, label]).run(COMPARE)).output == VERDICT

    asyncio.run(run())
    assert sorted(weather.asked) == ["Oslo", "Rome"]


@pytest.mark.filterwarnings("ignore::UserWarning:pydantic")
@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama_chat"])
def test_litellm(scripted, forecast, provider):
    litellm = require("litellm")
    litellm.telemetry = False
    base = scripted.url + ("/v1" if provider == "openai" else "")

    def send(messages, **body):
        return litellm.completion(
            f"{provider}/{NAME}", messages, api_base=base, api_key="-", **body
        )

    assert send(ask(GREET)).choices[0].message.content == GREETING
    chunks = send(ask(GREET), stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == GREETING
    typed = send(ask(DESCRIBE), response_format=forecast).choices[0]
    assert json.loads(typed.message.content) == FORECAST
    run_chat_loop(lambda messages: send(messages, tools=TOOLS).choices[0])
