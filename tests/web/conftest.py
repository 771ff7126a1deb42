import os
import shutil

import pytest
from serving import EXACT, PATIENCE, Server, require

# WebGPU then runs on the processor, the same on every machine.
SWIFTSHADER = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
FOREIGN_NAMES = "--host-resolver-rules=MAP *.test 127.0.0.1"


@pytest.fixture(scope="session")
def chromium():
    """The system's. Playwright's own browsers are not needed."""
    program = os.environ.get("GODWIT_CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium")
    return program


@pytest.fixture(scope="session")
def browser(chromium):
    playwright = require("playwright.sync_api")
    playwright.expect.set_options(timeout=PATIENCE * 1000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[*SWIFTSHADER, FOREIGN_NAMES])


@pytest.fixture(scope="session")
def expect(browser):
    return require("playwright.sync_api").expect


@pytest.fixture
def visit(browser):
    """Opens a page in a new profile. The test fails if the page throws, breaks its security policy,
    or asks anything of another origin."""
    contexts, faults = [], []

    def open_page(url, script=None, **options):
        origin = "/".join(url.split("/")[:3]) + "/"

        def check_request(request):
            if not request.url.removeprefix("blob:").startswith(origin):
                faults.append(request.url)

        def check_message(message):
            # A refusal by the server is logged as an error too.
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                faults.append(message.text)

        context = browser.new_context(**options)
        context.set_default_timeout(PATIENCE * 1000)
        contexts.append(context)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", check_message)
        context.on("request", check_request)
        if script:
            context.add_init_script(script)
        page = context.new_page()
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def serve(binary, offline, tmp_path):
    servers = []

    def start(*flags, **variables):
        command = [binary, "serve", "--port", 0, *EXACT, *flags]
        variables |= {"CUDA_VISIBLE_DEVICES": ""}
        servers.append(Server(command, tmp_path, offline(tmp_path) | variables))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def demo(serve):
    return serve("-m", "demo")
