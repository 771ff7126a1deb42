"""Choosing among models and states, making a state of a file, and downloading a model."""

import json
import re
import runpy
import shutil

import pytest
from ai00_client import CONFIG, DEMO, LOCAL_ADMIN, ROOT, lay_out
from driving import GREEDY, PHONE, answers, go, press, reply_to, say, with_settings
from serving import ask
from tensors import write_random_model
from text_files import SAVED_FORMS, TEXT, UNREADABLE

LONG = b"A river is a stream of water. " * 30000


def drop(page, *files):
    """Each file is (name, content)."""
    transfer = page.evaluate_handle(
        """(files) => {
          const transfer = new DataTransfer();
          for (const [name, hex] of files)
            transfer.items.add(new File([Uint8Array.fromHex(hex)], name));
          return transfer;
        }""",
        [[name, content.hex()] for name, content in files],
    )
    page.dispatch_event("main", "dragover", {"dataTransfer": transfer})
    assert page.get_by_text("Drop a text file to ask").is_visible()
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})


def kept(server):
    return sorted(state["id"] for state in server.get("/v1/states").json()["data"])


def offers(page):
    return page.locator("#offers .offer .grow")


def pick(page, offer):
    page.locator("#model").click()
    page.get_by_role("dialog").get_by_title(offer, exact=True).click()


def loaded(server):
    return [model["id"] for model in server.get("/v1/models").json()["data"] if model.get("loaded")]


@pytest.fixture
def two(serve, tmp_path):
    """The demo model and one with the World vocabulary, of which only one is loaded at a time."""
    write_random_model(tmp_path / "world.st")
    return serve("-m", "demo", "-m", "world.st", "--max-loaded", 1)


@pytest.mark.parametrize("model", ["demo", "world"])
def test_a_dropped_file_is_read_once_and_asked_about(two, visit, expect, model):
    page = visit(two.url + "/#status", with_settings(**GREEDY))
    pick(page, model)
    text = "A river is a stream of water. 河流。\n" * 40
    drop(page, ("notes.txt", text.encode()))
    expect(page.get_by_role("heading", name="Ask about notes.txt")).to_be_visible()
    with page.expect_request("**/v1/chat/completions") as sent:
        say(page, "What is a river?")
    body = sent.value.post_data_json
    assert (body["model"], body["messages"]) == (f"{model}@notes.txt", ask("What is a river?"))
    expect(answers(page)).to_contain_text("cached")

    whole = [{"role": "system", "content": f"notes.txt:\n{text}"}, *ask("What is a river?")]
    penalties = {name: value for name, value in body.items() if "penalty" in name}
    stored = page.evaluate("Object.entries(localStorage).find(([key]) => key.includes('chat.'))[1]")
    answer = json.loads(stored)["messages"][1]
    assert answer["content"] == reply_to(two, whole, model=model, **penalties)
    assert answer["tally"]["promptTokens"] - answer["tally"]["cachedTokens"] < 40


def test_a_file_is_the_same_however_it_was_saved(demo, visit, expect):
    page = visit(demo.url)
    for number, content in enumerate(SAVED_FORMS):
        name = f"{number}.txt"
        with page.expect_request("**/v1/states") as sent:
            page.locator("#document-file").set_input_files(
                {"name": name, "mimeType": "text/plain", "buffer": content}
            )
        assert sent.value.post_data_json["messages"][0]["content"] == f"{name}:\n{TEXT}"
        expect(page.get_by_role("heading", name=name)).to_be_visible()


def test_a_file_that_cannot_be_read_is_explained(serve, visit, expect):
    server = serve("-m", "demo", "--max-prompt-tokens", 100)
    page = visit(server.url)
    problem = page.locator("#chat-problem")
    for content, cause in [*UNREADABLE.values(), (b"word " * 100, "--max-prompt-tokens")]:
        drop(page, ("a.txt", content))
        expect(problem).to_have_text(re.compile(cause))
    drop(page, ("a.txt", b"a"), ("b.txt", b"b"))
    expect(problem).to_have_text("Give one file at a time.")
    assert kept(server) == []


def test_a_taken_name_is_replaced_only_on_request(demo, visit, expect):
    page = visit(demo.url)
    name = "a@b %2F?#<b>" + "河" * 60 + ".txt"
    first, second = "a_b %2F?#<b>" + "河" * 38, "a_b %2F?#<b>" + "河" * 37 + " (2)"
    title = page.locator("#welcome-title")

    def tokens():
        return {state["id"]: state["tokens"] for state in demo.get("/v1/states").json()["data"]}

    drop(page, (name, b"One"))
    expect(title).to_have_text(f"Ask about {first}")
    count = tokens()[first]
    drop(page, (name, b"One, two"))
    press(page, "Keep both")
    expect(title).to_have_text(f"Ask about {second}")
    assert tokens() == {first: count, second: count + 5}
    drop(page, (name, b"One, two, three"))
    press(page, "Replace")
    expect(title).to_have_text(f"Ask about {first}")
    assert tokens() == {first: count + 12, second: count + 5}

    page.locator("#model").click()
    press(page, f"Delete “{first}”")
    assert len(kept(demo)) == 2
    press(page, "Delete")
    expect(offers(page)).to_have_text(["demo", second])
    assert kept(demo) == [second]
    expect(title).to_have_text("Start a conversation")


