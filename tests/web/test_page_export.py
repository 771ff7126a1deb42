"""Conversations as files."""

import json

from driving import GREEDY, answers, go, press, reply_to, say, with_settings
from serving import ask


def exported(page, label):
    with page.expect_download() as download:
        press(page, label)
    return download.value.suggested_filename, download.value.path().read_text()


def test_an_exported_chat_can_be_sent_again(demo, visit, expect):
    page = visit(demo.url, with_settings(system="Be brief.", **GREEDY))
    question = r"What is a/b: \(河\)?"
    say(page, question)
    expect(answers(page)).to_contain_text("cached")
    history = [{"role": "system", "content": "Be brief."}, *ask(question)]
    reply = reply_to(demo, history)
    page.get_by_text("Export").click()

    name, text = exported(page, "This chat as JSON")
    assert name == "What is a b (河 ).json"
    assert json.loads(text)["messages"] == [*history, {"role": "assistant", "content": reply}]
    turns = f"## System prompt\n\nBe brief.\n\n## You\n\n{question}\n\n## Assistant\n\n{reply}\n"
    assert exported(page, "This chat as Markdown")[1] == f"# {question}\n\n{turns}"


def test_a_conversation_of_format_version_1_is_exported_whole(demo, visit, repository):
    stored = (repository / "tests/data/version-1/page-storage.json").read_text()
    page = visit(demo.url, f"if (location.host) Object.assign(localStorage, {stored})")
    [messages] = [json.loads(value)["messages"] for value in json.loads(stored).values()]
    page.get_by_text("Export").click()
    [record] = json.loads(exported(page, "All chats as JSON")[1])
    assert [each["content"] for each in record["messages"]] == [m["content"] for m in messages]
    assert record["messages"][-1]["reasoning_content"] == messages[-1]["reasoning"]
    go(page, "What is a cat?")
    assert f"> {messages[-1]['reasoning']}\n" in exported(page, "This chat as Markdown")[1]
