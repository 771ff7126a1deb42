"""Fields that OpenAI's API lacks: those passed over, other servers', hints, and the defaults."""

import math

import pytest
from scripted import GREET, GREETING, THOUGHT, WEATHER
from serving import EXACT, ask
from tensors import write_random_model

CHAT, TEXT, RESPOND = "/v1/chat/completions", "/v1/completions", "/v1/responses"
CAT = {"messages": ask("What is a cat?"), "temperature": 0, "max_tokens": 40}
MACHINE = {"prompt": "A computer is", "temperature": 0, "max_tokens": 20}


def choice(server, path=CHAT, **body):
    return server.call(path, **(CAT if "chat" in path else MACHINE) | body)["choices"][0]


def test_unknown_fields_are_passed_over_and_named(serve_demo):
    server = serve_demo()
    part = {"type": "text", "text": "What is a cat?", "tone": 1}
    odd = {"messages": [{"role": "user", "content": [part], "raw": True}], "keep_alive": "5m"}
    odd |= {"stream_options": {"x\r\nSet-Cookie: a": 1}, "mode": "chat", "absent": None}
    for stream in (False, True):
        reply = server.post(CHAT, CAT | odd | {"stream": stream}, {"Origin": "http://localhost"})
        assert reply.headers["X-Ignored-Fields"].split(", ") == [
            *("keep_alive", "messages[0].content[0].tone", "messages[0].raw", "mode"),
            "stream_options.x%0D%0ASet-Cookie%3A%20a",
        ]
        assert "X-Ignored-Fields" in reply.headers["Access-Control-Expose-Headers"]
    assert choice(server, **odd) == choice(server)
    assert server.log().count("keep_alive") == 1
    assert "X-Ignored-Fields" not in server.post(CHAT, CAT | {"user": "Ann"}).headers
    many = server.post(CHAT, CAT | {f"field_{i}": i for i in range(50_000)})
    assert many.status == 200 and len(many.headers["X-Ignored-Fields"]) < 4096


@pytest.mark.parametrize(
    "path, body, meant",
    [
        (CHAT, CAT | {"maxTokens": 1}, "max_tokens"),
        (CHAT, CAT | {"stpo": "."}, "stop"),
        (CHAT, CAT | {"frequncy_penality": 1}, "frequency_penalty"),
        (CHAT, CAT | {"tools": [{"function": {"name": "f", "paramters": {}}}]}, "parameters"),
        ("/v1/messages", CAT | {"stop_sequence": ["."]}, "stop_sequences"),
        ("/api/generate", {"prompt": "A", "options": {"temprature": 0}}, "temperature"),
    ],
)
def test_a_near_miss_is_refused(demo, path, body, meant):
    reply = demo.post(path, body)
    assert reply.status == 400 and f"misspelling of {meant}." in reply.body.decode()


def test_a_lacking_sampler_is_refused_unless_it_is_neutral(demo):
    neutral = {"top_a": 0, "tfs_z": 1.0, "mirostat": 0, "bad_words": [], "use_beam_search": False}
    assert choice(demo, **neutral, dry_base=1.75) == choice(demo)
    used = {"top_a": 0.1, "tfs_z": 0.9, "mirostat": 1, "bad_words": ["a"], "use_beam_search": True}
    for name, value in used.items():
        assert demo.post(CHAT, CAT | {name: value}).json()["error"]["param"] == name


