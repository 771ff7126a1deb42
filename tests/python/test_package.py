"""The Python package, on the demo model."""

import asyncio
import doctest
import gc
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scripted
from serving import PATIENCE, ask, require, wait_until

PROMPT = "A computer is"
ANSWER = " a machine for performing calculations automatically"
GREEDY = {"temperature": 0, "stop": "."}
ENDLESS = {"max_tokens": 2**30, "ignore_eos": True}
ON_CPU = {"device": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def model(package):
    with package.Model("demo", **ON_CPU, max_batch=4, max_queue=2) as model:
        yield model


def wait_until_idle(model):
    wait_until(lambda: model.stats()["running"] + model.stats()["queued"] == 0)


def test_every_sampling_option_has_a_type_a_flag_and_its_docs(package, godwit, repository):
    options = package._native.SAMPLING_OPTIONS
    assert set(options) <= package.options.Options.__annotations__.keys()
    flags = godwit("generate", "--help").stdout.decode()
    pages = {
        name: (repository / f"docs/{name}.md").read_text() for name in ("cli", "python", "server")
    }
    for option in options:
        flag = "--" + option.replace("_", "-")
        assert flag in flags
        assert f"`{flag}" in pages["cli"]
        assert f"`{option}`" in pages["python"]
        assert f"`{option}`" in pages["server"]


def test_a_prediction_and_a_draft_change_no_answer(package, model):
    predicted = model.generate(PROMPT, **GREEDY, prediction=ANSWER + "!?")
    usage = predicted.usage
    assert predicted.text == ANSWER
    assert (usage.accepted_prediction_tokens, usage.rejected_prediction_tokens) == (len(ANSWER), 2)
    for speculate in ("auto", "off"):
        with package.Model("demo", **ON_CPU, draft="demo", speculate=speculate) as drafted:
            answer = drafted.generate(PROMPT, **GREEDY, prediction=ANSWER)
            assert answer.text == ANSWER
            assert (answer.usage.accepted_tokens > 0) == (speculate == "auto")
            accepted = drafted.stats()["prediction_accepted_tokens"]
            assert (accepted > 0) == (speculate == "auto")
    with pytest.raises(package.InvalidArgumentError, match="auto or off"):
        package.Model("demo", **ON_CPU, speculate="on")


def test_a_tool_loop_has_two_calls_in_one_turn(package, tmp_path):
    _, path, _, tokenizer = scripted.write_scripted_model(tmp_path)
    options = {"tools": [scripted.WEATHER], "temperature": 0}
    question = ask(scripted.COMPARE)
    with package.Model(path, tokenizer=tokenizer, **ON_CPU) as model:
        first = model.chat(question, **options)
        assert first.text == scripted.PREFACE
        assert [(call["name"], call["arguments"]) for call in first.tool_calls] == scripted.CALLS
        results = [{"role": "tool", "content": text} for text in ("5", "30")]
        assert model.chat([*question, first.message, *results], **options).text == scripted.VERDICT
        assert model.chat(question, tool_choice="required", **options).text == ""


def test_openais_shapes_of_calls_give_the_same_prompt(model):
    def reading(calls, results):
        messages = [{"role": "assistant", "tool_calls": calls}, *results]
        return model.chat(messages, max_tokens=1, log_probs=0, temperature=0).log_probs

    plain = [{"name": name, "arguments": {"n": 1}} for name in "fg"]
    wrapped = [{"id": name, "function": {"name": name, "arguments": '{"n": 1}'}} for name in "fg"]
    results = [{"role": "tool", "tool_call_id": name, "content": name * 3} for name in "fg"]
    assert (
        reading(wrapped, results[::-1]) == reading(plain, results) != reading(plain, results[::-1])
    )
    assert model.generate(PROMPT, temperature=0, stop_token_ids=[ord("h")]).text == " a mac"


def test_mirostat_is_a_mapping_that_excludes_top_k(package, model):
    assert model.generate(PROMPT, mirostat={"tau": 0.01}, stop=".", seed=1).text == ANSWER
    with pytest.raises(package.InvalidArgumentError, match="mirostat excludes top_k"):
        model.generate(PROMPT, mirostat={}, top_k=2)


def test_an_answer_is_the_same_whole_streamed_and_async(model):
    whole = model.generate(PROMPT, **GREEDY, log_probs=2)
    assert (whole.text, whole.finish_reason, whole.usage.prompt_tokens) == (ANSWER, "stop", 13)
    assert model.generate(np.array(model.tokenize(PROMPT)), **GREEDY).text == ANSWER
    stream = model.generate_stream(PROMPT, **GREEDY, log_probs=2)
    pieces = list(stream)
    assert "".join(map(str, pieces)) == ANSWER == stream.result().text
    assert next(iter(pieces[0].alternatives.items())) == (whole.tokens[0], whole.log_probs[0])

    async def both():
        streamed = [piece.text async for piece in model.generate_stream(PROMPT, **GREEDY)]
        return "".join(streamed), (await model.agenerate(PROMPT, **GREEDY)).text

    assert asyncio.run(both()) == (ANSWER, ANSWER)


def test_a_chat_goes_on_from_its_cached_history(model):
    history = ask("What is a computer?")
    first = model.chat(history, temperature=0)
    assert "a machine" in first.text
    assert model.chat_stream("What is a computer?", temperature=0).result().text == first.text
    history += [first.message, *ask("What is a river?")]
    second, third = model.chat([history, "What is a computer?"], temperature=0)
    assert second.usage.cached_tokens > first.usage.prompt_tokens
    assert third.text == first.text
    assert asyncio.run(model.achat(history, temperature=0)).text == second.text


def test_a_list_longer_than_the_queue_is_batched_and_keeps_its_order(model):
    prompts = [f"{n}. A river is" for n in range(14)]
    options = {"max_tokens": 12, "seed": 3, "ignore_eos": True}
    before = model.stats()["steps"]
    together = [each.tokens for each in model.generate(prompts, **options)]
    assert model.stats()["steps"] - before < 14 * 12 / 2
    assert together == [model.generate(prompt, **options).tokens for prompt in prompts]
    assert [each.tokens for each in asyncio.run(model.agenerate(prompts, **options))] == together
    with ThreadPoolExecutor(4) as threads:
        assert [
            *threads.map(lambda text: model.generate(text, **options).tokens, prompts)
        ] == together
    assert model.generate([]) == []


def test_a_seed_of_minus_one_is_drawn(model):
    assert len({model.generate("A", max_tokens=1, seed=-1).seed for _ in range(3)}) > 1
    assert model.generate("A", max_tokens=1, seed=2**63).seed == 2**63


def test_the_end_of_text_has_a_log_probability(model):
    reply = model.generate("A cat is", log_probs=0, temperature=0, logit_bias={0: 100})
    assert (reply.text, reply.tokens, reply.usage.generated_tokens) == ("", [0], 1)
    assert len(reply.log_probs) == 1 and reply.log_probs[0] < 0


def test_logits_are_those_of_the_command(model, godwit, tmp_path):
    tokens = model.tokenize("The tide was high. " * 5)
    (tmp_path / "ids.json").write_text(json.dumps(tokens))
    godwit("logits", "-m", "demo", "--device", "cpu", "--tokens", "ids.json", "-o", "out.st")
    logits = model.logits(tokens)
    assert (logits.shape, logits.dtype) == ((95, 256), np.float32)
    assert logits.tobytes() in (tmp_path / "out.st").read_bytes()
    assert np.array_equal(model.session().feed(tokens), logits[-1])


def test_states_are_arrays_that_fork_and_are_saved(model, tmp_path):
    session = model.session()
    session.feed("A computer")
    state, fork = session.state, session.fork()
    session.feed(" virus")
    assert np.array_equal(fork.feed(" is"), model.logits(PROMPT)[-1])
    state.save(tmp_path / "a.state", "a note")
    loaded = model.load_state(tmp_path / "a.state")
    assert loaded.note == "a note"
    values = loaded.values
    del loaded
    gc.collect()
    assert not values.flags.writeable
    assert model.generate(" is", state=model.make_state(values), **GREEDY).text == ANSWER

    cut = model.generate(PROMPT, max_tokens=10, keep_state=True, **GREEDY)
    assert cut.finish_reason == "length"
    assert model.detokenize(cut.state.tokens) == PROMPT + cut.text
    assert cut.text + model.generate("", state=cut.state, **GREEDY).text == ANSWER


def test_schemas_and_grammars_hold(model):
    pydantic = require("pydantic")

    class Bird(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=9)
        wades: bool

    assert Bird.model_validate_json(model.chat("A bird?", schema=Bird, max_tokens=999).text)
    assert model.generate("A", schema={"const": [1]}, max_tokens=999).json() == [1]
    assert re.fullmatch(r"\d{4}", model.generate("In ", regex="[0-9]{4}").text)
    assert model.generate("A", grammar="start ::= 'ok';").text == "ok"


def test_a_hook_sees_what_an_embedding_holds(package, model):
    seen = []
    hook = package.Hook("PostFfn", lambda site: site.on_host(seen.append, site.buffer("x")), 1)
    package.Model("demo", **ON_CPU, hooks=[hook]).logits(PROMPT)
    assert np.array_equal(model.embed(PROMPT, layer=1, normalize=False), seen[0][-1])
    means = model.embed([PROMPT, "A"], layer=1, pooling="mean")
    mean = seen[0].mean(0)
    np.testing.assert_allclose(means[0], mean / np.linalg.norm(mean), atol=1e-6)
    assert means.shape == (2, model.info.width)


def test_hooks_change_the_pass_on_the_device_and_on_the_host(package):
    def said(change):
        hook = package.Hook("PostHead", lambda site: change(site, site.buffer("logits")))
        return package.Model("demo", **ON_CPU, hooks=[hook]).generate("A", max_tokens=3).text

    push = 1e3 * (np.arange(256) == ord("z"))
    assert said(lambda site, x: site.multiply_add(x, push, 2, x)) == "zzz"
    assert said(lambda site, x: site.on_host(lambda rows: np.add(rows, push, rows), x)) == "zzz"
    with pytest.raises(package.Error, match="ZeroDivisionError"):
        said(lambda site, x: site.on_host(lambda rows: 1 / 0, x))
    with pytest.raises(ZeroDivisionError):
        said(lambda site, x: 1 / 0)
    kept = []
    said(lambda site, x: kept.append(site))
    with pytest.raises(package.Error, match="only while its model loads"):
        kept[0].buffer("logits")


def test_a_request_ends_with_its_stream_its_task_or_its_model(package, model):
    with model.generate_stream("A", **ENDLESS) as stream:
        next(stream)
    assert stream.result().finish_reason == "cancelled"
    next(model.generate_stream("A", **ENDLESS))
    wait_until_idle(model)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(model.agenerate(["A", "B"], **ENDLESS), 0.2))
    wait_until_idle(model)

    with package.Model("demo", **ON_CPU) as other:
        stream = other.generate_stream("A", **ENDLESS)
    assert stream.result().finish_reason == "cancelled"
    with pytest.raises(package.Error, match="closed"):
        other.generate("A")


