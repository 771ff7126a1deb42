"""What the tests of the server's page share."""

import json

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
GREEDY = {"temperature": "0", "max_tokens": "60"}
ENDLESS = {"constraint": "regex", "regex": "([a-z]{1,9} )+~~~", "temperature": "0"}


def with_settings(**settings):
    """A script that stands for an earlier visit to the settings."""
    value = json.dumps(json.dumps(settings))
    return f"if (location.host) localStorage['godwit.settings'] ??= {value}"


def saying(text):
    spelling = "".join(c if c.isalnum() else f"\\x{ord(c):02x}" for c in text)
    return with_settings(constraint="regex", regex=spelling)


def having_said(*texts):
    """A script that stands for an earlier conversation with these answers, at #chat/old."""
    messages = [{"role": "user", "content": "Show me"}]
    messages += [{"role": "assistant", "content": text} for text in texts]
    value = json.dumps(json.dumps({"id": "old", "updated": 0, "messages": messages}))
    return f"if (location.host) localStorage['godwit.chat.old'] ??= {value}"


def say(page, text):
    page.get_by_role("textbox", name="Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def answers(page):
    return page.get_by_role("article", name="Assistant")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def go(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def reply_to(server, messages, **fields):
    fields |= {"messages": messages, "temperature": 0, "max_tokens": 60}
    body = server.call("/v1/chat/completions", **fields)
    return body["choices"][0]["message"]["content"]
