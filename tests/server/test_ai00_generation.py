"""Chat and completions in ai00's dialect."""

import select

import pytest
from ai00_client import ANSWER, DEMO, ENDLESS, GREEDY, PROMPT, TUNED_ID, contents

CHAT = "/api/oai/chat/completions"
QUESTION = {"messages": {"role": "user", "content": "What is a computer?"}, "max_tokens": 90}


@pytest.mark.parametrize("base", ["/api/oai", "/api/oai/v1"])
def test_a_completion_has_ai00s_shape(api, base):
    body = {"prompt": ["A comp", "uter is"], "max_tokens": 10, "n": 3, "model": "any"} | GREEDY
    reply = api.call(base + "/completions", body).ok()
    assert list(reply["usage"].pop("duration")) == ["secs", "nanos"]
    assert reply == {
        "object": "text_completion",
        "model": "assets/models/demo.pth",
        "choices": [{"text": ANSWER[:10], "index": 0, "finish_reason": "length"}],
        "usage": {"prompt": 13, "completion": 10, "total": 23},
    }
    listed = [{"object": "models", "id": name} for name in ("demo", f"demo@{TUNED_ID}")]
    assert api.call(base + "/models").ok() == {"data": listed}


def test_streams_have_ai00s_shape(api):
    def chunk(kind, delta, reason=None):
        choice = {"delta": delta, "index": 0, "finish_reason": reason}
        return {"object": kind + ".chunk", "model": "assets/models/demo.pth", "choices": [choice]}

    body = {"max_tokens": 1, "bias": {"120": 100}, "stream": True}
    assert api.complete(**body).chunks() == [
        chunk("text_completion", {"content": "x"}),
        chunk("text_completion", {}, "length"),
    ]
    assert api.call(CHAT, QUESTION | body).chunks() == [
        chunk("chat.completion", {"role": "Assistant"}),
        chunk("chat.completion", {"content": "x"}),
        chunk("chat.completion", {}, "length"),
    ]


@pytest.mark.parametrize(
    ("fields", "prompt"),
    [
        ({"names": {"user": "Ann"}}, "System: Be brief.\n\nAnn: a\nb\n\nAssistant:"),
        (
            {
                "template": {
                    "record": "<{role}>{content}",
                    "prefix": "{user}?{assistant}",
                    "sep": "|",
                }
            },
            "<System>Be brief.|<User>a\nb|User?Assistant",
        ),
    ],
)
def test_a_chat_is_the_completion_of_its_prompt(api, fields, prompt):
    messages = [
        {"role": "System", "content": "Be brief."},
        {"role": "user", "content": "\u3000 a\n \n\nb "},
    ]
    chat = api.call(CHAT, {"messages": messages, "max_tokens": 40} | GREEDY | fields).ok()
    assert chat["object"] == "chat.completion"
    assert chat["usage"]["prompt"] == len(prompt)
    expected = api.text(prompt=prompt, max_tokens=40).strip()
    assert chat["choices"][0]["message"] == {"role": "Assistant", "content": expected}


def test_the_defaults_are_a_blank_line_and_256_tokens(api):
    def usage(**fields):
        return api.call("/api/oai/completions", {"bias": {"10": 1000}} | fields).ok()["usage"]

    assert usage()["completion"] == 2
    assert usage()["prompt"] == 0
    assert usage(stop=None)["completion"] == 256
    assert usage(stop=[], max_tokens=0)["completion"] == 1


def test_penalties_start_from_the_assistants_words_only(api):
    def reply(role):
        body = {
            "messages": [{"role": role, "content": "x"}],
            "sampler": {"type": "Nucleus", "top_k": 1, "presence_penalty": 500},
            "logit_bias": {"120": 400, "121": 200},
            "max_tokens": 1,
        }
        return api.call(CHAT, body).ok()["choices"][0]["message"]["content"]

    assert [reply("user"), reply("assistant")] == ["x", "y"]


