"""The server's page, in Chromium, against real servers of the demo model. Where a test needs the
model to say a certain thing, a grammar makes it."""

import json
import re

import pytest
from ai00_client import CONFIG, DEMO, LOCAL_ADMIN, lay_out, write_safetensors
from driving import (
    ENDLESS,
    GREEDY,
    PHONE,
    answers,
    go,
    press,
    reply_to,
    say,
    saying,
    with_settings,
)
from serving import ask, require


def test_the_page_is_served_under_a_strict_policy(serve):
    server = serve("-m", "demo", "--api-key", "key")
    page = server.get("/")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "Access-Control-Allow-Origin" not in page.headers
    for path in re.findall(r'(?:src|href)="(ui/[^"]+)"', page.body.decode()):
        assert server.get("/" + path).headers["Content-Security-Policy"] == policy
    assert server.get("/ui/page/absent.js").status == 404


def test_a_chat_with_an_edit_a_retry_and_a_reload(demo, visit, expect):
    page = visit(demo.url, with_settings(**GREEDY))
    texts = answers(page).locator(".markdown")
    say(page, "What is a cat?")
    expect(answers(page)).to_contain_text(re.compile(r"[\d,.]+ tokens/s · \d+ tokens · 0 of \d+"))
    history = ask("What is a cat?")
    history.append({"role": "assistant", "content": reply_to(demo, history)})
    expect(texts).to_have_text([history[1]["content"]])

    say(page, "What is a dog?")
    expect(answers(page).nth(1)).to_contain_text(
        re.compile(r"[1-9]\d+ of \d+ prompt tokens cached")
    )
    expect(texts.nth(1)).to_have_text(reply_to(demo, history + ask("What is a dog?")))

    page.get_by_role("article", name="You").last.get_by_role("button", name="Edit").click()
    page.get_by_label("Edited message").fill("What is a river?")
    page.keyboard.press("Enter")
    expected = [history[1]["content"], reply_to(demo, history + ask("What is a river?"))]
    expect(texts).to_have_text(expected)

    with page.expect_request("**/v1/chat/completions") as retried:
        press(page, "Retry")
    assert retried.value.post_data_json["messages"] == history + ask("What is a river?")
    expect(answers(page).nth(1)).to_contain_text(re.compile(r"(\d+) of \1 prompt tokens cached"))

    page.reload()
    expect(texts).to_have_text(expected)
    expect(answers(page).last).to_contain_text("tokens/s")


def test_a_conversation_of_format_version_1_opens_whole(demo, visit, expect, repository):
    stored = (repository / "tests/data/version-1/page-storage.json").read_text()
    page = visit(demo.url, f"if (location.host) Object.assign(localStorage, {stored})")
    go(page, "What is a cat?")
    expect(page.get_by_role("article", name="You")).to_have_text(["What is a cat?", "And a 🦆?"])
    expect(answers(page).first).to_contain_text("awake is a small amount of liquor")
    expect(answers(page).last.locator(".reasoning")).to_contain_text("is a sudden and deliberately")
    expect(answers(page).last).to_contain_text("22 of 131 prompt tokens cached")


def test_conversations_are_listed_deleted_and_shared_between_tabs(demo, visit, expect):
    page = visit(demo.url, with_settings(**GREEDY))
    other = page.context.new_page()
    other.goto(demo.url)
    for question in "First", "Second":
        press(page, "New chat")
        say(page, question)
        expect(answers(page)).to_contain_text("cached")
    listed = other.get_by_role("navigation", name="Conversations").get_by_role("link")
    expect(listed).to_have_text(["Second", "First"])

    go(page, "First")
    go(page, "Status")
    go(page, "Chat")
    expect(page.get_by_role("article", name="You")).to_have_text("First")
    press(page, "Delete “First”")
    expect(listed).to_have_text(["Second"])
    expect(answers(page)).to_have_count(0)
    press(page, "Undo")
    expect(listed).to_have_text(["Second", "First"])
    expect(answers(page)).to_have_count(1)


