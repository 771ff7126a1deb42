import itertools
import re

import pytest
from serving import ask

PATH = "/v1/responses"
GREEDY = {"temperature": 0, "max_output_tokens": 200}


def text_of(response):
    return response["output"][-1]["content"][0]["text"]


def cached(response):
    return response["usage"]["input_tokens_details"]["cached_tokens"]


def chat(server, *messages):
    reply = server.call("/v1/chat/completions", messages=messages, temperature=0, max_tokens=200)
    return reply["choices"][0]["message"]["content"]


def test_response_is_the_chat_reply(demo):
    response = demo.call(PATH, input="What is a cat?", instructions="Be brief.", **GREEDY)
    rule = {"role": "system", "content": "Be brief."}
    assert text_of(response) == chat(demo, rule, *ask("What is a cat?"))
    assert (response["status"], response["instructions"]) == ("completed", "Be brief.")


def test_token_limit_leaves_it_incomplete(demo):
    response = demo.call(PATH, input="What is a cat?", temperature=0, max_output_tokens=4)
    assert response["status"] == response["output"][0]["status"] == "incomplete"
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}


@pytest.mark.parametrize("stream", [False, True])
def test_previous_response_resumes_its_state_with_no_cache(serve_demo, stream):
    server = serve_demo("--host-cache-bytes", 0)
    first = server.call(PATH, input="What is a cat?", stream=stream, **GREEDY)
    first = first[-1]["response"] if stream else first
    second = server.call(PATH, input="And a dog?", previous_response_id=first["id"], **GREEDY)
    assert cached(second) >= first["usage"]["input_tokens"] + len(text_of(first))
    history = [*ask("What is a cat?"), *first["output"], *ask("And a dog?")]
    resent = server.call(PATH, input=history, **GREEDY)
    assert (text_of(resent), cached(resent)) == (text_of(second), 0)
    assert resent["usage"]["input_tokens"] == second["usage"]["input_tokens"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_that_reasons_resumes_from_before_its_last_reply(serve_demo, stream):
    server = serve_demo("--host-cache-bytes", 0, "--template", "g1")
    settings = {"temperature": 0, "max_output_tokens": 8}
    first = server.call(PATH, input="What is a cat?", stream=stream, **settings)
    first = first[-1]["response"] if stream else first
    assert cached(first) == 0 and first["store"]
    second = server.call(PATH, input="And a dog?", previous_response_id=first["id"], **settings)
    assert cached(second) == len("User: What is a cat?\n\n")
    history = [*ask("What is a cat?"), *first["output"], *ask("And a dog?")]
    assert text_of(server.call(PATH, input=history, **settings)) == text_of(second)


def test_instructions_do_not_carry_over(demo):
    first = demo.call(PATH, input="What is a cow?", instructions="Be brief.", **GREEDY)
    second = demo.call(PATH, input="A hen?", previous_response_id=first["id"], **GREEDY)
    resent = demo.call(
        PATH, input=[*ask("What is a cow?"), *first["output"], *ask("A hen?")], **GREEDY
    )
    assert resent["usage"]["input_tokens"] == second["usage"]["input_tokens"]
    assert text_of(resent) == text_of(second)


def test_fetch_delete_and_opt_out(demo):
    response = demo.call(PATH, input="Hi", max_output_tokens=2, metadata={"a": "b"})
    address = f"{PATH}/{response['id']}"
    assert demo.get(address).json() == response
    assert demo.request("DELETE", address).json()["deleted"]
    assert demo.get(address).status == demo.request("DELETE", address).status == 404
    unstored = demo.call(PATH, input="Hi", max_output_tokens=2, store=False)
    for gone in response, unstored:
        reply = demo.post(PATH, {"input": "Hi", "previous_response_id": gone["id"]})
        assert reply.json()["error"]["code"] == "previous_response_not_found"


def test_full_store_drops_states_first_and_then_the_least_used(serve_demo):
    # Half of this holds one state of the demo model, or three of the long responses.
    server = serve_demo("--host-cache-bytes", 0, "--response-store-bytes", 700_000)

    def create(**body):
        return server.call(PATH, input="Hi", max_output_tokens=3, temperature=0, **body)

    old, new = create()["id"], create()["id"]
    with_state, without = (create(previous_response_id=id, store=False) for id in (new, old))
    assert cached(with_state) > cached(without) == 0
    assert text_of(with_state) == text_of(without)
    for _ in range(4):
        assert server.get(f"{PATH}/{old}").status == 200
        create(metadata={"padding": "x" * 100_000})
    assert server.get(f"{PATH}/{new}").status == 404


@pytest.mark.parametrize("reasons", [False, True])
def test_stream_builds_the_response_in_order(demo, reasons):
    body = {"input": "What is a cat?", "temperature": 0, "max_output_tokens": 12, "stream": True}
    if reasons:
        body |= {"chat_template": "g1", "reasoning": {"effort": "medium"}, "ignore_eos": True}
    reply = demo.post(PATH, body)
    events = reply.events()
    types = [event["type"] for event in events]
    assert re.findall(r"event: (.*)\ndata: .*\n\n", reply.body.decode()) == types
    assert [event["sequence_number"] for event in events] == list(range(len(events)))

    def item(*steps):
        added, done = ["output_item.added", "content_part.added"], ["content_part.done"]
        return [*added, *steps, *done, "output_item.done"]

    if reasons:
        items = item("reasoning_text.delta", "reasoning_text.done") + item("output_text.done")
    else:
        items = item("output_text.delta", "output_text.done")
    expected = ["created", "in_progress", *items, "incomplete"]
    assert [kind.removeprefix("response.") for kind, _ in itertools.groupby(types)] == expected
    output = events[-1]["response"]["output"]
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == output
    assert "".join(event.get("delta", "") for event in events) == output[0]["content"][0]["text"]
