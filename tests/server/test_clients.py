"""Other people's clients and tools, given only the address."""

import json
import subprocess
import sys

import pytest
from serving import ask, require

CAT = "What is a cat?"
GREEDY = {"model": "demo", "temperature": 0}


@pytest.fixture
def client(demo):
    # With this, the client checks each response against its types.
    options = {"max_retries": 0, "_strict_response_validation": True}
    with require("openai").OpenAI(base_url=demo.url + "/v1", api_key="none", **options) as client:
        yield client


@pytest.fixture
def answer(demo):
    reply = demo.call("/v1/chat/completions", messages=ask(CAT), **GREEDY)
    return reply["choices"][0]["message"]["content"]


def test_openai_chat(client, answer):
    options = {"messages": ask(CAT), "logprobs": True, "top_logprobs": 2, **GREEDY}
    whole = client.chat.completions.create(**options)
    with client.chat.completions.stream(**options, stream_options={"include_usage": True}) as run:
        streamed = run.get_final_completion()
    for reply in whole, streamed:
        assert reply.choices[0].message.content == answer
        assert reply.usage.completion_tokens == len(reply.choices[0].logprobs.content)
        history = [*ask(CAT), reply.choices[0].message, *ask("And a dog?")]
        assert client.chat.completions.create(messages=history, max_tokens=1, **GREEDY).choices


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_openai_completions_embeddings_and_models(client, demo):
    reply = client.completions.create(prompt="A computer is", logprobs=1, **GREEDY)
    assert reply.choices[0].text == " a machine for p"
    # The client's types have no room for the nulls that OpenAI itself sends in these.
    lax = require("openai").OpenAI(base_url=client.base_url, api_key="none")
    chunks = lax.completions.create(prompt="A computer is", stream=True, **GREEDY)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " a machine for p"
    vector = lax.embeddings.create(input=CAT, model="demo").data[0].embedding
    assert vector == pytest.approx(demo.call("/v1/embeddings", input=CAT)["data"][0]["embedding"])
    assert [model.id for model in client.models.list()] == [client.models.retrieve("demo").id]


def test_openai_responses(client, answer):
    whole = client.responses.create(input=CAT, top_logprobs=1, **GREEDY)
    with client.responses.stream(input=CAT, top_logprobs=1, **GREEDY) as run:
        streamed = run.get_final_response()
    assert whole.output_text == streamed.output_text == answer
    assert client.responses.retrieve(whole.id) == whole
    later = client.responses.create(input="A dog?", previous_response_id=streamed.id, **GREEDY)
    assert later.usage.input_tokens_details.cached_tokens > len(answer)
    client.responses.delete(whole.id)
    with pytest.raises(require("openai").NotFoundError):
        client.responses.retrieve(whole.id)


def test_openai_errors(client):
    with pytest.raises(require("openai").BadRequestError) as raised:
        client.chat.completions.create(messages=ask(CAT), model="demo", top_p=3)
    assert raised.value.param == "top_p"


@pytest.mark.parametrize("responses", [False, True])
def test_langchain_chat(demo, answer, responses):
    model = require("langchain_openai").ChatOpenAI(
        base_url=demo.url + "/v1", api_key="none", use_responses_api=responses, **GREEDY
    )
    reply = model.invoke(CAT)
    assert reply.text == "".join(chunk.text for chunk in model.stream(CAT)) == answer
    assert reply.usage_metadata["output_tokens"] > len(answer)
    assert model.invoke([("user", CAT), reply, ("user", "And a dog?")]).text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_langchain_completions_and_embeddings(demo):
    langchain = require("langchain_openai")
    where = {"base_url": demo.url + "/v1", "api_key": "none", "model": "demo"}
    model = langchain.OpenAI(**where, temperature=0, max_tokens=10)
    assert model.batch(["A computer is"] * 2) == [" a machine"] * 2
    embedder = langchain.OpenAIEmbeddings(**where, check_embedding_ctx_length=False)
    expected = demo.call("/v1/embeddings", input=CAT)["data"][0]["embedding"]
    assert embedder.embed_documents(["A dog", CAT])[1] == pytest.approx(expected)


