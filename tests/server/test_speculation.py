import shutil

import pytest
from ai00_client import DEMO, LOCAL_ADMIN
from serving import ask
from tensors import write_random_model

PATH = "/v1/chat/completions"
CAT = {"messages": ask("What is a cat?"), "temperature": 0, "max_tokens": 60}


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


def counts(reply):
    details = reply["usage"]["completion_tokens_details"]
    return details["accepted_prediction_tokens"], details["rejected_prediction_tokens"]


def predict(content):
    return {"prediction": {"type": "content", "content": content}}


def test_usage_counts_the_predictions_tokens_and_the_answer_is_the_same(demo):
    plain = demo.call(PATH, **CAT)
    text = text_of(plain)
    assert counts(plain) == (0, 0)
    parts = [{"type": "text", "text": part} for part in (text[:20], "####", text[20:])]
    for content, expected in [(text, (len(text), 0)), (parts, (len(text), 4)), ("####", (0, 4))]:
        reply = demo.call(PATH, **CAT, **predict(content))
        assert (text_of(reply), counts(reply)) == (text, expected)
        assert reply["usage"]["completion_tokens"] == plain["usage"]["completion_tokens"]

    streamed = {"stream": True, "stream_options": {"include_usage": True}, "n": 2}
    chunks = demo.post(PATH, CAT | predict(text) | streamed).events()
    assert counts(chunks[-1]) == (2 * len(text), 0)


@pytest.mark.parametrize("prediction", ["text", {"type": "content"}, predict(7)["prediction"]])
def test_a_malformed_prediction_is_refused_by_name(demo, prediction):
    reply = demo.post(PATH, CAT | {"prediction": prediction})
    assert reply.status == 400
    assert reply.json()["error"]["param"].startswith("prediction")


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_metrics_show_each_proposers_acceptance(demo, serve_demo, mode):
    text = text_of(demo.call(PATH, **CAT))
    server = serve_demo("--speculate", mode, "--draft", "demo")
    assert text_of(server.call(PATH, **CAT, **predict(text))) == text
    proposed, accepted = (
        server.metric(f'speculation_{kind}_tokens_total{{proposer="prediction"}}')
        for kind in ("proposed", "accepted")
    )
    assert accepted == proposed
    assert (accepted > 0) == (server.metric("speculation_steps_total") > 0) == (mode == "auto")


def test_the_draft_flag_outlasts_a_swap_unless_the_request_overrides_it(ai00, site):
    def load(**body):
        return client.call("/admin/models/load", body)

    models = site / "assets/models"
    client = ai00(DEMO + LOCAL_ADMIN, "--draft", "demo")
    load(**client.info()["reload"] | {"model_path": "other.pth"}).ok()
    assert client.info()["reload"]["draft"] == "demo"
    write_random_model(models / "world.st")
    assert "vocabulary of 256 tokens" in load(model_path="world.st").text
    shutil.copy(models / "world.st", models / "small.st")
    load(model_path="world.st", draft="small.st").ok()
    assert client.info()["reload"]["draft"].endswith("small.st")
    load(model_path="world.st", draft="../small.st").refusal(404)
    load(model_path="world.st", draft="").ok()
    assert "draft" not in client.info()["reload"]
