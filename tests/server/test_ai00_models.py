"""Starting from ai00's Config.toml, and loading, unloading and saving models."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ai00_client import (
    ANSWER,
    CONFIG,
    DEMO,
    LOCAL_ADMIN,
    ROOT,
    TUNED,
    TUNED_ID,
    near,
    write_zip,
)
from serving import wait_until

LOAD, UNLOAD, SAVE = (f"/admin/models/{name}" for name in ("load", "unload", "save"))


def test_a_file_like_ai00s_sample_works_unchanged(ai00, site):
    models = site / "assets/models"
    (models / "demo.pth").rename(models / "RWKV-x070-World-0.1B.st")
    write_zip(site / "assets/www/index.zip", {"index.html": "hello"})
    client = ai00((ROOT / "tests/server/data/Config.toml").read_text(), "-i", "127.0.0.1")
    assert client.text() == ANSWER
    assert client.call("/").text == "hello"
    assert client.info()["reload"]["token_chunk_size"] == 256
    assert "model.stop has no effect" in client.server.log()
    assert "unknown" not in client.server.log()
    assert client.call("/admin/files/ls", {"path": "assets/models"}).ok()
    sample = {"app_id": "admin", "app_secret": "ai00_is_good"}
    assert client.call("/api/auth/exchange", sample).status == 403


def test_flags_override_the_file(ai00):
    config = DEMO + "quant = 2\nquant_type = 'NF4'\nmax_batch = 3\n[adapter]\nManual = 99"
    flags = ["--precision", "fp16", "--quant", 1, "--device", "cpu", "--embed-device", "gpu"]
    reload = ai00(config, *flags).info()["reload"]
    expected = {"precision": "Fp16", "quant": 1, "quant_type": "Int8", "embed_device": "Gpu"}
    assert reload | expected | {"max_batch": 3, "model_path": "assets/models/demo.pth"} == reload


def test_an_ipv6_address_binds_nothing_else(ai00):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        client = ai00(DEMO, "-i", "::1", port=taken.getsockname()[1])
        assert client.text() == ANSWER


def test_without_a_model_nothing_hangs(ai00):
    client = ai00("[model]\nname = 'absent.st'\n" + LOCAL_ADMIN, ready=False)
    wait_until(lambda: "failed to load" in client.complete().refusal(503))
    assert "assets/models/absent.st does not exist" in client.server.log()
    assert client.call("/api/models/info").headers["Retry-After"]
    client.call(SAVE, {"path": "a.prefab"}).refusal(503)
    client.call(UNLOAD).ok()
    client.call(LOAD, {"model_path": "demo.pth"}).ok()
    assert client.text() == ANSWER


def test_a_state_that_holds_no_state_serves_no_other_model(ai00):
    client = ai00(DEMO + "[[state]]\npath = 'other.pth'\ndefault = true\n", ready=False)
    client.server.wait_for_log("Cannot load .*other.pth is not a state")
    client.complete().refusal(503)


def test_a_load_takes_its_own_defaults_and_what_info_gives(ai00):
    client = ai00(DEMO + "max_batch = 2\n" + TUNED + LOCAL_ADMIN)
    first = client.info()
    defaults = ai00(DEMO).info()["reload"]
    assert defaults["max_batch"] > 8
    client.call(LOAD, {"model_path": "other.pth", "embed_device": "Cpu", "colour": 1}).ok()
    info = client.info()
    assert info["states"] == []
    assert info["reload"] == {
        "model_path": "assets/models/other.pth",
        "lora": [],
        "state": [],
        "quant": 0,
        "quant_type": "None",
        "precision": "Fp16",
        "token_chunk_size": defaults["token_chunk_size"],
        "max_batch": defaults["max_batch"],
        "embed_device": "Cpu",
        "tokenizer_path": "",
        "bnf": {"enable_bytes_cache": True, "start_nonterminal": "start"},
        "adapter": "Auto",
    }
    client.call(LOAD, first["reload"]).ok()
    assert client.info() == first


def test_a_refused_or_failed_load_leaves_the_old_model(ai00, site):
    models = site / "assets/models"
    shutil.copy(models / "demo.pth", site)
    (models / "link.pth").symlink_to(site / "demo.pth")
    (models / "cut.pth").write_bytes((site / "demo.pth").read_bytes()[:100_000])
    client = ai00(DEMO + LOCAL_ADMIN)
    for status, fields in [
        (400, {"model_path": ""}),
        (400, {"max_batch": 0}),
        (400, {"loras": []}),
        (400, {"lora": [{"path": "demo.pth", "lora_alpha": 8}]}),
        (500, {"state": [{"path": "demo.pth", "default": True}]}),
        (404, {"model_path": "../../demo.pth"}),
        (404, {"model_path": "link.pth"}),
        (404, {"tokenizer_path": "assets/configs/Config.toml"}),
        (404, {"lora": [{"path": str(site / "demo.pth")}]}),
        (500, {"model_path": "absent.st"}),
        (500, {"model_path": "cut.pth"}),
        (500, {"state": [{"path": "absent.state"}]}),
        (500, {"adapter": {"Manual": 99}}),
    ]:
        client.call(LOAD, {"model_path": "other.pth"} | fields).refusal(status)
        reply = client.complete().ok()
        assert (reply["model"], reply["choices"][0]["text"]) == ("assets/models/demo.pth", ANSWER)


def test_a_swap_under_load_loses_no_request(ai00):
    client = ai00(DEMO + LOCAL_ADMIN)
    stop, seen = threading.Event(), []

    def keep_asking():
        while not stop.is_set():
            reply = client.complete().ok()
            assert reply["choices"][0]["text"] == ANSWER
            seen.append(reply["model"])

    with ThreadPoolExecutor(6) as pool:
        askers = [pool.submit(keep_asking) for _ in range(6)]
        try:
            for path in ["assets/models/other.pth", "assets/models/demo.pth"] * 2:
                client.call(LOAD, {"model_path": path}).ok()
                seen.clear()
                wait_until(lambda path=path: path in seen)
        finally:
            stop.set()
        for asker in askers:
            asker.result()


def test_an_unload_lets_a_running_stream_finish(ai00):
    client = ai00(DEMO + LOCAL_ADMIN)
    connection, response = client.start_stream(max_tokens=1000)
    unloading = client.send(UNLOAD)
    rest = response.read().decode()
    connection.close()
    assert rest.count('"content"') >= 999
    assert rest.endswith('"finish_reason":"length"}]}\n\ndata:[DONE]\n\n')
    client.receive(unloading).ok()
    client.complete().refusal(503)


def test_a_state_is_added_without_a_reload(ai00):
    client = ai00(DEMO + LOCAL_ADMIN)
    blank = client.state()
    route = "/admin/models/state/load"
    client.call(route, {"path": "../tuned.state"}).refusal(404)
    client.call(route, {"path": "absent.state"}).refusal(500)
    client.call(route, {"path": "tuned.state", "name": "t", "id": TUNED_ID, "default": True}).ok()
    assert client.info()["states"] == [{"id": TUNED_ID, "name": "t"}]
    assert near(client.state(), client.state(state=TUNED_ID))
    assert not near(client.state(), blank)


def test_a_save_replaces_nothing_but_an_unused_saved_model(ai00, site):
    models = site / "assets/models"
    client = ai00(DEMO + "quant = 4\nquant_type = 'Int8'\n" + LOCAL_ADMIN)
    expected = client.state()
    before = {path: path.read_bytes() for path in models.iterdir()}
    for path in before:
        client.call(SAVE, {"path": path.name}).refusal(409)
    client.call(SAVE, {"path": "../a.prefab"}).refusal(404)
    client.call(SAVE, {"path": "absent/a.prefab"}).refusal(500)
    assert {path: path.read_bytes() for path in models.iterdir()} == before

    for field in ("path", "model_path"):
        client.call(SAVE, {field: "a.prefab"}).ok()
    client.call(LOAD, {"model_path": "a.prefab", "precision": "Fp32"}).ok()
    assert near(client.state(), expected)
    client.call(SAVE, {"path": "a.prefab"}).refusal(409)


def test_a_saved_model_has_its_lora_once(ai00, site, fixtures):
    for name in ("models/rand-v7.st", "adapters/rand-v7.lora"):
        shutil.copy(fixtures / name, site / "assets/models")
    model = "[model]\nname = 'rand-v7.st'\nprecision = 'Fp32'\n"
    client = ai00(model + "[[lora]]\npath = 'rand-v7.lora'\nalpha = 16\n" + LOCAL_ADMIN)
    merged, reload = client.state(), client.info()["reload"]
    assert reload["lora"] == [{"path": "assets/models/rand-v7.lora", "alpha": 16}]
    client.call(SAVE, {"path": "a.prefab"}).ok()
    client.call(LOAD, reload | {"model_path": "a.prefab"}).ok()
    assert near(client.state(), merged)
    client.call(LOAD, reload | {"lora": []}).ok()
    assert not near(client.state(), merged)
    flags = ["-c", CONFIG, "-m", "assets/models/a.prefab"]
    assert near(ai00((site / CONFIG).read_text(), *flags).state(), merged)


def test_head_unloads_nothing(ai00):
    server = ai00(DEMO + LOCAL_ADMIN).server
    assert server.request("HEAD", "/admin/models/unload").status == 405
    assert server.get("/health").status == 200
