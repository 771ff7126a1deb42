"""The engine in the browser and its demo page, on SwiftShader. tools/browser.sh builds the site."""

import base64
import functools
import http.server
import json
import os
import re
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai00_client import ANSWER, PROMPT, ROOT
from tensors import write_random_model

# Each script runs with the module as `godwit`, and these helpers.
PRELUDE = """
const godwit = await import("/engine/godwit.js");
const collect = async (pieces) => {
  const all = await Array.fromAsync(pieces);
  const tokens = all.flatMap((piece) => piece.token ?? []);
  return {text: all.map((piece) => piece.text).join(""), tokens, end: all.at(-1).end};
};
const refusal = (promise) => promise.then(() => "none", (e) => `${e.code ?? e.name}: ${e.message}`);
const bytesOf = async (blob) => new Uint8Array(await blob.arrayBuffer()).toBase64();
"""
TYPES = {"F32": "<f4", "F16": "<f2", "I32": "<i4"}


def read_tensors(content):
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(
            content[start:][slice(*entry["data_offsets"])], TYPES[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }


def write_halves(path, tensors):
    header, end = {}, 0
    for name, values in tensors.items():
        header[name] = {
            "dtype": "F16",
            "shape": values.shape,
            "data_offsets": [end, end + values.nbytes],
        }
        end += values.nbytes
    text = json.dumps(header).encode()
    data = b"".join(values.tobytes() for values in tensors.values())
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


class Site(http.server.ThreadingHTTPServer):
    """A plain server of static files, and of those that a test offers."""

    def __init__(self, folder):
        self.offered = offered = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def translate_path(self, path):
                if found := re.match(r"/offered/(\d+)/", path):
                    return str(offered[int(found[1])])
                return super().translate_path(path)

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def offer(self, file):
        self.offered.append(file)
        return f"/offered/{len(self.offered) - 1}/{file.name}"


@pytest.fixture(scope="module")
def site():
    folder = Path(os.environ.get("GODWIT_SITE", ROOT / "build-browser/site"))
    if not (folder / "engine/module.wasm").exists():
        pytest.skip("needs tools/browser.sh")
    with Site(folder) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(site, visit):
    """Runs a script on a bare page of the site, with these variables. Files become URLs."""
    page = visit(site.url + "common/")

    def evaluate(script, **arguments):
        values = {k: site.offer(v) if isinstance(v, Path) else v for k, v in arguments.items()}
        return page.evaluate(f"async ({{{', '.join(values)}}}) => {{{PRELUDE}{script}}}", values)

    return evaluate


@pytest.mark.parametrize(
    ("file", "precision", "limit"),
    [
        ("rand-v7.pth", "fp32", 2e-4),
        ("rand-v6.pth", "fp32", 2e-4),
        ("rand-v7.gguf", "fp16", 5e-2),
    ],
)
def test_goldens(run, fixtures, file, precision, limit):
    """As a prompt, in chunks, and then token by token."""
    golden = read_tensors((fixtures / f"goldens/{Path(file).stem}.safetensors").read_bytes())
    found = run(
        """
        const model = await godwit.loadModel(url, {precision, chunkSize: 96});
        const logits = [await model.feed(tokens.slice(0, 288), {all: true})];
        for (const token of tokens.slice(288)) logits.push(await model.feed([token]));
        const state = await bytesOf(await model.saveState());
        const options = {temperature: 0, maxTokens: 16, ignoreEndOfText: true};
        const greedy = (await collect(model.generate("", options))).tokens;
        return {logits: await bytesOf(new Blob(logits)), state, greedy};
        """,
        url=fixtures / "models" / file,
        precision=precision,
        tokens=golden["tokens"].tolist(),
    )
    logits = np.frombuffer(base64.b64decode(found["logits"]), "<f4").reshape(300, 256)
    assert np.abs(logits - golden["logits"]).max() <= limit
    if precision == "fp32":
        assert golden["greedy_margin"][:16].min() > 2 * limit
        assert found["greedy"] == golden["greedy"][:16].tolist()
        state = read_tensors(base64.b64decode(found["state"]))
        for name in "state.att_shift", "state.ffn_shift", "state.wkv":
            assert np.abs(state[name] - golden[name]).max() <= 1e-4 * np.abs(golden[name]).max()


def test_streams_cancels_and_states(run, godwit, tmp_path):
    found = run(
        """
        const stages = new Set();
        const onProgress = ({stage, done, total}) => done === total && stages.add(stage);
        const model = await godwit.loadModel("/demo/demo.pth", {onProgress});
        const greedy = (prompt, options) => model.generate(prompt, {temperature: 0, ...options});

        let left = "";
        for await (const {text} of greedy(prompt)) if ((left += text).length === 4) break;
        const state = await model.saveState();

        const controller = new AbortController();
        const cancelled = [];
        for await (const piece of greedy("", {signal: controller.signal}))
          if (cancelled.push(piece.end?.reason ?? piece.text) === 3) controller.abort();
        const stopped = await collect(greedy("", {stop: [" for"]}));

        await model.loadState(state);
        const resumed = await collect(greedy("", {maxTokens: 6}));
        const draw = async (seed) => {
          await model.reset();
          return (await collect(model.generate("A", {seed, temperature: 2, maxTokens: 6}))).text;
        };
        const drawn = [await draw(1), await draw(1), await draw(2)];
        const random = new Set([await draw(-1), await draw(-1), await draw(-1)]).size;

        const overtaken = greedy("A");
        await overtaken.next();
        await greedy("B").next();
        return {
          stages: [...stages], left, cancelled, stopped, resumed, drawn, random,
          state: await bytesOf(state),
          overtaken: await refusal(overtaken.next()),
          closed: (model.close(), await refusal(model.tokenize("a"))),
        };
        """,
        prompt=PROMPT,
    )
    assert found["stages"] == ["download", "load"]
    assert (found["left"], found["cancelled"]) == (ANSWER[:4], [*ANSWER[4:7], "cancelled"])
    assert (found["stopped"]["text"], found["stopped"]["end"]["reason"]) == (ANSWER[7:10], "stop")
    assert (found["resumed"]["text"], found["resumed"]["end"]["reason"]) == (ANSWER[4:10], "length")
    assert found["drawn"][0] == found["drawn"][1] != found["drawn"][2]
    assert found["random"] > 1
    assert "ended by a later call" in found["overtaken"] and "closed" in found["closed"]

    (tmp_path / "saved.state").write_bytes(base64.b64decode(found["state"]))
    flags = ["-m", "demo", "--state", "saved.state", "--temperature", 0, "-n", 20]
    assert godwit("generate", *flags, "-p", ANSWER[4]).stdout.decode().startswith(ANSWER[5:25])


def test_the_advised_sampling_is_the_servers(run, serve, tmp_path):
    write_random_model(tmp_path / "g1.st")
    found = run(
        """
        const model = await godwit.loadModel(new File([Uint8Array.fromBase64(file)], "g1.st"));
        const {sampling} = model.info;
        const reply = model.chat([{role: "user", content: "Hi"}], {...sampling.chat, maxTokens: 2});
        return {sampling, tokens: (await collect(reply)).end.tokens};
        """,
        file=base64.b64encode((tmp_path / "g1.st").read_bytes()).decode(),
    )
    served = serve("-m", "g1.st").get("/default_sampling").json()
    assert found["tokens"] == 2
    for kind, options in found["sampling"].items():
        fields = {re.sub("[A-Z]", r"_\g<0>", name).lower(): x for name, x in options.items()}
        assert fields == pytest.approx({name: served[kind][name] for name in fields})
        assert fields["presence_penalty"] > 0 and fields["penalty_decay"] < 1


def test_a_new_question_finds_the_system_prompt_read(run):
    system = "Answer briefly."
    cached = run(
        """
        const model = await godwit.loadModel("/demo/demo.pth");
        const cached = [];
        for (const content of ["Why?", "How?", "Is it?"]) {
          const messages = [{role: "system", content: system}, {role: "user", content}];
          cached.push((await collect(model.chat(messages, {maxTokens: 1}))).end.cachedTokens);
        }
        return cached;
        """,
        system=system,
    )
    assert cached == [0, len(f"System: {system}\n\n"), len(f"System: {system}\n\nUser: ")]


def test_bad_input_is_refused_by_name(run, tmp_path):
    (tmp_path / "short.pth").write_bytes((ROOT / "assets/demo.pth").read_bytes()[:99999])
    refusals = run(
        """
        const demo = "/demo/demo.pth";
        const model = await godwit.loadModel(demo, {quantisation: "nf4"});
        const controller = new AbortController();
        const onProgress = ({stage}) => stage === "load" && controller.abort();
        const attempts = {
          "NotFound.*absent.pth": () => godwit.loadModel("/absent.pth"),
          "BadFormat.*HTML": () => godwit.loadModel("/index.html"),
          "BadFormat: short.pth is truncated": () => godwit.loadModel(short),
          "Unsupported.*repacked": () => godwit.loadModel(compressed),
          "zip64.pth is not an RWKV checkpoint": () => godwit.loadModel(zip64),
          "InvalidArgument.*int4": () => godwit.loadModel(demo, {quantisation: "int4"}),
          "abort": () => godwit.loadModel(demo, {onProgress, signal: controller.signal}),
          "InvalidArgument.*max_tokens": () => collect(model.generate("a", {max_tokens: 1})),
          "InvalidArgument: topK must be": () => collect(model.generate("a", {topK: 0.5})),
          "InvalidArgument.*temperature": () => collect(model.generate("a", {temperature: -1})),
          "InvalidArgument.*robot": () => collect(model.chat([{role: "robot", content: "a"}])),
          "InvalidArgument.*256": () => model.feed([1, 256]),
          "BadFormat.*empty": () => model.loadState(new Blob([])),
          "none": () => model.feed(new Uint8Array([1])),
        };
        for (const key in attempts) attempts[key] = await refusal(attempts[key]());
        return attempts;
        """,
        short=tmp_path / "short.pth",
        compressed=ROOT / "tests/formats/data/compressed.pth",
        zip64=ROOT / "tests/formats/data/zip64.pth",
    )
    assert {k: v for k, v in refusals.items() if not re.search(k, v)} == {}


@pytest.mark.parametrize(("kind", "rows"), [("world", 65536), ("neox", 50277)])
def test_tokenizers(run, fixtures, tmp_path, kind, rows):
    tensors = read_tensors((fixtures / "models/rand-v4.st").read_bytes())
    for name in "emb.weight", "head.weight":
        tensors[name] = np.resize(tensors[name], (rows, 64))
    write_halves(tmp_path / "wide.st", tensors)
    cases = json.loads((fixtures / "tokenizer/encodings.json").read_text())
    cases = [case for case in cases if case["text"] is not None]
    found = run(
        """
        const model = await godwit.loadModel(url, {tokenizer: tokenizer ?? undefined});
        const ids = await Promise.all(texts.map((text) => model.tokenize(text)));
        return {ids, texts: await Promise.all(ids.map((each) => model.detokenize(each)))};
        """,
        url=tmp_path / "wide.st",
        tokenizer=fixtures / "tokenizer/20B_tokenizer.json" if kind == "neox" else None,
        texts=[case["text"] for case in cases],
    )
    assert found["ids"] == [case[kind] for case in cases]
    assert found["texts"] == [case.get(f"{kind}_decoded", case["text"]) for case in cases]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_each_kind_of_tokenizer_json(run, repository, fixtures, tmp_path, version):
    tensors = read_tensors((fixtures / "models/rand-v4.st").read_bytes())
    for name in "emb.weight", "head.weight":
        tensors[name] = np.resize(tensors[name], (1024, 64))
    write_halves(tmp_path / "wide.st", tensors)
    lines = (repository / f"tests/text/data/pipelines-{version}.jsonl").read_bytes().splitlines()
    kinds = [json.loads(line) for line in lines]
    found = run(
        """
        const found = [];
        for (const [file, texts] of kinds) {
          const model = await godwit.loadModel(url, {tokenizer: new Blob([file])});
          found.push(await Promise.all(texts.map((text) => model.tokenize(text))));
          await model.close();
        }
        return found;
        """,
        url=tmp_path / "wide.st",
        kinds=[[json.dumps(kind["file"]), [text for text, _ in kind["encoded"]]] for kind in kinds],
    )
    for kind, ids in zip(kinds, found, strict=True):
        assert ids == [expected for _, expected in kind["encoded"]], kind["name"]


def test_a_model_need_not_fit_in_the_modules_memory(run, fixtures, tmp_path):
    tensors = read_tensors((fixtures / "models/rand-v4.st").read_bytes())
    zeros = np.zeros((64, 16384), "<f2")
    layer = {name[9:]: values for name, values in tensors.items() if name.startswith("blocks.1.")}
    layer |= {"ffn.key.weight": zeros.T, "ffn.value.weight": zeros}
    tensors |= {f"blocks.{i}.{name}": values for i in range(32) for name, values in layer.items()}
    write_halves(tmp_path / "deep.st", tensors)
    info = run("return (await godwit.loadModel(url)).info;", url=tmp_path / "deep.st")
    assert info["weightBytes"] > 128 << 20 and info["moduleBytes"] < info["weightBytes"] / 3


def test_a_picked_file_may_pass_4_gb(site, visit, fixtures, tmp_path):
    with open(tmp_path / "far.pth", "wb") as file:
        file.write(b"PK\3\4")
        file.seek(5 << 30)  # A hole, which takes no room.
        with (
            zipfile.ZipFile(fixtures / "models/rand-v4.pth") as old,
            zipfile.ZipFile(file, "w") as new,
        ):
            for name in old.namelist():
                new.writestr(name, old.read(name))
    page = visit(site.url + "common/")
    page.set_content("<input type=file>")
    page.locator("input").set_input_files(tmp_path / "far.pth")
    script = "return [...await (await godwit.loadModel(input.files[0])).feed([0])];"
    logits = page.locator("input").evaluate(f"async (input) => {{{PRELUDE}{script}}}")
    golden = read_tensors((fixtures / "goldens/rand-v4.safetensors").read_bytes())
    assert np.abs(logits - golden["logits"][0]).max() <= 5e-2


def test_the_demo_page(site, visit, expect, tmp_path):
    page = visit(site.url)
    answers, send = page.locator(".assistant"), page.locator("#send")
    expect(page.locator("#facts")).to_contain_text("RWKV-7 · 4 layers")
    page.get_by_label("Message").fill("What is a cat?")
    send.click()
    expect(answers).to_contain_text("A cat is")
    send.click()
    expect(answers).to_contain_text("Stopped")

    page.get_by_label("Message").fill("Why?")
    page.get_by_label("Message").press("Enter")
    expect(answers.nth(1).locator(".markdown")).not_to_be_empty()
    page.keyboard.press("Escape")
    expect(answers.nth(1)).to_contain_text(re.compile(r"[1-9]\d of \d+ prompt tokens cached"))

    page.get_by_text("Another model, and states").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save the state").click()
    download.value.save_as(tmp_path / "chat.state")
    page.reload()
    expect(send).to_be_enabled()
    page.locator("#state-file").set_input_files(tmp_path / "chat.state")
    expect(page.locator("#messages")).to_have_text("This chat goes on from chat.state.")


def test_the_demo_page_with_other_models(site, visit, expect, fixtures, tmp_path):
    # With its layers silenced, this model goes from each letter to the next one.
    tensors = read_tensors((fixtures / "models/rand-v4.st").read_bytes())
    for name, values in tensors.items():
        if not name.startswith("emb."):
            tensors[name] = np.full_like(values, bool(re.search(r"ln\w+\.weight", name)))
    html = "<img src=x>"
    for letter, following in zip(":" + html, html + "\0", strict=True):
        embedding = tensors["emb.weight"][ord(letter)]
        tensors["head.weight"][ord(following)] = embedding / embedding.std()
    write_halves(tmp_path / "parrot.st", tensors)

    page = visit(site.url)
    page.get_by_text("Another model, and states").click()
    page.get_by_label("URL of a model").fill("absent.pth")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("absent.pth: the server answered 404")
    expect(page.locator("#send")).to_be_disabled()
    page.locator("#model-file").set_input_files(tmp_path / "parrot.st")
    page.locator("#send").click()
    expect(page.locator(".markdown")).to_have_text(html)
    expect(page.locator("#messages img")).to_have_count(0)


def test_the_gpus_errors_are_thrown(run):
    refusals = run(
        """
        const {findAdapter, openAdapter} = await import("/engine/gpu.js");
        const gpu = await openAdapter(await findAdapter());
        const lost = await openAdapter(await findAdapter());
        const tooLarge = await refusal(gpu.allocate(2 ** 45));
        const buffer = await gpu.allocate(16);
        await gpu.drain();
        gpu.copy([0, 0, 32, buffer, 0, 32]);
        lost.device.destroy();
        await lost.device.lost;
        return [
          tooLarge,
          await refusal(gpu.read([buffer, 0, 16], () => {})),
          await refusal(gpu.compile("kernel", "fn main() { nonsense(); }", [])),
          await refusal(lost.drain()),
        ];
        """
    )
    for found, cause in zip(refusals, ["no room", "GPU failed", "nonsense", "lost"], strict=True):
        assert cause in found


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("delete Navigator.prototype.gpu", "has no WebGPU"),
        ("if (self.GPU) GPU.prototype.requestAdapter = async () => null", "offers no GPU"),
        ("delete WebAssembly.Suspending", "JSPI"),
    ],
)
def test_a_browser_that_cannot_is_told_so(site, visit, expect, script, told):
    page = visit(site.url, script)
    expect(page.get_by_role("alert")).to_contain_text(told)
    expect(page.locator("#workbench")).to_be_hidden()