def test_langchains_own_token_ids_are_refused(demo, monkeypatch):
    langchain, tiktoken = require("langchain_openai"), require("tiktoken")
    # OpenAI's vocabulary would be downloaded. All ids of this one are in the model's range.
    ranks = {bytes([byte]): 255 - byte for byte in range(256)}
    foreign = tiktoken.Encoding("foreign", pat_str=".", mergeable_ranks=ranks, special_tokens={})
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: foreign)
    embedder = langchain.OpenAIEmbeddings(base_url=demo.url + "/v1", api_key="none", model="demo")
    with pytest.raises(require("openai").BadRequestError, match="check_embedding_ctx_length=False"):
        embedder.embed_documents([CAT])


def run_tool(module, *args, **options):
    command = [sys.executable, "-m", module, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def run_schemathesis(server, folder, *selection):
    require("schemathesis")
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    run_tool(
        *("schemathesis.cli", "run", server.url + "/openapi.json", "--checks", checks),
        *("--max-examples", 30, "--seed", 1, "--suppress-health-check", "all", *selection),
        cwd=folder,
    )


def test_schemathesis_finds_no_fault(serve_demo, tmp_path):
    server = serve_demo("--max-tokens", 8, "--max-answers", 4)
    run_schemathesis(server, tmp_path, "--exclude-path", "/api/models/state")  # It never ends.
    for route in ("completions", "chat/completions"):
        for base in ("/v1/", "/api/oai/"):
            assert server.metric(f'http_responses_total{{route="{base}{route}",status="200"}}') > 0


def test_schemathesis_finds_no_fault_as_an_administrator(ai00, site):
    # Those of the models answer 500 for a file that they cannot load, as ai00's do.
    server = ai00("model.name = 'demo.pth'\nlisten.force_pass = true").server
    run_schemathesis(server, site, "--include-path-regex", "^/admin/files")
    assert 'status="401"' not in server.get("/metrics").body.decode()


PASSAGES = [
    "A computer is a machine for performing calculations",
    "A computer is a machine for performing calculations automatically.",
    "A cat is a feline mammal usually having thick soft fur",
    "The café on the corner sold nothing but crème",
    "She opened the door and saw a godwit",
]

TASK = """
task: lambada_local
dataset_path: json
dataset_kwargs: {data_files: {test: lambada.jsonl}}
test_split: test
output_type: loglikelihood
doc_to_text: "<|endoftext|>{{text.split(' ')[:-1]|join(' ')}}"
doc_to_target: "{{' '+text.split(' ')[-1]}}"
target_delimiter: ""
metric_list:
  - {metric: perplexity, aggregation: perplexity, higher_is_better: false}
  - {metric: acc, aggregation: mean, higher_is_better: true}
"""


def test_lm_eval_agrees_with_godwit_eval(demo, godwit, offline, repository, tmp_path):
    require("lm_eval")
    assert TASK in (repository / "docs/server.md").read_text()
    (tmp_path / "lambada.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in PASSAGES))
    (tmp_path / "lambada.yaml").write_text(TASK)
    run_tool(
        *("lm_eval", "--model", "local-completions", "--tasks", "lambada.yaml", "--batch_size", 2),
        *("--model_args", f"model=demo,base_url={demo.url}/v1/completions", "--output_path", "out"),
        cwd=tmp_path,
        env=offline(tmp_path) | {"HF_DATASETS_OFFLINE": "1"},
    )
    (report,) = (tmp_path / "out").rglob("results*.json")
    theirs = json.loads(report.read_text())["results"]["lambada_local"]
    flags = ["--lambada", "lambada.jsonl", "--precision", "fp32", "--json"]
    ours = json.loads(godwit("eval", "-m", "demo", *flags).stdout)
    assert 0 < theirs["acc,none"] == ours["accuracy"] < 1
    assert theirs["perplexity,none"] == pytest.approx(ours["perplexity"], rel=1e-4)