@pytest.mark.parametrize("way", ["button", "escape", "reload"])
def test_stopping_frees_the_server_and_keeps_the_text(serve, visit, expect, way):
    demo = serve("-m", "demo", "--max-tokens", 10**9)  # However slow the browser, it never ends.
    page = visit(demo.url, with_settings(**ENDLESS))
    say(page, "Go on")
    expect(answers(page).locator(".markdown")).to_contain_text(re.compile(r"\w+ \w+ \w+"))
    start = answers(page).locator(".markdown").inner_text().strip()
    {
        # A click would first wait for the page to stand still.
        "button": lambda: page.get_by_role("button", name="Stop").dispatch_event("click"),
        "escape": lambda: page.keyboard.press("Escape"),
        "reload": page.reload,
    }[way]()
    expect(answers(page).locator("footer")).to_contain_text("Stopped")
    expect(answers(page)).to_contain_text(start)
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    demo.wait_for_metric("hang_ups_total", 1)
    demo.wait_for_metric("running_answers", 0)


def test_errors_from_the_server_are_shown(serve, visit, expect):
    server = serve("-m", "demo", "--request-timeout", 1)
    page = visit(server.url, with_settings(constraint="grammar", grammar="start ::= missing;"))
    say(page, "Hello")
    expect(answers(page).locator(".problem")).to_contain_text("missing")

    go(page, "Settings")
    page.get_by_role("radio", name="Regex").check()
    page.get_by_label("Regular expression").fill("[a-z ]{20}[a-z ]+" + "~" * 9)
    page.get_by_label("Temperature").fill("0")
    go(page, "Chat")
    press(page, "Retry")
    expect(answers(page).locator(".problem")).to_contain_text("--request-timeout")
    expect(answers(page).locator(".markdown")).to_contain_text(re.compile("[a-z]"))

    server.stop()
    press(page, "Retry")
    expect(answers(page).locator(".problem")).to_have_text("The server cannot be reached.")
    expect(page.locator("#trouble")).to_have_text("The server cannot be reached.")


def test_html_stays_text(demo, visit, expect):
    html = [
        "<script>document.title = 'ran'</script>",
        "<img src='/pixel' onerror=\"document.title = 'ran'\"> <b>bold</b>",
        "[run](javascript:document.title='ran')",
    ]
    page = visit(demo.url, saying("\n\n".join([*html, f"![a cat]({demo.url}/pixel)"])))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    say(page, html[1])
    expect(answers(page)).to_contain_text("cached")
    assert not [url for url in requests if "pixel" in url]
    for _ in "fresh", "reloaded":
        expect(page.locator(".bubble")).to_have_text(html[1])
        expect(page.locator(".markdown p")).to_have_text([*html, "Image: a cat"])
        expect(page.locator(":is(#messages, #drawer) :is(script, img, b)")).to_have_count(0)
        expect(page.locator(".markdown a")).to_have_attribute("href", f"{demo.url}/pixel")
        assert page.title() == "Godwit"
        page.reload()


def test_markdown(demo, visit, expect):
    text = (
        "## Title\n\n**Bold** & `a<b &amp;`\n\n3. one\n4. two\n   - inner\n\n> quote\n\n"
        "| a | b |\n|---|--:|\n| 1 | 2 |\n\n```html\n<p>&lt;</p>\n```"
    )
    page = visit(demo.url, saying(text))
    say(page, "Show me")
    expect(answers(page)).to_contain_text("cached")
    shown = {
        "h2": "Title",
        "p:has(strong)": "Bold & a<b &amp;",
        "ol[start='3'] ul li": "inner",
        "blockquote": "quote",
        "td.right": "2",
        "pre": "<p>&lt;</p>",
    }
    for selector, content in shown.items():
        expect(page.locator(".markdown " + selector)).to_have_text(content)


def test_reasoning_is_folded(serve, visit, expect):
    server = serve("-m", "demo", "--template", "g1")
    page = visit(server.url, with_settings(**GREEDY))
    page.get_by_role("combobox", name="Reasoning").select_option("medium")
    say(page, "What is a cat?")
    expect(answers(page)).to_contain_text("cached")
    request = {"messages": ask("What is a cat?"), "temperature": 0, "max_tokens": 60}
    reply = server.call("/v1/chat/completions", reasoning_effort="medium", **request)
    reasoning = page.locator(".reasoning p")
    expect(reasoning).to_have_text(reply["choices"][0]["message"]["reasoning_content"])
    expect(reasoning).to_be_hidden()
    page.locator(".reasoning summary").click()
    expect(reasoning).to_be_visible()