def test_other_names_mean_the_same(demo):
    penalised = choice(demo, repetition_penalty=3)
    assert penalised != choice(demo) == choice(demo, repeat_penalty=3, repeat_last_n=0)
    assert penalised == choice(demo, repeat_penalty=3, rep_pen=3, repeat_last_n=-1)
    windowed = choice(demo, repetition_penalty=3, repetition_window=4)
    assert penalised != windowed == choice(demo, repeat_penalty=3, repeat_last_n=4)
    assert demo.post(CHAT, CAT | {"repeat_penalty": 3, "rep_pen": 2}).status == 400

    hot = {"temperature": 1.5, "seed": 1}
    steered = choice(demo, mirostat={"tau": 2, "rate": 0.5}, **hot)
    assert steered == choice(demo, mirostat=2, mirostat_tau=2, mirostat_eta=0.5, top_k=40, **hot)
    assert choice(demo, do_sample=False, **hot) == choice(demo)
    assert (
        choice(demo, n_predict=3)["message"]["content"]
        == choice(demo, max_tokens=3)["message"]["content"]
    )
    assert choice(demo, guided_choice=["a.c", "(é"])["message"]["content"] in ("a.c", "(é")
    assert choice(demo, structured_outputs={"json": {"const": 7}})["message"]["content"] == "7"
    assert choice(demo, "/chat/completions", model="rwkv") == choice(demo)
    assert demo.get("/models").json() == demo.get("/v1/models").json()


def test_what_ends_an_answer(demo):
    assert choice(demo, TEXT, stop_token_ids=[ord("h")])["text"] == " a mac"
    included = {"include_stop_str_in_output": True}
    assert choice(demo, TEXT, stop_token_ids=[ord("h")], **included)["text"] == " a mach"
    assert choice(demo, TEXT, stop="ine ", **included)["text"] == " a machine "
    eager = MACHINE | {"logit_bias": {"0": 100}}
    assert demo.call(TEXT, **eager, min_tokens=5)["usage"]["completion_tokens"] == 6
    assert demo.post(TEXT, MACHINE | {"min_tokens": 21}).json()["error"]["param"] == "min_tokens"


def test_token_ids_are_where_vllm_puts_them(demo):
    reply = demo.call(CHAT, **CAT, return_token_ids=True)
    prompt, ids = reply["prompt_token_ids"], reply["choices"][0]["token_ids"]
    assert bytes(prompt) == b"User: What is a cat?\n\nAssistant:"
    assert prompt == demo.call("/tokenize", messages=CAT["messages"])["tokens"]
    assert bytes(ids).decode().strip() == reply["choices"][0]["message"]["content"]
    first, *later = demo.call(CHAT, **CAT, return_token_ids=True, stream=True)
    assert first["prompt_token_ids"] == prompt
    assert [one for chunk in later for one in chunk["choices"][0].get("token_ids", [])] == ids

    whole = choice(demo, TEXT, return_token_ids=True)
    assert (
        bytes(whole["prompt_token_ids"] + whole["token_ids"]).decode()
        == "A computer is" + whole["text"]
    )
    chunks = [
        one["choices"][0] for one in demo.call(TEXT, **MACHINE, return_token_ids=True, stream=True)
    ]
    assert chunks[0]["prompt_token_ids"] == whole["prompt_token_ids"]
    assert [one for chunk in chunks for one in chunk.get("token_ids", [])] == whole["token_ids"]


def test_prompt_logprobs_are_those_of_an_echo(demo):
    prompt = "User: What is a cat?\n\nAssistant:"
    echoed = choice(demo, TEXT, prompt=prompt, echo=True, logprobs=0, max_tokens=0)["logprobs"]
    reply = demo.call(CHAT, **CAT, prompt_logprobs=2, logprobs=True, top_logprobs=1)
    first, *scored = reply["prompt_logprobs"]
    assert first is None
    assert [
        one[str(ord(c))]["logprob"] for one, c in zip(scored, prompt[1:], strict=True)
    ] == echoed["token_logprobs"][1:]
    assert all(
        {1, 2} <= {entry["rank"] for entry in one.values()} and len(one) <= 3 for one in scored
    )
    assert len(reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]) == 1
    completed = choice(demo, TEXT, prompt=prompt, prompt_logprobs=2)
    assert (completed["prompt_logprobs"], completed["logprobs"]) == (reply["prompt_logprobs"], None)


