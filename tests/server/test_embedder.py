"""EmbeddingRWKV and its reranker, against the outputs of rwkv-emb."""

import json
import subprocess
import sys

import numpy as np
import pytest
import seeded_models
from ai00_client import DEMO
from seeded_models import DOCUMENTS, END, HEADS, INSTRUCTION, QUERY, RERANKER_LAYERS, TEXTS
from serving import DEVICE, EXACT, ON_DEVICE, Server, ask, require
from tensors import read_safetensors, write_pth, write_safetensors

LIMITS = {"fp32": 2e-4, "fp16": 5e-2}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    write_pth(folder / "embedder.pth", seeded_models.embedder() | seeded_models.image_encoder())
    write_pth(folder / "reranker.pth", seeded_models.reranker())
    return folder


@pytest.fixture(scope="module")
def pair(files):
    return ("-m", files / "embedder.pth", "--reranker", files / "reranker.pth")


@pytest.fixture(scope="module")
def both(binary, offline, files, pair):
    """The demo model, with the embedder beside it."""
    command = [binary, "serve", "--port", 0, "-m", "demo", *pair, *EXACT]
    server = Server(command, files, offline(files))
    yield server
    assert server.stop() == 0, server.log()


@pytest.fixture
def golden(repository):
    return read_safetensors(repository / "tests/data/embedder-golden.safetensors")


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def embed(server, **body):
    data = server.call("/v1/embeddings", normalize=False, **body)["data"]
    return np.array([item["embedding"] for item in data])


def rerank(server, path="/v1/rerank", **body):
    results = server.call(path, **{"query": QUERY, "documents": DOCUMENTS} | body)["results"]
    return [item["relevance_score"] for item in sorted(results, key=lambda item: item["index"])]


@pytest.mark.parametrize("precision", LIMITS)
def test_vectors_and_scores(serve, pair, golden, precision):
    server = serve(*pair, *ON_DEVICE, "--precision", precision)
    tokens = server.call("/tokenize", prompt=QUERY)["tokens"]
    ours = {head: embed(server, input=TEXTS, head=head) for head in HEADS} | {
        "query": embed(server, input=QUERY, instruction=INSTRUCTION)[0],
        "one_end": embed(server, input=[*tokens, END], model_token_ids=True)[0],
        "scores": rerank(server),
    }
    for name, values in ours.items():
        error = np.abs(values - golden[name]).max()
        print(f"largest error of {name} at {precision}: {error:.1e}")
        assert error <= LIMITS[precision]


@pytest.mark.parametrize("listed", [RERANKER_LAYERS, (0, -1)])
def test_a_reranker_that_lists_its_layers(serve, files, tmp_path, golden, listed):
    weights = seeded_models.reranker(len(listed))
    weights["reranker.token.weight"] = weights.pop("reranker.emb.weight")
    write_pth(tmp_path / "listed.pth", weights | {"reranker_layer_idx": listed})
    server = serve("-m", files / "embedder.pth", "--reranker", "listed.pth", *EXACT)
    assert rerank(server) == pytest.approx(golden["scores_of_listed_layers"], abs=2e-4)


def test_every_route_gives_the_trained_vectors(both, golden):
    text, expected = TEXTS[0], pytest.approx(unit(golden["retrieval"][0]), abs=2e-5)
    assert both.call("/v1/embeddings", input=text)["data"][0]["embedding"] == expected
    assert both.call("/api/embed", model="embedder", input=text)["embeddings"][0] == expected
    assert both.call("/api/embeddings", prompt=text)["embedding"] == expected
    chunks = both.call("/api/oai/embeds", model="whatever", input=text)["data"][0]["chunks"]
    assert chunks[0]["embed"][0] == expected
    reply = both.call("/api/oai/embeddings", input=text)
    assert reply["data"][0]["embedding"] == expected

    query = both.call("/api/embed", input=QUERY, instruction=INSTRUCTION)["embeddings"][0]
    assert query == pytest.approx(unit(golden["query"]), abs=2e-5)
    assert embed(both, model="demo", input=text).shape == (1, 256)
    assert both.call("/api/show", model="embedder")["capabilities"] == ["embedding"]