def test_alternatives_fork_from_one_reading(demo, visit, expect):
    page = visit(demo.url + "/#write", with_settings(seed="7", top_p="0.95"))
    prompt, text = "The word for", page.get_by_role("textbox", name="Text")
    page.get_by_label("Tokens", exact=True).fill("30")
    text.fill(prompt)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#write-facts")).to_contain_text("0 of 12 prompt tokens cached")
    assert demo.metric("read_tokens_total") == len(prompt)

    body = demo.call("/v1/completions", prompt=prompt, n=3, seed=7, top_p=0.95, max_tokens=30)
    expected = [prompt + choice["text"] for choice in body["choices"]]
    assert len(set(expected)) > 1
    expect(page.locator(".alternative p")).to_have_text(expected)
    press(page, "Keep alternative 2")
    expect(text).to_have_value(expected[1])
    press(page, "Undo")
    page.reload()
    expect(text).to_have_value(prompt)


def test_settings_reach_the_server(serve, visit, expect, tmp_path):
    lay_out(tmp_path)
    (tmp_path / CONFIG).write_text(DEMO + "[[state]]\npath = 'tuned.state'\nid = 'mine'\n")
    page = visit(serve("--api-key", "sesame").url)
    page.get_by_role("link", name="Enter one in the settings").click()
    page.get_by_label("API key").fill("sesame")
    expect(page.locator("#trouble")).to_be_hidden()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Initial state").select_option("tuned.state")
    page.get_by_role("radio", name="Mirostat").check()
    page.get_by_label("Surprise").fill("2.5")
    page.get_by_role("radio", name="Schema").check()
    page.get_by_label("JSON Schema").fill("{")
    expect(page.locator("#settings-problem")).to_contain_text("not JSON")
    page.get_by_label("JSON Schema").fill('{"const": {"a": "*b*"}}')
    page.reload()

    go(page, "Chat")
    expect(page.locator("#chat-notes a")).to_have_count(3)
    with page.expect_request("**/v1/chat/completions") as sent:
        say(page, "Hello")
    body = sent.value.post_data_json
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert (body["state"], body["mirostat"]) == ("mine", {"tau": 2.5, "rate": 0.1})
    expect(answers(page)).to_contain_text("cached")
    assert json.loads(page.locator(".markdown pre").inner_text()) == {"a": "*b*"}


def test_status_follows_the_server(demo, visit, expect):
    page = visit(demo.url + "/#status")
    expect(page.locator("#summary")).to_contain_text("demo, an RWKV-7")
    expect(page.locator("#devices li:has(.badge)")).to_contain_text("(Cpu)")
    expect(page.get_by_text("This server has no administrator")).to_be_visible()
    figures = page.locator(".plot b")
    expect(figures).to_have_text(["0", "0", "0", "0", "0", "0 B", "0 B"])

    endless = {"prompt": "A", "n": 3, "max_tokens": 32768, "ignore_eos": True}
    connection = demo.send("POST", "/v1/completions", endless)
    expect(figures.nth(3)).to_have_text("3")
    expect(figures.nth(0)).to_have_text(re.compile("^[1-9]"))
    expect(figures.nth(5)).to_have_text(re.compile("^[1-9].* [kM]B"))
    assert page.locator(".plot .line.first").nth(2).bounding_box()["height"] > 50
    connection.close()


@pytest.mark.parametrize("by_token", [False, True], ids=["force_pass", "token"])
def test_an_administrator_reloads_on_a_server_with_a_key(serve, visit, expect, tmp_path, by_token):
    lay_out(tmp_path)
    state = (tmp_path / "assets/models/tuned.state").rename(tmp_path / "outside.state")
    admin = "[listen]\napp_keys = [{app_id = 'me', secret_key = 'sesame'}]"
    (tmp_path / CONFIG).write_text(DEMO + (admin if by_token else LOCAL_ADMIN))
    # A reload must name this file by its whole path, which only an administrator is told.
    server = serve("--api-key", "key", "--state", state)
    page = visit(server.url + "/#status", with_settings(apiKey="key"))
    if by_token:
        page.get_by_label("App id").fill("me")
        page.get_by_label("Secret").fill("sesame")
        press(page, "Sign in")
    expect(page.get_by_label("Model file")).to_have_value("assets/models/demo.pth")
    with page.expect_response("**/admin/models/load") as load:
        press(page, "Load")
    assert load.value.status == 200