@pytest.mark.parametrize(
    "sampler",
    [
        {"type": "Nucleus", "top_p": 0},
        {"type": "Nucleus", "top_p": 7, "temperature": 0},
        {"type": "Mirostat", "tau": 0, "learning_rate": 0},
    ],
)
def test_samplers_that_keep_one_token(api, sampler):
    assert api.text(sampler=GREEDY["sampler"] | {"top_k": 128} | sampler) == ANSWER


def test_the_typical_sampler_takes_the_most_typical_token(api):
    def text(**fields):
        return api.text(prompt="The ", sampler=GREEDY["sampler"] | {"type": "Typical"} | fields)

    assert text(tau=1) == text(tau=0, top_k=128) == text(temperature=0, top_k=128)
    assert text() != api.text(prompt="The ")


def test_an_answer_cut_by_length_keeps_all_its_text(api):
    assert api.text(max_tokens=1) == " "
    assert api.text(max_tokens=6, stop="machinery") == " a mac"


def test_a_stop_string_is_found_after_a_false_start(api):
    assert api.text(stop=["", "ly"]) == ANSWER.removesuffix("ly.")


def test_the_end_of_text_gives_up_a_held_line_feed(api):
    sampler = GREEDY["sampler"] | {"presence_penalty": 500}
    reply = api.complete(sampler=sampler, bias={"10": 400, "0": 200}).ok()
    assert reply["choices"] == [{"text": "\n", "index": 0, "finish_reason": "stop"}]


def test_a_bad_byte_does_not_silence_the_stream(api):
    chunks = api.complete(bias={"255": 1000}, max_tokens=3, stream=True).chunks()
    assert contents(chunks) == ["\ufffd"] * 3


def test_a_prompt_whose_first_token_was_a_stop_can_be_repeated(api):
    prompt = PROMPT + " a machine for perform"
    assert api.text(prompt=prompt, stop="i") == ""
    for _ in range(5):
        assert api.text(prompt=prompt, sampler=None, top_p=0.9, max_tokens=1) == "i"


def test_a_grammar_holds_from_the_first_token_and_a_bad_one_is_refused(api):
    grammar = "start ::= 'yes' | 'no';"
    for path, body in (("/api/oai/completions", {"prompt": PROMPT}), (CHAT, QUESTION)):
        body = body | {"bnf_schema": grammar, "bias": {"0": 1000, "120": 1000}}
        choice = api.call(path, body).ok()["choices"][0]
        assert choice["finish_reason"] == "stop"
        assert choice.get("message", {"content": choice.get("text")})["content"] in ("yes", "no")
        assert "".join(contents(api.call(path, body | {"stream": True}).chunks())) in ("yes", "no")
    refusal = api.complete(bnf_schema="start ::= 'a'\n  | ;").refusal(400)
    assert "bnf_schema" in refusal and "line 2, column 5" in refusal
    assert api.text(bnf_schema="") == api.text(bnf_schema=None) == ANSWER


def test_stop_strings_and_the_token_limit_still_cut_a_grammars_text(api):
    assert api.text(bnf_schema="start ::= 'a\\n\\nb';") == "a"
    assert api.text(bnf_schema="start ::= 'abcd';", max_tokens=2) == "ab"


@pytest.mark.parametrize("cache", ["true", "false"])
def test_the_configuration_names_the_first_rule(ai00, cache):
    api = ai00(DEMO + f"[bnf]\nstart_nonterminal = 'root'\nenable_bytes_cache = {cache}\n")
    assert api.text(bnf_schema="start ::= 'a'; root ::= 'b' start;") == "ba"
    assert "root" in api.complete(bnf_schema="start ::= 'a';").refusal(400)


