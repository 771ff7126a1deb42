import math

import pytest

PATH = "/v1/completions"
PROMPT = "A computer is"
SEQUEL = " a machine for performing calculations automatically."


@pytest.fixture
def choices(demo):
    defaults = {"prompt": PROMPT, "temperature": 0}
    return lambda **body: demo.call(PATH, **defaults | body)["choices"]


@pytest.fixture
def streamed(demo):
    """The chunks of a stream, joined into choices."""

    def run(**body):
        joined = {}
        for chunk in demo.call(PATH, **{"prompt": PROMPT, "temperature": 0} | body, stream=True):
            assert chunk["object"] == "text_completion"
            (part,) = chunk["choices"]
            choice = joined.setdefault(part["index"], part)
            if choice is not part:
                assert choice["finish_reason"] is None
                choice["text"] += part["text"]
                choice["finish_reason"] = part["finish_reason"]
                for key, values in (part["logprobs"] or {}).items():
                    choice["logprobs"][key] += values
        return [joined[index] for index in sorted(joined)]

    return run


def test_sixteen_tokens_by_default(choices):
    expected = {"index": 0, "text": SEQUEL[:16], "logprobs": None, "finish_reason": "length"}
    assert choices() == [expected]


def test_each_form_of_prompt(demo, choices):
    ids, other = list(PROMPT.encode()), "A dog is"
    assert choices(prompt=ids) == choices(prompt=[ids]) == choices(prompt=[PROMPT]) == choices()
    reply = demo.call(PATH, prompt=[PROMPT, other], n=2, temperature=0)
    expected = [SEQUEL[:16]] * 2 + [choices(prompt=other)[0]["text"]] * 2
    assert [(c["index"], c["text"]) for c in reply["choices"]] == list(enumerate(expected))
    assert reply["usage"]["prompt_tokens"] == len(PROMPT + other)
    assert reply["usage"]["completion_tokens"] == 64
    start = choices(prompt=[0])
    assert choices(prompt=None) == choices(prompt="<|endoftext|>") == start
    assert choices(prompt="", echo=True) == start


@pytest.mark.parametrize("max_tokens", [0, 1, 3])
def test_echo_scores_the_prompt(choices, streamed, max_tokens):
    options = {"echo": True, "logprobs": 1, "max_tokens": max_tokens}
    (choice,) = choices(**options)
    text, scores = PROMPT + SEQUEL[:max_tokens], choice["logprobs"]
    assert choice["text"] == text
    assert scores["tokens"] == list(text)
    assert scores["text_offset"] == list(range(len(text)))
    assert scores["token_logprobs"][0] is None and scores["top_logprobs"][0] is None
    rows = zip(text, scores["token_logprobs"], scores["top_logprobs"], strict=True)
    for token, score, top in list(rows)[1:]:
        assert top[token] == score <= 0
        assert len(top) == (1 if score == max(top.values()) else 2)
    assert streamed(**options) == [choice]


def test_prompt_scores_are_those_of_generation(choices):
    drawn = choices(logprobs=0, max_tokens=8)[0]["logprobs"]
    read = choices(prompt=PROMPT + SEQUEL[:8], logprobs=0, echo=True, max_tokens=0)[0]["logprobs"]
    assert read["token_logprobs"][-8:] == pytest.approx(drawn["token_logprobs"], abs=1e-5)
    assert read["text_offset"][-8:] == drawn["text_offset"]


def test_harness_gets_its_last_entry_though_the_text_ends(choices, streamed):
    options = {"echo": True, "logprobs": 1, "max_tokens": 1, "logit_bias": {"0": 100}}
    (choice,) = choices(**options)
    assert choice["logprobs"]["tokens"] == [*PROMPT, "<|endoftext|>"]
    assert (choice["text"], choice["finish_reason"]) == (PROMPT, "stop")
    assert streamed(**options) == [choice]


def test_offsets_count_characters(choices):
    scores = choices(prompt="aé!", echo=True, logprobs=0, max_tokens=0)[0]["logprobs"]
    assert scores["tokens"] == ["a", r"bytes:\xc3", r"bytes:\xa9", "!"]
    assert scores["text_offset"] == [0, 1, 1, 2]


def test_characters_that_span_tokens_stream_whole(choices, streamed):
    # In turn, the penalty leaves each of the two bytes of "é" ahead.
    options = {"logit_bias": {"195": 100, "169": 100}, "frequency_penalty": 2, "max_tokens": 41}
    assert "é" in choices(**options)[0]["text"]
    assert streamed(**options) == choices(**options)


def test_no_part_of_a_stop_string_is_sent(choices, streamed):
    options = {"stop": ["never", "for perf", " machines"], "max_tokens": 50}
    (choice,) = choices(**options)
    assert (choice["text"], choice["finish_reason"]) == (" a machine ", "stop")
    assert streamed(**options) == [choice]


def test_several_prompts_stream_under_their_indices(choices, streamed):
    options = {"prompt": [PROMPT, "A dog"], "n": 2, "temperature": 1.5, "seed": 1, "logprobs": 2}
    assert streamed(**options) == choices(**options)


def test_best_of_keeps_the_likeliest(choices):
    options = {"temperature": 2, "seed": 5, "max_tokens": 6, "ignore_eos": True}
    pool = choices(**options, n=6, logprobs=0)
    pool.sort(key=lambda choice: -math.fsum(choice["logprobs"]["token_logprobs"]))
    best = choices(**options, n=2, best_of=6)
    assert [(c["text"], c["logprobs"]) for c in best] == [(c["text"], None) for c in pool[:2]]


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}])
def test_truncation_can_leave_only_the_likeliest(choices, narrow):
    assert choices(temperature=2, **narrow) == choices()


@pytest.mark.parametrize(
    "change",
    [
        {"presence_penalty": -2},
        {"frequency_penalty": 1},
        {"penalty_decay": 0.1},
        {"logit_bias": {"32": -100}},
        {"typical_p": 0.1, "top_p": 1},
        {"mirostat": {"tau": 0.5}, "top_p": 1},
        {"temperature_last": True},
    ],
)
def test_sampler_fields_take_effect(choices, change):
    base = {"temperature": 2, "seed": 3, "max_tokens": 40, "n": 3, "frequency_penalty": 0.3}
    # The model knows the other prompt's sequel by heart.
    base |= {"prompt": "Zq", "top_p": change.get("top_p", 0.95)}
    assert choices(**base | change) != choices(**base)


def test_tokenizer_round_trip(demo):
    text = "龘🦆é<|endoftext|>!"
    ids = demo.call("/tokenize", prompt=text)["tokens"]
    assert ids == [*"龘🦆é".encode(), 0, 33]
    assert demo.call("/detokenize", tokens=ids)["prompt"] == text
    assert demo.call("/detokenize", tokens=ids[:2])["prompt"] == "\ufffd"
