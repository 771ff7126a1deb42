import re

import pytest
from serving import ask

PATH = "/v1/chat/completions"
CAT = ask("What is a cat?")


@pytest.fixture
def chat(demo):
    defaults = {"messages": CAT, "temperature": 0, "max_tokens": 24}
    return lambda **body: demo.call(PATH, **defaults | body)


def text_of(reply, key="content"):
    if isinstance(reply, dict):
        return reply["choices"][0]["message"][key]
    return "".join(each["delta"].get(key, "") for chunk in reply for each in chunk["choices"])


def test_reply_continues_the_role_format_and_ends_with_the_turn(demo, chat):
    reply = chat(max_tokens=400)
    prompt = "User: What is a cat?\n\nAssistant:"
    raw = demo.call("/v1/completions", prompt=prompt, temperature=0, max_tokens=400, stop="\n\n")
    assert text_of(reply) == raw["choices"][0]["text"].strip() != ""
    assert "User:" not in text_of(reply)
    assert reply["choices"][0]["finish_reason"] == "stop"
    assert (reply["model"], reply["object"]) == ("demo", "chat.completion")
    assert reply["usage"]["prompt_tokens"] == len(prompt)


def test_raw_stream_is_data_lines_and_blank_lines(demo):
    reply = demo.post(PATH, {"messages": CAT, "max_tokens": 5, "temperature": 0, "stream": True})
    assert reply.headers["Content-Type"] == "text/event-stream"
    assert re.fullmatch(rb"(data: \{[^\n]*\}\n\n)+data: \[DONE\]\n\n", reply.body)
    chunks = reply.events()
    assert len({(chunk["id"], chunk["created"]) for chunk in chunks}) == 1
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
    reasons = [chunk["choices"][0]["finish_reason"] for chunk in chunks]
    assert reasons == [None] * (len(chunks) - 1) + ["length"]
    assert all("usage" not in chunk for chunk in chunks)


def test_stream_ends_with_usage_if_asked(chat):
    *chunks, last = chat(stream=True, stream_options={"include_usage": True}, cache_prompt=False)
    whole = chat(cache_prompt=False)
    assert text_of(chunks) == text_of(whole)
    assert all(chunk["usage"] is None for chunk in chunks)
    assert (last["choices"], last["usage"]) == ([], whole["usage"])


@pytest.mark.parametrize(
    "extra",
    [
        {"stop": None, "logit_bias": {}, "user": "", "n": None, "seed": None, "model": ""},
        {"stop": [], "tools": [], "tool_choice": "none", "response_format": {"type": "text"}},
        {"stop": "", "store": True, "metadata": {"a": "b"}, "modalities": ["text"], "n": 1.0},
        {"reasoning_effort": "none", "repetition_penalty": 1, "top_k": -1, "unheard_of": None},
        {"messages": ask([{"type": "text", "text": t} for t in ("What is ", "a cat?")])},
    ],
)
def test_neutral_fields_change_nothing(chat, extra):
    assert chat(**extra)["choices"] == chat()["choices"]


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_either_token_limit(chat, name):
    reply = chat(**{"max_tokens": None, name: 3})
    assert reply["usage"]["completion_tokens"] == 3
    assert reply["choices"][0]["finish_reason"] == "length"


def test_roles_and_names_reach_the_prompt(chat):
    def prompt_tokens(*messages):
        return chat(messages=messages, max_tokens=0)["usage"]["prompt_tokens"]

    rule = {"role": "developer", "content": "Be brief."}
    assert prompt_tokens(rule, *CAT) - prompt_tokens(*CAT) == len("System: Be brief.\n\n")
    assert prompt_tokens(CAT[0] | {"name": "Ann"}) - prompt_tokens(*CAT) == len("Ann: ")


def test_final_message_can_be_continued(chat):
    whole = text_of(chat())
    cut = whole.index(" ", 3) + 2
    start = [*CAT, {"role": "assistant", "content": whole[:cut]}]
    assert text_of(chat(messages=start, continue_final_message=True)).startswith(whole[cut:])


def test_seeded_choices_differ_repeat_and_stream_alike(chat):
    options = {"n": 4, "seed": -7, "temperature": 2}
    texts = [choice["message"]["content"] for choice in chat(**options)["choices"]]
    assert len(set(texts)) > 1
    streamed = [""] * 4
    for chunk in chat(**options, stream=True):
        streamed[chunk["choices"][0]["index"]] += chunk["choices"][0]["delta"].get("content", "")
    assert streamed == texts
    assert [c["message"]["content"] for c in chat(**options | {"seed": 8})["choices"]] != texts


def test_log_probs_spell_the_reply(chat):
    reply = chat(logprobs=True, top_logprobs=3)
    entries = reply["choices"][0]["logprobs"]["content"]
    assert bytes(b for entry in entries for b in entry["bytes"]).decode().strip() == text_of(reply)
    for entry in entries:
        assert len(entry["top_logprobs"]) == 3
        assert entry["top_logprobs"][0]["token"] == entry["token"]
        assert entry["top_logprobs"][0]["logprob"] == pytest.approx(entry["logprob"], abs=1e-6)
    parts = [c["choices"][0]["logprobs"] for c in chat(logprobs=True, top_logprobs=3, stream=True)]
    assert [entry for part in parts if part for entry in part["content"]] == entries


def test_reasoning_is_kept_apart(chat):
    options = {"chat_template": "g1", "reasoning_effort": "medium", "ignore_eos": True}
    reply = chat(**options)
    assert text_of(reply) == "" != text_of(reply, "reasoning_content")
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] > 0
    streamed = text_of(chat(**options, stream=True), "reasoning_content")
    assert streamed == text_of(reply, "reasoning_content")


@pytest.mark.parametrize("opening", [20, 4000])
def test_second_turn_reads_only_what_is_new(chat, opening):
    messages = ask(f"{opening} words. " * (opening // 10) + "What is a dog?")
    first = chat(messages=messages)
    messages += [first["choices"][0]["message"], *CAT]
    second = chat(messages=messages)
    cached = second["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert first["usage"]["prompt_tokens"] <= cached < second["usage"]["prompt_tokens"]
    fresh = chat(messages=messages, cache_prompt=False)
    assert fresh["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert fresh["choices"] == second["choices"]
