"""Nothing crosses from one API key to another."""

import shutil

import pytest
from ai00_client import DEMO, GREEDY, LOCAL_ADMIN, ROOT, TUNED, TUNED_ID
from serving import ON_DEVICE, ask, wait_until

A, B = ({"Authorization": f"Bearer {key}"} for key in ("key-a", "key-b"))
KEYS = ("--api-key", "key-a", "--api-key", "key-b")
SECRET = "The code of the safe in the harbour's café is 4711, and the 鷸 knows. " * 3
PATH = "/v1/completions"


def cached(server, key, prompt=SECRET, **fields):
    reply = server.post(PATH, {"prompt": prompt, "max_tokens": 1} | fields, key)
    assert reply.status == 200, reply.body
    return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_a_stored_response_is_its_keys_alone(serve_demo):
    server = serve_demo(*KEYS)
    first = server.post("/v1/responses", {"input": "Hi", "max_output_tokens": 4}, A).json()
    path = "/v1/responses/" + first["id"]
    more = {"input": "And?", "max_output_tokens": 1, "previous_response_id": first["id"]}
    assert server.get(path, B).status == 404
    assert server.request("DELETE", path, None, B).status == 404
    refusal = server.post("/v1/responses", more, B).json()["error"]
    assert refusal["code"] == "previous_response_not_found"
    assert server.get(path, A).json() == first
    assert server.post("/v1/responses", more, A).status == 200
    assert server.request("DELETE", path, None, A).status == 200


def test_a_key_that_fills_the_store_evicts_its_own_responses(serve_demo):
    server = serve_demo(*KEYS, "--response-store-bytes", 20_000)

    def store(key):
        reply = server.post("/v1/responses", {"input": "Hi", "max_output_tokens": 1}, key)
        return "/v1/responses/" + reply.json()["id"]

    kept, first, *_ = store(A), *(store(B) for _ in range(20))
    assert (server.get(kept, A).status, server.get(first, B).status) == (200, 404)


def test_a_registered_state_is_its_keys_alone_and_a_configured_one_is_shared(ai00):
    client = ai00(DEMO + TUNED + "[limits]\nstates = 1\n", *KEYS)

    def state_after(key, text, **fields):
        item = client.call("/api/oai/states", {"input": text} | fields, key).ok()["data"][0]
        return {"data": item["data"], "shape": item["shape"]}

    mine = state_after(A, "a", state=state_after(A, "A river") | {"id": "s"})
    client.call("/api/oai/completions", {"state": "s"} | GREEDY, B).refusal(400)
    for path, body in (PATH, {"prompt": "a"}), ("/v1/embeddings", {"input": "a"}):
        assert client.call(path, body | {"state": "s"}, B).status == 404
        for key, state in (A, "s"), (A, TUNED_ID), (B, TUNED_ID):
            client.call(path, body | {"state": state}, key).ok()
    for name in "s", "t", "u":
        assert state_after(B, "a", state=state_after(B, "A piano") | {"id": name}) != mine
    assert state_after(A, "a", state="s") == mine


@pytest.mark.parametrize("model", [("-m", "demo"), ("--shape", "0.1b")], ids=["bytes", "world"])
def test_cached_tokens_confirm_no_guess(serve, model):
    server = serve(*model, *ON_DEVICE, *KEYS)
    assert cached(server, A) == 0
    assert cached(server, B) == 0
    assert cached(server, A) > 16
    for salt in "one", "two":
        assert cached(server, A, cache_salt=salt) == 0
        assert cached(server, A, cache_salt=salt) > 16
    assert cached(server, B, cache_salt="one") == 0


def test_every_route_that_fills_the_cache_takes_a_salt(serve_demo):
    server = serve_demo()
    for path, body in [
        ("/v1/chat/completions", {"messages": ask(SECRET), "max_tokens": 1}),
        ("/v1/responses", {"input": SECRET, "max_output_tokens": 1, "chat_template": "g1"}),
        ("/api/oai/completions", {"prompt": SECRET, "max_tokens": 1}),
        ("/api/oai/chooses", {"input": SECRET, "choices": ["a"]}),
    ]:
        for salt in path, path + "2", None:
            before = server.metric("read_tokens_total")
            server.call(path, **body, cache_salt=salt)
            assert server.metric("read_tokens_total") - before >= len(SECRET), (path, salt)
        for bad in 1, "a" * 1025:
            assert server.post(path, body | {"cache_salt": bad}).status == 400
        server = serve_demo()