def test_reading_shows_its_progress_and_can_be_cancelled(demo, visit, expect):
    page = visit(demo.url)
    drop(page, ("long.txt", LONG))
    expect(page.locator("#reading")).to_contain_text(re.compile(r": [1-9][\d,]* of 900,\d+ tokens"))
    assert 0 < page.locator("#reading-progress").evaluate("bar => bar.value") < 1
    say(page, "Too early")
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    press(page, "Cancel")
    demo.wait_for_metric("running_answers", 0)
    assert kept(demo) == []
    expect(page.locator("#chat-problem")).to_be_hidden()
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    expect(page.locator("#question")).to_have_value("Too early")


def test_a_conversation_returns_to_its_model_with_that_models_sampling(two, visit, expect):
    page = visit(two.url, with_settings(max_tokens="5"))

    def request_for(question):
        with page.expect_request("**/v1/chat/completions") as sent:
            say(page, question)
        expect(answers(page).last).to_contain_text("cached")
        body = sent.value.post_data_json
        return body.get("model"), round(body["presence_penalty"], 2)

    advised = round(two.get("/default_sampling?model=world").json()["chat"]["presence_penalty"], 2)
    assert advised > 0
    assert request_for("First") == (None, 0)
    press(page, "New chat")
    pick(page, "world")
    expect(page.locator("#model")).to_have_text("world on cpu")
    assert request_for("Second") == ("world", advised)

    go(page, "First")
    page.reload()
    for _ in range(2):
        page.wait_for_event("response", lambda response: "server_info" in response.url)
    assert loaded(two) == ["world"]
    expect(page.locator("#trouble")).to_be_hidden()
    assert request_for("Third") == (None, 0)
    go(page, "Second")
    assert request_for("Fourth") == ("world", advised)

    go(page, "Write")
    page.get_by_role("textbox", name="Text").fill("Once")
    with page.expect_request("**/v1/completions") as sent:
        press(page, "Continue")
    assert sent.value.post_data_json["model"] == "world"


def test_a_model_that_fails_to_load_says_why(serve, visit, expect, tmp_path):
    shutil.copy(ROOT / "assets/demo.pth", tmp_path / "cut.pth")
    page = visit(serve("-m", "demo", "-m", "cut.pth").url)
    (tmp_path / "cut.pth").write_bytes(b"PK")
    pick(page, "cut")
    expect(page.locator("#picker-problem")).to_contain_text("cut")
    page.keyboard.press("Escape")
    expect(page.locator("#model")).to_have_text("demo on cpu")


def test_the_search_finds_one_of_10000_states_on_a_phone(demo, visit, expect):
    demo.call("/v1/states", id="Notes " + "x" * 100, prompt="A river")
    listing = demo.get("/v1/models").json()
    model, state = listing["data"]
    listing["data"] = [model, *(state | {"id": f"demo@state {n}"} for n in range(9999)), state]
    page = visit(demo.url, **PHONE)
    page.route("**/v1/models", lambda route: route.fulfill(json=listing))
    page.locator("#model").click()
    expect(offers(page)).to_have_count(101)
    expect(page.locator("#picker-news")).to_have_text(
        "Not shown: 9,900 states. Search to find one."
    )
    page.get_by_label("Search models and states").fill("xx notes")
    expect(offers(page)).to_have_count(2)
    assert page.locator("#picker").evaluate("e => e.scrollWidth <= e.clientWidth")
    page.keyboard.press("Enter")
    expect(page.locator("#model")).to_have_text(f"{state['id']} on cpu")
    assert page.locator("html").evaluate("e => e.scrollWidth <= e.clientWidth")


def test_only_an_administrator_is_offered_a_download(demo, visit, expect):
    page = visit(demo.url + "/#status")
    expect(page.get_by_text("This server has no administrator")).to_be_visible()
    expect(page.locator("#download")).to_be_hidden()


@pytest.mark.parametrize("by_token", [False, True], ids=["force_pass", "token"])
def test_an_administrator_downloads_a_model(serve, visit, expect, tmp_path, by_token):
    lay_out(tmp_path)
    admin = "[listen]\napp_keys = [{app_id = 'me', secret_key = 'sesame'}]"
    (tmp_path / CONFIG).write_text(DEMO + (admin if by_token else LOCAL_ADMIN))
    (tmp_path / "hub/owner/repo").mkdir(parents=True)
    shutil.copy(ROOT / "assets/demo.pth", tmp_path / "hub/owner/repo/fresh.pth")
    mock_hub = runpy.run_path(ROOT / "tools/mock_hub.py")["mock_hub"]
    with mock_hub(tmp_path / "hub") as endpoint:
        server = serve(HF_ENDPOINT=endpoint, HF_HUB_OFFLINE="0")
        page = visit(server.url + "/#status", with_settings(**GREEDY))
        if by_token:
            page.get_by_label("App id").fill("me")
            page.get_by_label("Secret").fill("sesame")
            press(page, "Sign in")
        page.locator("#download-news").evaluate(
            """news => new MutationObserver((changes) => {
              window.told = [...(window.told ?? []), ...changes.flatMap((c) => [...c.addedNodes])];
            }).observe(news, {childList: true})"""
        )
        page.get_by_label("A short name").fill("hf:owner/repo/absent.pth")
        press(page, "Download")
        expect(page.locator("#download-problem")).to_contain_text("absent.pth")
        page.get_by_label("A short name").fill("hf:owner/repo/fresh.pth")
        page.keyboard.press("Enter")
        go(page, "Chat with it")
    told = page.evaluate("told.map((node) => node.textContent)")
    assert any(re.fullmatch(r"[\d.]+ \w?B of [\d.]+ MB", text) for text in told), told
    expect(page.locator("#model")).to_have_text(re.compile("fresh.* on cpu"))
    say(page, "What is a river?")
    expect(answers(page)).to_contain_text("stream of water")
