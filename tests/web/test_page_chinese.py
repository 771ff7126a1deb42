"""The page in Chinese."""

import html
import re

from driving import GREEDY, go, press, with_settings

# What is the same in both languages.
NAMES = re.compile(
    r"Godwit|English|中文|Ctrl\+Enter|Fp\d+|Int\d|[NS]F4|Mirostat|JSON|(JSON )?Schema|KBNF|rwkv7-.*"
    r"|.*listen\..*|start ::=.*|[{[].*|This page needs JavaScript\."
)


def test_every_text_has_a_translation_and_none_is_left_over(demo, visit, repository):
    web = repository / "web"
    scripts = "".join(file.read_text() for file in [*web.glob("common/*"), *web.glob("page/*.js")])
    texts = set(re.findall(r'\bt\(\s*"([^"]+)"', scripts))
    for noun in re.findall(r'counted\([^,]+, "([^"]+)"', scripts):
        texts |= {f"{{0}} {noun}", f"{{0}} {noun}s"}
    markup = (web / "page/index.html").read_text()
    written = re.findall(r">([^<]+)<", markup)
    written += re.findall(r'(?:aria-label|placeholder|title)="([^"]+)"', markup)
    written = {" ".join(html.unescape(text).split()) for text in written}
    texts |= {text for text in written if text and not NAMES.fullmatch(text)}

    table = dict(
        visit(demo.url).evaluate("import('./ui/page/chinese.js').then(m => [...m.CHINESE])")
    )
    assert set(table) == texts
    for english, chinese in table.items():
        assert set(re.findall(r"{\d}", english)) == set(re.findall(r"{\d}", chinese)), english


def test_the_language_follows_the_browser_until_one_is_chosen(demo, visit, expect):
    page = visit(demo.url, with_settings(**GREEDY), locale="zh-CN")
    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
    expect(page.get_by_role("heading", name="开始对话")).to_be_visible()
    page.get_by_placeholder("输入消息").fill("Settings")
    press(page, "发送")
    expect(page.get_by_role("article", name="助手")).to_contain_text("0 个命中缓存")
    page.reload()
    expect(page.locator(".bubble")).to_have_text("Settings")

    go(page, "设置")
    expect(page.get_by_label("温度")).to_have_value("0")
    page.get_by_role("radio", name="English").click()
    expect(page.get_by_role("heading", name="Settings")).to_be_visible()
    page.get_by_role("radio", name="中文").click()
    expect(page.get_by_role("heading", name="设置")).to_be_visible()
