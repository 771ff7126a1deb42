"""What `cached_tokens` reports in the World vocabulary, where a question is a few tokens."""

import pytest
from serving import EXACT, ask
from tensors import write_random_model

DOCUMENT = "The godwit flies from Alaska to New Zealand without a rest. " * 40 + "That is all."
QUESTIONS = ["What is a piano?", "What is a cat?", "Why?", "How far?", "Where to?"]


@pytest.fixture
def start(serve, tmp_path):
    write_random_model(tmp_path / "world.safetensors")
    return lambda *flags: serve("-m", "world.safetensors", *EXACT, *flags)


def count(server, text):
    return len(server.call("/tokenize", prompt=text)["tokens"])


def cached(server, path, **body):
    usage = server.call(path, max_tokens=2, **body)["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


def chat(server, messages):
    return cached(server, "/v1/chat/completions", messages=messages)


@pytest.mark.parametrize("system", [DOCUMENT, "Be brief."], ids=["long", "short"])
def test_a_system_prompt_is_read_once(start, system):
    server = start()
    first, *later = (
        chat(server, [{"role": "system", "content": system}, *ask(each)]) for each in QUESTIONS
    )
    assert first == 0
    assert min(later) >= count(server, f"System: {system}\n\n")


def test_instructions_of_responses_are_read_once(start):
    server = start()
    for question in QUESTIONS[:2]:
        body = {"instructions": DOCUMENT, "input": question, "max_output_tokens": 2}
        usage = server.call("/v1/responses", **body)["usage"]
    assert usage["input_tokens_details"]["cached_tokens"] >= count(server, DOCUMENT)


def test_a_document_in_the_question_is_read_twice(start):
    server = start()
    texts = [f"{DOCUMENT} {each}" for each in QUESTIONS]
    in_chats = [chat(server, ask(text)) for text in texts]
    assert min(in_chats[2:]) >= count(server, f"User: {DOCUMENT}")
    plain = [cached(server, "/v1/completions", prompt=text) for text in texts]
    assert min(plain[2:]) >= count(server, DOCUMENT)


def test_another_server_finds_the_system_prompt_in_the_shared_cache(start):
    found = []
    for question in QUESTIONS[:2]:
        server = start("--shared-cache", "states", "--shared-cache-timeout", 100)
        found.append(chat(server, [{"role": "system", "content": DOCUMENT}, *ask(question)]))
        expected = count(server, f"System: {DOCUMENT}\n\n")
        assert server.stop() == 0
    assert found == [0, expected]