def test_the_shared_cache_is_parted_by_key_and_salt_on_every_replica(serve_demo):
    sharing = ("--shared-cache", "states", "--shared-cache-timeout", 60)
    first = serve_demo(*KEYS, *sharing)
    assert cached(first, A) == 0
    wait_until(lambda: first.metric("shared_cache_writes_total") > 0)
    second = serve_demo("--api-key", "key-b", "--api-key", "key-a", *sharing)
    longer = SECRET + "More."
    assert cached(second, B, longer) == 0
    assert cached(second, A, longer, cache_salt="one") == 0
    assert cached(serve_demo(*sharing), {}, longer) == 0
    assert cached(second, A, longer) == len(SECRET.encode())


def test_force_pass_waives_the_token_and_never_the_key(ai00):
    """These are the headers of nginx's default proxying, which look like a local caller's."""
    client = ai00(DEMO + LOCAL_ADMIN, *KEYS)
    proxied = {"Host": f"127.0.0.1:{client.server.port}", "Connection": "close"}
    for path in client.call("/api-docs/openapi.json").ok()["paths"]:
        if path.startswith("/admin"):
            assert "API key" in client.call(path, {}, proxied).refusal(401)
            client.call(path, {}, proxied | {"Authorization": "Bearer wrong"}).refusal(403)
    client.call("/admin/models/unload", headers=proxied).refusal(401)
    client.call("/api/models/info", headers=proxied).refusal(401)
    assert client.call("/health").status == 200
    client.call("/admin/models/unload", {}, proxied | A).ok()


def test_only_an_administrator_sees_where_files_are(ai00, site):
    models = site / "assets/models"
    shutil.copy(models / "tuned.state", site / "outside.state")
    config = f"{DEMO}path = '{models}'\n{TUNED}{LOCAL_ADMIN}"
    client = ai00(config, "--state", site / "outside.state")

    def answers(headers):
        connection = client.send("/api/models/state", headers=headers)
        event = connection.getresponse().readline().decode()
        connection.close()
        return [
            event,
            *(client.call(f"/api/models/{name}", None, headers).text for name in ("info", "list")),
            client.call("/api/oai/completions", {"max_tokens": 1}, headers).text,
        ]

    remote = {"Via": "1.1 proxy"}
    assert all(str(models / "demo.pth") in text for text in answers({}))
    assert all("demo.pth" in text and site.name not in text for text in answers(remote))
    reload = client.call("/api/models/info", None, remote).ok()["reload"]
    assert (reload["state"][0]["path"], reload["initial_state"]) == ("tuned.state", "outside.state")
    shutil.move(models, site / "moved")
    assert site.name not in client.call("/api/models/list", None, remote).refusal(404)


def test_a_model_named_by_a_flag_keeps_its_folder_to_itself(serve):
    server = serve("-m", ROOT / "assets/demo.pth", *ON_DEVICE)
    assert server.get("/api/models/info").json()["reload"]["model_path"] == "demo.pth"


@pytest.mark.parametrize("key", ["", " "])
def test_an_empty_key_stops_the_start(godwit, key):
    start = ("serve", "-m", "demo", "-p", 0)
    log = godwit(*start, env={"GODWIT_API_KEY": key}, status=2).stderr
    assert b"GODWIT_API_KEY is set, but empty" in log
    assert b"--api-key" in godwit(*start, "--api-key", key, status=2).stderr


def test_a_misspelt_key_stops_the_start(godwit, tmp_path):
    (tmp_path / "a.toml").write_text("[listen]\napi_key = 'own-secret'")
    log = godwit("serve", "-m", "demo", "-p", 0, "-c", "a.toml", status=1).stderr
    assert b"Did you mean listen.api_keys?" in log
    assert b"own-secret" not in log and b"Listening" not in log