def test_other_threads_run_while_it_works(package):
    """The hook needs the GIL on the engine's thread, and waits for a third."""
    reached, released = threading.Event(), threading.Event()

    def hold(rows):
        reached.set()
        assert released.wait(PATIENCE)

    hook = package.Hook("PostHead", lambda site: site.on_host(hold, site.buffer("logits")))
    threading.Thread(target=lambda: reached.wait(PATIENCE) and released.set()).start()
    assert package.Model("demo", **ON_CPU, hooks=[hook]).generate(PROMPT, **GREEDY).text == ANSWER


@pytest.mark.parametrize(
    "call",
    [
        "model.generate(['A', 'B'], **endless)",
        "model.chat_stream('A', regex='a*b{99999}', **endless).result()",
        "asyncio.run(model.agenerate('A', **endless))",
        "model.embed('a' * 3_000_000)",
        "model.session().feed('a' * 3_000_000)",
    ],
)
def test_ctrl_c_cancels_and_the_model_goes_on(package, call):
    script = f"""
import asyncio, os, signal, threading, time, godwit
signal.signal(signal.SIGINT, signal.default_int_handler)
model, endless = godwit.Model("demo", **{ON_CPU}), {ENDLESS}
threading.Timer(0.5, os.kill, (os.getpid(), {signal.SIGINT.value})).start()
try:
    {call}
except KeyboardInterrupt:
    while model.stats()["running"]:
        time.sleep(0.01)
    print(model.generate({PROMPT!r}, **{GREEDY}), end="")
left_running = model.generate_stream("A", **endless)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout.decode(), result.stderr) == (0, ANSWER, b"")


def test_it_is_quiet_without_a_desktop(package):
    bare = {k: v for k, v in os.environ.items() if k not in ("XDG_RUNTIME_DIR", "NODEVICE_SELECT")}
    command = [sys.executable, "-c", "import godwit; godwit.Model('demo')"]
    result = subprocess.run(command, env=bare, capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, b"")


def test_mistakes_are_named(package, model):
    for error, cause, call in [
        (package.NotFoundError, "absent.pth", lambda: package.Model("./absent.pth")),
        (TypeError, "'quantise'", lambda: package.Model("demo", quantise=1)),
        (ValueError, "quant must be", lambda: package.Model("demo", quant="most")),
        (ValueError, "hook point", lambda: package.Model("demo", hooks=[package.Hook("X", print)])),
        (TypeError, "'max_token'", lambda: model.generate("A", max_token=1)),
        (TypeError, "top_k cannot be 'x'", lambda: model.generate("A", top_k="x")),
        (ValueError, "top_p", lambda: model.generate("A", top_p=2)),
        (ValueError, "256", lambda: model.generate([[1], [256]], **ENDLESS)),
        (ValueError, "no role", lambda: model.chat([{"role": "me", "content": ""}])),
        (TypeError, "a role and a content", lambda: model.chat([{"role": "user"}])),
        (TypeError, "one prompt", lambda: model.generate_stream(["A", "B"])),
        (TypeError, "expected a State", lambda: model.generate("A", state="a.state")),
        (ValueError, "3 values", lambda: model.make_state([1, 2, 3])),
        (ValueError, "column", lambda: model.generate("A", regex="(")),
    ]:
        with pytest.raises(error, match=cause):
            call()
    wait_until_idle(model)


def test_it_carries_the_command(package):
    output = subprocess.check_output([sys.executable, "-m", "godwit", "--version"], text=True)
    assert output == f"godwit {package.__version__}\n"
    assert "cpu" in package.devices()


def test_the_stubs_match_the_native_module(package, repository):
    stub = {}
    exec((repository / "python/godwit/_native.pyi").read_text(), stub)

    def public(kind):
        return {name for name in vars(kind) if not name.startswith("_")}

    for name in public(package._native) - {"version", "devices", "SAMPLING_OPTIONS"}:
        assert public(getattr(package._native, name)) == public(stub[name]), name


def test_the_documentation_runs(package, repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.testmod(package) == (0, 3)
    blocks = re.findall(r"```python\n(.*?)```", (repository / "docs/python.md").read_text(), re.S)
    assert blocks
    require("pydantic")
    exec("\n".join(blocks), {})
