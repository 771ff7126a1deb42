import base64

import numpy as np
import pytest


@pytest.fixture
def embed(demo):
    return lambda **body: [d["embedding"] for d in demo.call("/v1/embeddings", **body)["data"]]


def test_each_form_of_input(demo, embed):
    cat, dog = embed(input=["A cat", "A big dog"])
    assert len(cat) == 256 and cat != dog
    assert np.linalg.norm(cat) == pytest.approx(1)
    assert (
        embed(input="A cat", dimensions=256)
        == embed(input=list(b"A cat"), model_token_ids=True)
        == [cat]
    )
    assert embed(input=[list(b"A cat"), list(b"A big dog")], model_token_ids=True) == [cat, dog]
    reply = demo.call("/v1/embeddings", input=["A cat", "A big dog"])
    assert [item["index"] for item in reply["data"]] == [0, 1]
    assert reply["usage"] == {"prompt_tokens": 14, "total_tokens": 14}


@pytest.mark.parametrize("ids", [[57, 101], [[57, 101]], ["a", [57]], [[99999]]])
def test_token_ids_must_be_said_to_be_the_models(demo, ids):
    for said in {}, {"model_token_ids": False}:
        reply = demo.post("/v1/embeddings", {"input": ids} | said)
        assert reply.status == 400
        for remedy in "check_embedding_ctx_length=False", "model_token_ids":
            assert remedy in reply.json()["error"]["message"]


def test_base64_holds_the_same_floats(embed):
    (packed,) = embed(input="A cat", encoding_format="base64")
    expected = np.array(embed(input="A cat")[0], np.float32)
    assert np.array_equal(np.frombuffer(base64.b64decode(packed, validate=True), "<f4"), expected)


def test_mean_pooling_averages_the_positions(embed):
    options = {"normalize": False, "layer": 1}
    positions = embed(input=["c", "ca", "cat"], **options)
    (mean,) = embed(input="cat", pooling="mean", **options)
    assert mean == pytest.approx(np.mean(positions, axis=0), abs=1e-4)
    assert positions[-1] != embed(input="cat", normalize=False)[0]