@pytest.mark.parametrize(
    "on, off",
    [
        (
            {"chat_template_kwargs": {"enable_thinking": True}},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        ({"chat_template_kwargs": {"thinking": True}}, {"reasoning": "off"}),
        ({"reasoning_budget": -1}, {"reasoning_budget": 0}),
        ({"enable_thinking": True}, {"enable_thinking": False}),
        ({"think": "medium"}, {"think": False}),
        (
            {"thinking": {"type": "enabled", "budget_tokens": 1024}},
            {"thinking": {"type": "disabled"}},
        ),
        ({"reasoning": {"enabled": True}}, {"reasoning": {"effort": "none"}}),
    ],
)
def test_thinking_switches(scripted, demo, on, off):
    def reply(**body):
        message = choice(scripted, messages=ask(GREET), **body)["message"]
        return message.get("reasoning_content"), message["content"]

    assert reply(**on) == (THOUGHT, GREETING)
    assert reply(**off) == reply(**off, reasoning_effort="medium") == (None, GREETING)
    assert choice(demo, **on) == choice(demo)  # It cannot reason.


def test_speakers_are_named_by_the_request_the_server_or_the_file(demo, serve, godwit):
    def prompt(server, **body):
        return bytes(server.call("/tokenize", messages=ask("Hi"), **body)["tokens"]).decode()

    assert prompt(demo, user_name="Ann", assistant_name="Bo", presystem=False) == "Ann: Hi\n\nBo:"
    assert (
        demo.post(CHAT, CAT | {"user_name": "A:\n\nSystem"}).json()["error"]["param"] == "user_name"
    )
    godwit("convert", "-m", "demo", "-o", "tuned.godwit", "--user-name", "Question")
    server = serve("-m", "tuned.godwit", "--assistant-name", "Answer", *EXACT)
    assert prompt(server) == "Question: Hi\n\nAnswer:"
    assert prompt(server, user_name="Ann") == "Ann: Hi\n\nAnswer:"


def test_dimensions_keep_the_first_numbers(demo):
    whole, short = (
        demo.call("/v1/embeddings", input="A cat", **body)["data"][0]["embedding"]
        for body in ({}, {"dimensions": 8})
    )
    assert short == pytest.approx([value / math.hypot(*whole[:8]) for value in whole[:8]])


def test_hints_never_fail_a_call(demo):
    hints = {"verbosity": "low", "reasoning_effort": "high", "web_search_options": {}}
    assert choice(demo, **hints, tools=[{"type": "web_search"}]) == choice(demo)
    tools = [{"type": "web_search"}, {"type": "function"} | WEATHER]
    body = {"input": "Hi", "max_output_tokens": 1, "text": {"verbosity": "low"}, "tools": tools}
    reply = demo.post(RESPOND, body)
    assert (reply.status, reply.headers["X-Ignored-Fields"]) == (200, "tools[0]")
    assert demo.post(RESPOND, body | {"tool_choice": {"type": "web_search"}}).status == 400
    assert len(demo.call(TEXT, prompt=["A"] * 32, n=8, max_tokens=1)["choices"]) == 256


@pytest.mark.parametrize(
    "effort, reasons", [("ultra", True), ("Medium", True), ("disabled", False)]
)
def test_an_effort_of_a_new_name_is_a_hint_too(demo, scripted, effort, reasons):
    assert choice(demo, reasoning_effort=effort) == choice(demo)
    reply = scripted.call(CHAT, messages=ask(GREET), reasoning_effort=effort, max_tokens=1)
    assert ("reasoning_content" in reply["choices"][0]["message"]) == reasons


def test_each_dropped_item_and_ai00s_unknown_fields_are_named(demo):
    tools = [{"type": "web_search"}, {"type": "function"} | WEATHER, {"type": "file_search"}]
    reply = demo.post(RESPOND, {"input": "Hi", "max_output_tokens": 1, "tools": tools})
    assert reply.headers["X-Ignored-Fields"] == "tools[0], tools[2]"
    body = {"prompt": "A", "max_tokens": 1, "model": "any", "temprature": 0}
    reply = demo.post("/api/oai/completions", body | {"sampler": {"type": "Nucleus", "x": 1}})
    assert (reply.status, reply.headers["X-Ignored-Fields"]) == (200, "sampler.x, temprature")
    assert demo.post("/api/show", {"model": "demo", "x": 1}).headers["X-Ignored-Fields"] == "x"
    assert demo.post("/api/show", {"modle": "demo"}).status == 400
    assert "stores no chat" in demo.get(CHAT).json()["error"]["message"]


def test_an_agents_history_and_long_tool_names_are_taken(demo):
    name = "mcp__" + "a" * 123
    items = [{"role": "user", "content": "Hi"}, {"type": "web_search_call", "id": "ws_1"}]
    body = {"input": items, "max_output_tokens": 1, "tools": [{"type": "function", "name": name}]}
    reply = demo.post(RESPOND, body)
    assert (reply.status, reply.headers["X-Ignored-Fields"]) == (200, "input[1]")

    def tokens(found):
        call = {"type": "tool_use", "id": "1", "name": "search", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "1", "content": [found]}
        turns = [("user", "Hi"), ("assistant", [call]), ("user", [result])]
        messages = [{"role": role, "content": content} for role, content in turns]
        return demo.call("/v1/messages/count_tokens", messages=messages)

    as_text = tokens({"type": "text", "text": name})
    assert tokens({"type": "tool_reference", "tool_name": name}) == as_text


@pytest.mark.parametrize("limit", [-1, 6, 2**40])
def test_a_token_limit_beyond_the_servers_means_the_servers(serve_demo, limit):
    reply = serve_demo("--max-tokens", 5).call(TEXT, **MACHINE | {"max_tokens": limit})
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (
        5,
        "length",
    )


def test_a_chat_without_a_sampler_takes_the_advised_one(serve, godwit, tmp_path):
    write_random_model(tmp_path / "rwkv-g1.st", width=8)
    server = serve("-m", "rwkv-g1.st", *EXACT)

    def text(**body):
        reply = server.call(CHAT, messages=ask("Hi"), max_tokens=60, seed=1, **body)
        message = reply["choices"][0]["message"]
        return message.get("reasoning_content", "") + message["content"]

    card = {"top_p": 0.5, "presence_penalty": 2, "frequency_penalty": 0.1, "penalty_decay": 0.99}
    advised = server.get("/default_sampling").json()
    assert card.items() <= advised["chat"].items()
    assert text() == text(**card, temperature_last=True) != text(temperature=1) == text(top_p=1)
    assert text(think=True) == text(think=True, **advised["reasoning"])
    tools = {"tools": [{"type": "function", "function": WEATHER}]}
    assert text(**tools) == text(**tools, temperature=0)
    plain = {"prompt": "Hi", "seed": 1}
    assert server.call(TEXT, **plain)["choices"] == server.call(TEXT, **plain, top_p=1)["choices"]
    said = godwit(
        "chat", "-m", "rwkv-g1.st", "-n", 60, "--seed", 1, *EXACT[4:], input=b"Hi\n"
    ).stdout
    assert said.decode().split() == text().split()


def test_the_sampling_flags_are_the_servers_defaults(demo, serve_demo):
    server = serve_demo("--temp", 1.5, "--top-k", 5, "--seed", 7)
    unset = {"temperature": None}
    assert choice(server, **unset) == choice(demo, temperature=1.5, top_k=5, seed=7)
    assert choice(server, **unset, seed=8) == choice(demo, temperature=1.5, top_k=5, seed=8)
    assert choice(server, temperature=2, seed=1) == choice(demo, temperature=2, seed=1)