def test_the_shape_of_a_ranking(both, golden):
    objects = [{"text": text} for text in DOCUMENTS]
    reply = both.call("/v1/rerank", query=QUERY, documents=objects, top_n=2)
    best = np.argsort(-golden["scores"])[:2]
    assert [(item["index"], item["document"]) for item in reply["results"]] == [
        (index, objects[index]) for index in best
    ]
    assert reply["model"] == "embedder"
    bare = both.call("/v2/rerank", query=QUERY, documents=DOCUMENTS, return_documents=False)
    assert [set(item) for item in bare["results"]] == [{"index", "relevance_score"}] * 4
    assert rerank(both, "/rerank") == pytest.approx(golden["scores"], abs=2e-4)


def test_a_second_query_reads_only_itself(both):
    both.call("/v1/rerank", query="first", documents=TEXTS)
    usage = both.call("/v1/rerank", query="second", documents=TEXTS)["usage"]
    own = len(both.call("/tokenize", model="embedder", prompt="Query: second")["tokens"]) + 1
    assert usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] == 3 * own


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/chat/completions", {"model": "embedder", "messages": ask("Hi")}, "no output matrix"),
        ("/v1/completions", {"model": "embedder", "prompt": "Hi"}, "no output matrix"),
        ("/v1/embeddings", {"input": "Hi", "pooling": "mean"}, "as it was trained"),
        ("/v1/embeddings", {"input": "Hi", "head": "best"}, "similarity"),
        ("/v1/embeddings", {"model": "demo", "input": "Hi", "head": "retrieval"}, "trained heads"),
        ("/v1/rerank", {"model": "demo", "query": "a", "documents": ["b"]}, "--reranker"),
        ("/v1/rerank", {"query": "", "documents": ["b"]}, "query"),
        ("/v1/rerank", {"query": "a", "documents": []}, "documents"),
        ("/v1/rerank", {"query": "a", "documents": [7]}, "documents"),
    ],
)
def test_refused_requests(both, path, body, cause):
    reply = both.post(path, body)
    assert reply.status == 400
    assert cause in reply.json()["error"]["message"]


def test_the_limit_on_a_prompt_counts_a_text_once(serve, pair):
    server = serve(*pair, *EXACT, "--max-prompt-tokens", 100)
    assert server.call("/v1/embeddings", input=" cat" * 100)["usage"]["prompt_tokens"] == 100
    assert server.post("/v1/embeddings", {"input": " cat" * 101}).status == 400


def test_refused_files(godwit, files, tmp_path):
    embedder, reranker = files / "embedder.pth", files / "reranker.pth"

    def refusal(model, *flags):
        return godwit("convert", "-m", model, *flags, "-o", "out.godwit", status=1).stderr.decode()

    (tmp_path / "long.txt").write_text(" godwit" * 20000)
    write_safetensors(tmp_path / "deep.safetensors", seeded_models.reranker(4))
    shapes = refusal(embedder, "--reranker", "deep.safetensors")
    assert "4 layers of width 128" in shapes and "3 layers of width 128" in shapes
    assert "is a language model" in refusal("demo", "--reranker", reranker)
    assert "is not a reranker" in refusal(embedder, "--reranker", embedder)
    assert "with --reranker" in refusal(reranker)
    assert "is an embedder" in refusal(embedder, "--calibrate", tmp_path / "long.txt")
    for command in ("generate", "-p", "Hi"), ("bench",), ("eval", "-f", __file__):
        failure = godwit(*command, "-m", embedder, "--device", "cpu", status=1)
        assert b"no output matrix" in failure.stderr