def test_an_administrator_changes_the_model(serve, visit, expect, tmp_path):
    numpy = require("numpy")
    lay_out(tmp_path)
    factors = {"A": numpy.zeros((2, 256), "<f4"), "B": numpy.zeros((256, 2), "<f4")}
    write_safetensors(
        tmp_path / "assets/models/style.lora",
        {f"blocks.0.att.key.lora_{name}": values for name, values in factors.items()},
    )
    keys = "[[listen.app_keys]]\napp_id = 'me'\nsecret_key = 'sesame'\n"
    (tmp_path / CONFIG).write_text(DEMO + keys)
    server = serve()
    page = visit(server.url + "/#status")
    problem = page.locator("#admin-problem")
    page.get_by_label("App id").fill("me")
    page.get_by_label("Secret").fill("wrong")
    press(page, "Sign in")
    expect(problem).to_contain_text("no app with that id and secret")
    page.get_by_label("Secret").fill("sesame")
    press(page, "Sign in")

    expect(page.get_by_label("Model file")).to_have_value("assets/models/demo.pth")
    page.get_by_label("Model file").select_option("assets/models/other.pth")
    page.get_by_label("Quantisation").select_option("NF4")
    page.get_by_label("Layers to quantise").fill("2")
    press(page, "Add a LoRA")
    page.get_by_label("LoRA file").select_option("assets/models/style.lora")
    expect(page.get_by_label("Alpha")).to_have_value("")  # Blank is the adapter's own.
    page.get_by_label("Alpha").fill("0.5")
    press(page, "Add a state")
    page.get_by_label("State file").select_option("assets/models/style.lora")
    press(page, "Load")
    expect(problem).to_contain_text("style.lora is not a state")
    page.get_by_label("State file").select_option("assets/models/tuned.state")
    page.get_by_role("checkbox", name="Default").check()
    with page.expect_response("**/admin/models/load"):
        press(page, "Load")
    expect(page.locator("#model")).to_have_text("other on cpu")
    loaded = server.get("/api/models/info").json()["reload"]
    assert (loaded["quant"], loaded["quant_type"]) == (2, "NF4")
    assert loaded["lora"] == [{"path": "assets/models/style.lora", "alpha": 0.5}]
    assert [(each["path"], each["default"]) for each in loaded["state"]] == [
        ("assets/models/tuned.state", True)
    ]

    press(page, "Unload")
    expect(page.locator("#trouble")).to_contain_text("model")
    assert server.get("/health").status == 503
    press(page, "Load")
    expect(page.locator("#trouble")).to_be_hidden()
    assert server.get("/api/models/info").json()["reload"]["lora"] == loaded["lora"]


def test_every_view_fits_a_phone(serve, visit, expect, tmp_path):
    lay_out(tmp_path)
    (tmp_path / CONFIG).write_text(DEMO + LOCAL_ADMIN)
    wide = "x" * 90
    page = visit(serve().url, saying(f"{wide}\n\n```\n{wide}\n```"), color_scheme="dark", **PHONE)
    page.get_by_role("textbox", name="Message").fill(wide)
    press(page, "Send")
    expect(answers(page)).to_contain_text("cached")
    press(page, "Conversations")
    go(page, wide)
    expect(page.locator("#drawer")).to_be_hidden()
    for view, mark in (
        ("Write", "#text"),
        ("Status", "#load"),
        ("Chat", "#ask"),
        ("Settings", "#seed"),
    ):
        go(page, view)
        expect(page.locator(mark)).to_be_visible()
        for part in "html", "main", "#scroller":
            assert page.locator(part).evaluate("e => e.scrollWidth <= e.clientWidth"), view

    expect(page.locator("body")).to_have_css("background-color", "rgb(25, 24, 23)")
    page.get_by_role("radio", name="Light").check()
    expect(page.locator("body")).to_have_css("background-color", "rgb(251, 250, 247)")


def test_the_keyboard_alone_will_do(demo, visit, expect):
    page = visit(demo.url, with_settings(**GREEDY))

    def reach(name):
        named = "e => (e.ariaLabel ?? e.labels?.[0]?.textContent ?? e.textContent).trim()"
        for _ in range(40):
            page.keyboard.press("Shift+Tab")
            if page.evaluate(f"({named})(document.activeElement)").startswith(name):
                return
        pytest.fail(f"Tab does not lead to {name}")

    page.keyboard.type("What is")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("a cat?\n")
    expect(answers(page)).to_contain_text("cached")
    assert page.locator(".bubble").inner_text() == "What is\na cat?"
    reach("Edit")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+A")
    page.keyboard.type("A pet.\n")
    expect(page.locator(".markdown")).to_have_text("A pet.")
    reach("Settings")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Settings")).to_be_visible()
    reach("Seed")
    page.keyboard.type("12")
    expect(page.locator("#chat-notes")).to_have_text("Seed 12")