def test_a_chat_streams_the_text_of_its_whole_response(api):
    for fields in ({}, {"bias": {"32": 1000}}, {"stop": "machine"}):
        body = QUESTION | GREEDY | fields
        whole = api.call(CHAT, body).ok()["choices"][0]["message"]["content"]
        assert "".join(contents(api.call(CHAT, body | {"stream": True}).chunks())) == whole
        assert whole == whole.strip()


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"bias": {"256": 1}}, "bias"),
        ({"bias": {"1": 1}, "logit_bias": {"1": 1}}, "logit_bias"),
        ({"top_k": 0}, "top_k"),
        ({"top_p": -0.1}, "top_p"),
        ({"temperature": -1}, "temperature"),
        ({"max_tokens": -2}, "max_tokens"),
        ({"sampler": {}}, "sampler.type"),
        ({"sampler": {"type": "Typical", "penalty_decay": 2}}, "penalty_decay"),
        ({"sampler_override": {"type": "Mirostat", "tau": -1}}, "tau"),
        ({"messages": [{"role": "developer", "content": ""}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"template": {"record": "{content}"}}, "template.prefix"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_bad_values_are_refused_by_name(api, fields, name, stream):
    assert name in api.call(CHAT, QUESTION | {"stream": stream} | fields).refusal(400)


def test_a_template_cannot_blow_up_the_prompt(api):
    body = {
        "messages": {"role": "user", "content": "a" * 100_000},
        "template": {"record": "{content}" * 400, "prefix": "", "sep": ""},
    }
    assert "bytes" in api.call(CHAT, body).refusal(400)


def test_the_conventions_of_http(api):
    assert "Content-Type" in api.call(CHAT, b"{}", {"Content-Type": "text/plain"}).refusal(400)
    api.call(CHAT, b"{").refusal(400)
    api.call(CHAT).refusal(405)
    api.call("/api/nothing").refusal(404)
    reply = api.call("/api/oai/models", headers={"Origin": "http://localhost:3000"})
    assert reply.headers["Access-Control-Allow-Origin"] == "http://localhost:3000"


def test_a_stream_that_runs_out_of_time_says_so(ai00):
    client = ai00(DEMO + "[limits]\nrequest_seconds = 1\nmax_tokens = 10_000_000")
    reply = client.complete(**ENDLESS | {"max_tokens": 10_000_000, "stream": True})
    # A slow machine may not have begun the stream by then.
    error = reply.chunks()[-1]["error"]["cause"] if reply.status == 200 else reply.text
    assert "limit of 1 s" in error


def test_a_long_prompt_holds_up_nobody_and_ends_with_its_client(ai00):
    client = ai00(DEMO)
    long = client.send("/api/oai/completions", {"prompt": "word " * 200_000})
    client.server.wait_for_metric("running_answers", 1)
    assert client.text() == ANSWER
    assert select.select([long.sock], [], [], 0)[0] == []
    long.close()
    client.server.wait_for_metric("running_answers", 0)
    assert client.server.metric("read_tokens_total") < 1_000_000


def test_the_queue_is_bounded_and_without_parking_first_come(ai00):
    limits = "queue = 2\nmax_tokens = 10_000_000\nparking_bytes = 0"
    client = ai00(DEMO + "max_batch = 1\n[limits]\n" + limits)
    endless = ENDLESS | {"max_tokens": 10_000_000, "stream": True}
    running, response = client.start_stream(**endless)
    waiting = []
    for body in (endless, {"prompt": "a", "max_tokens": 1}):
        waiting.append(client.send("/api/oai/completions", body))
        client.server.wait_for_metric("queued_requests", len(waiting))
    full = client.complete()
    assert full.status in (429, 503)
    assert full.headers["Retry-After"]

    response.close()
    running.close()
    response = waiting[0].getresponse()
    assert all(response.readline() for _ in range(100))
    assert client.server.metric("queued_requests") == 1
    assert select.select([waiting[1].sock], [], [], 0)[0] == []
    response.close()
    waiting[0].close()
    client.receive(waiting[1]).ok()


def test_the_cache_keeps_to_its_bytes(ai00):
    budget = 1_000_000  # Three of the demo model's states.
    client = ai00(f"{DEMO}[limits]\nhost_cache_bytes = {budget}")
    for letter in "abcdefgh":
        client.complete(prompt=letter * 40, max_tokens=1).ok()
    assert 0 < client.server.metric("cache_host_bytes") <= budget