def test_a_saved_pair_in_a_batch(godwit, pair, tmp_path, golden):
    godwit("convert", *pair, "--quant", "all", "-o", "pair.godwit")
    calls = {
        "/v1/embeddings": {"input": TEXTS[0], "head": "similarity"},
        "/v1/rerank": {"query": QUERY, "documents": DOCUMENTS[:1]},
    }
    lines = [{"custom_id": url, "method": "POST", "url": url, "body": calls[url]} for url in calls]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    godwit("batch", "-i", "in.jsonl", "-m", "pair.godwit", "--device", DEVICE, "-o", "out.jsonl")
    results = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    bodies = {result["custom_id"]: result["response"]["body"] for result in results}
    assert bodies["/v1/embeddings"]["data"][0]["embedding"] @ unit(golden["similarity"][0]) > 0.999
    score = bodies["/v1/rerank"]["results"][0]["relevance_score"]
    assert score == pytest.approx(golden["scores"][0], abs=LIMITS["fp16"])


def test_ai00s_embed_table(ai00, site, files, golden):
    for name in "embedder.pth", "reranker.pth":
        (site / "assets/models" / name).write_bytes((files / name).read_bytes())
    server = ai00(DEMO + '[embed]\nmodel = "embedder.pth"\nreranker = "reranker.pth"\n').server
    chunks = server.call("/api/oai/embeds", input=TEXTS[0])["data"][0]["chunks"]
    assert chunks[0]["embed"][0] @ unit(golden["retrieval"][0]) > 0.9999
    assert rerank(server) == pytest.approx(golden["scores"], abs=LIMITS["fp16"])
    assert server.call("/api/oai/completions", prompt="A", max_tokens=2)["choices"][0]["text"]


def test_langchain(both, golden):
    embedder = require("langchain_openai").OpenAIEmbeddings(
        base_url=both.url + "/v1",
        api_key="none",
        model="embedder",
        check_embedding_ctx_length=False,
    )
    assert np.abs(embedder.embed_documents(TEXTS) - unit(golden["retrieval"])).max() < 2e-5


@pytest.mark.parametrize("provider", ["cohere", "jina_ai", "hosted_vllm"])
def test_litellm(both, golden, provider, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    reply = require("litellm").rerank(
        f"{provider}/embedder", QUERY, DOCUMENTS[:3], top_n=2, api_base=both.url, api_key="none"
    )
    best = np.argsort(-golden["scores"][:3])[:2]
    assert [result["index"] for result in reply.results] == list(best)
    assert reply.results[0]["relevance_score"] == pytest.approx(golden["scores"][best[0]], abs=2e-4)


def test_python(package, files, golden):
    options = {"reranker": files / "reranker.pth", "device": "cpu", "precision": "fp32"}
    with package.Model(files / "embedder.pth", **options) as model:
        assert model.info.embedder
        vectors = model.embed(TEXTS[:2], head="classification", normalize=False)
        assert np.abs(vectors - golden["classification"][:2]).max() < 2e-4
        query = model.embed(QUERY, instruction=INSTRUCTION)
        assert query == pytest.approx(unit(golden["query"]), abs=2e-5)
        assert model.rerank(QUERY, DOCUMENTS) == pytest.approx(golden["scores"], abs=2e-4)
        with pytest.raises(package.UnsupportedError, match="embedder"):
            model.generate("Hi")


@pytest.mark.usefixtures("package")
def test_the_example_answers_from_a_folder(repository, files, tmp_path, golden):
    for n, text in enumerate(DOCUMENTS):
        (tmp_path / f"{n}.txt").write_text(text, encoding="utf-8-sig")
    models = ["--model", "demo", "--embedder", files / "embedder.pth"]
    command = [repository / "examples/ask_folder.py", tmp_path, QUERY, *models, "--passages", "1"]
    command += ["--reranker", files / "reranker.pth", "--device", "cpu"]
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    answer, source = result.stdout.rsplit("\nSources: ", 1)
    assert answer.strip()
    assert source.strip() == f"{np.argmax(golden['scores'][:3])}.txt"
