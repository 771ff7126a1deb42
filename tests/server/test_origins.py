"""Which web pages may call, by the headers that browsers send. tests/web uses a real browser."""

import pytest

PATH = "/v1/completions"
BODY = {"prompt": "a", "max_tokens": 1}
CORS = "Access-Control-Allow-Origin"
KEY = {"Authorization": "Bearer key"}


def ask_from(server, origin, **more):
    return server.post(PATH, BODY, {"Origin": origin, "Content-Type": "text/plain"} | more)


@pytest.mark.parametrize(
    "origin",
    [
        "http://localhost:3000",
        "https://127.0.0.1",
        "http://[::1]:8",
        "http://tauri.localhost",
        "chrome-extension://abcdefgh",
        "moz-extension://0b1e7c52-97d3-4c0a-8f65-3d2a1e9b7c44",
        "vscode-webview://abc",
        "app://obsidian.md",
        "tauri://localhost",
        "file://",
    ],
)
def test_pages_on_this_machine_may_call(demo, origin):
    reply = ask_from(demo, origin)
    assert (reply.status, reply.headers[CORS], reply.headers["Vary"]) == (200, origin, "Origin")
    asking = {"Origin": origin, "Access-Control-Request-Headers": "authorization"}
    reply = demo.request("OPTIONS", PATH, None, asking)
    assert (reply.status, reply.headers[CORS]) == (204, origin)
    assert reply.headers["Access-Control-Allow-Headers"] == "authorization"
    assert "POST" in reply.headers["Access-Control-Allow-Methods"]


@pytest.mark.parametrize(
    "origin",
    [
        "https://page.test",
        "HTTP://page.test",
        "http://localhost.page.test",
        "http://127.0.0.1.page.test",
        "http://notlocalhost",
        "http://192.168.0.2",
        "null",
        "",
    ],
)
def test_other_pages_may_not(demo, origin):
    steps = demo.metric("steps_total")
    for reply in (
        ask_from(demo, origin),
        demo.request("OPTIONS", PATH, None, {"Origin": origin}),
        demo.get("/metrics", {"Origin": origin}),
        demo.post("/api/oai/completions", BODY, {"Origin": origin}),
    ):
        assert reply.status == 403 and b"--allow-origin" in reply.body
        assert CORS not in reply.headers
    assert demo.metric("steps_total") == steps


def test_a_link_leads_to_the_page_but_an_image_calls_nothing(demo):
    site = {"Sec-Fetch-Site": "cross-site", "Referer": "https://page.test/a|b"}
    assert demo.get("/", site | {"Sec-Fetch-Mode": "navigate"}).status == 200
    image = site | {"Sec-Fetch-Mode": "no-cors"}
    assert demo.get("/v1/models", image).status == 403
    assert demo.get("/v1/models", image | {"Referer": "http://localhost:1/a|b"}).status == 200


def test_the_own_page_may_call_through_a_proxy_that_rewrites_the_host(demo):
    assert ask_from(demo, "https://llm.test", **{"Sec-Fetch-Site": "same-origin"}).status == 200


def test_on_loopback_a_foreign_host_is_refused(demo, serve_demo):
    for host in "localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:65530", "a.localhost":
        assert demo.get("/health", {"Host": host}).status == 200
    keyed = serve_demo("--api-key", "key")
    for host in "page.test", "localhost.page.test:80", "127.0.0.1.page.test", "localhost@page.test":
        for reply in demo.get("/", {"Host": host}), keyed.post(PATH, BODY, {"Host": host} | KEY):
            assert reply.status == 403 and b"--allow-host" in reply.body
    assert "--allow-host" in keyed.log()


def test_on_every_address_a_page_under_a_public_name_is_not_the_servers_own(serve_demo):
    server = serve_demo("-i", "0.0.0.0", "--allow-host", "listed.test")
    server.host = "127.0.0.1"
    for host in "192.168.0.2:8", "[fd00::2]:8", "gpu-box:8", "nas.local", "listed.test:8":
        assert ask_from(server, f"http://{host}", Host=host).status == 200
    for host in "192.168.0.2.page.test", "local.page.test", "page.test:8":
        reply = ask_from(server, f"http://{host}", Host=host)
        assert reply.status == 403
        assert server.post(PATH, BODY, {"Host": host}).status == 200
    assert b"--allow-host" in reply.body


def test_flags_widen_both_and_replace_the_files_lists(serve_demo, tmp_path):
    (tmp_path / "a.toml").write_text(
        "[listen]\nallow_origins = ['https://file.test']\nallow_hosts = ['file.test']"
    )
    file = serve_demo("-c", "a.toml")
    flags = ["--allow-origin", "https://Flag.test/", "--allow-host", "flag.test"]
    both = serve_demo("-c", "a.toml", *flags)
    for server, allowed, other in (file, "file", "flag"), (both, "flag", "file"):
        assert ask_from(server, f"https://{allowed}.test").status == 200
        assert ask_from(server, f"http://{allowed}.test").status == 403
        assert ask_from(server, f"https://{other}.test").status == 403
        assert server.get("/", {"Host": f"{other}.test"}).status == 403
        own = f"{allowed}.test:8"
        assert ask_from(server, f"http://{own}", Host=own).status == 200
    anyone = serve_demo("--allow-origin", "*", "--allow-host", "*")
    assert ask_from(anyone, "null", Host="page.test").status == 200


def test_with_a_key_any_page_may_try(serve_demo):
    server = serve_demo("--api-key", "key")
    for more, status in ({}, 401), (KEY, 200):
        reply = ask_from(server, "https://page.test", **more)
        assert (reply.status, reply.headers[CORS]) == (status, "https://page.test")


@pytest.mark.parametrize(
    "flag, value", [("--allow-origin", "page.test"), ("--allow-host", "http://page.test")]
)
def test_a_value_that_could_never_match_is_refused(godwit, flag, value):
    assert b"such as" in godwit("serve", "-m", "demo", flag, value, status=2).stderr
