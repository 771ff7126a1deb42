"""Pages of other origins, in a real browser. It maps the foreign names to loopback."""

import http.server
import threading

import pytest

CALL = """async ([url, mode, type]) => {
  const body = JSON.stringify({prompt: "A computer is", max_tokens: 2, temperature: 0});
  try {
    const reply = await fetch(url, {method: "POST", mode, body, headers: {"Content-Type": type}});
    return mode === "no-cors" ? "sent" : [reply.status, await reply.text()];
  } catch {
    return "blocked";
  }
}"""
IMAGE = """(src) => new Promise((done) => Object.assign(new Image(), {onerror: done, src}))"""
SANDBOXED = """([call, args]) => new Promise((done) => {
  const frame = document.createElement("iframe");
  frame.sandbox = "allow-scripts";
  frame.srcdoc = `<script>(${call})(${JSON.stringify(args)})
    .then((result) => parent.postMessage(result, "*"))</script>`;
  onmessage = (event) => done(event.data);
  document.body.append(frame);
})"""


class BlankPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><title>A page</title><body>")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def port():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as site:
        threading.Thread(target=site.serve_forever).start()
        yield site.server_port
        site.shutdown()


@pytest.fixture
def page(browser):
    context = browser.new_context()
    yield context.new_page()
    context.close()


def call(page, url, mode="cors", kind="text/plain"):
    return page.evaluate(CALL, [url + "/v1/completions", mode, kind])


def was_answered(result):
    return result[0] == 200 and '"text":" a"' in result[1]


def test_a_foreign_page_gets_nothing_done(demo, page, port):
    page.goto(f"http://foreign.test:{port}/")
    assert call(page, demo.url) == "blocked"
    assert call(page, demo.url, kind="application/json") == "blocked"
    assert call(page, demo.url, "no-cors") == "sent"
    args = [demo.url + "/v1/completions", "cors", "text/plain"]
    assert page.evaluate(SANDBOXED, [CALL, args]) == "blocked"
    page.evaluate(IMAGE, demo.url + "/v1/models")
    # It was the server that refused each, and not the browser.
    assert demo.metric('http_responses_total{route="/v1/completions",status="403"}') == 3
    assert demo.metric('http_responses_total{route="other",status="403"}') == 1
    assert demo.metric('http_responses_total{route="/v1/models",status="403"}') == 1
    assert demo.metric("steps_total") == 0
    assert "--allow-origin" in demo.log()


def test_a_foreign_name_for_the_server_is_refused(demo, page):
    """As after DNS rebinding, the page and the server have one origin."""
    url = f"http://foreign.test:{demo.port}"
    assert page.goto(url).status == 403
    status, text = call(page, url)
    assert status == 403 and "--allow-host" in text
    assert demo.metric("steps_total") == 0


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_page_on_loopback_may_call(demo, page, port, host):
    page.goto(f"http://{host}:{port}/")
    for kind in "text/plain", "application/json":
        assert was_answered(call(page, demo.url, kind=kind))


def test_a_link_on_a_foreign_page_opens_the_servers_own(demo, page, port):
    page.goto(f"http://foreign.test:{port}/")
    page.set_content(f'<a href="{demo.url}">Chat</a>')
    page.click("a")
    page.wait_for_url(demo.url + "/**")
    assert was_answered(call(page, demo.url))


def test_flags_let_in_one_origin_and_one_name(serve, page, port):
    origin = f"http://foreign.test:{port}"
    server = serve("-m", "demo", "--allow-origin", origin, "--allow-host", "named.test")
    page.goto(origin)
    assert was_answered(call(page, server.url, kind="application/json"))
    page.goto(f"http://other.test:{port}/")
    assert call(page, server.url) == "blocked"
    url = f"http://named.test:{server.port}"
    assert page.goto(url).status == 200
    assert was_answered(call(page, url))


def test_an_extension_may_call(browser, chromium, demo, tmp_path):
    folder = tmp_path / "extension"
    folder.mkdir()
    (folder / "worker.js").write_text("")
    (folder / "manifest.json").write_text(
        '{"manifest_version": 3, "name": "a", "version": "1",'
        ' "background": {"service_worker": "worker.js"}}'
    )
    context = browser.browser_type.launch_persistent_context(
        tmp_path / "profile",
        executable_path=chromium,
        args=[f"--load-extension={folder}"],
        ignore_default_args=["--disable-extensions"],
    )
    try:
        worker = next(iter(context.service_workers), None) or context.wait_for_event(
            "serviceworker"
        )
        assert worker.url.startswith("chrome-extension://")
        assert was_answered(call(worker, demo.url, kind="application/json"))
    finally:
        context.close()
