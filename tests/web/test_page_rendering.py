"""Mathematics and code in the page's answers."""

import pytest
from driving import answers, having_said, say, saying

# Gives an answer's text with each formula as <its TeX>, or <<its TeX>> if it is displayed.
OUTLINE = """element => {
  const copy = element.cloneNode(true);
  for (const math of copy.querySelectorAll("math")) {
    const tex = math.querySelector("annotation").textContent.trim();
    math.replaceWith(math.getAttribute("display") ? `<<${tex}>>` : `<${tex}>`);
  }
  return copy.textContent;
}"""

FORMULAS = {
    r"\[ \boxed{42} \]": r"<<\boxed{42}>>",
    r"So \(a_1 * b_2\) and $c_1 * d_2$.": "So <a_1 * b_2> and <c_1 * d_2>.",
    "Then:\n$$\na\n=\nb\n- c\n$$\nDone.": "Then:<<a\n=\nb\n- c>>Done.",
    "1. Step:\n   \\[\n   x\n   \\]": "Step:<<x>>",
    "> \\[\n> x\n> \\]": "<<x>>",
    "| a |\n|---|\n| $|x|$ |": "a<|x|>",
    r"\begin{align} a &= b \\[2pt] c &= d \end{align}": (
        r"<<\begin{align} a &= b \\[2pt] c &= d \end{align}>>"
    ),
    "**其中$x$是**未知数，the $n$th, $ y + 1 $": "其中<x>是未知数，the <n>th, <y + 1>",
    r"It costs $5, or $\$6 - x$.": r"It costs $5, or <\$6 - x>.",
    "```math\nx^2\n```": "<<x^2>>",
}

TEXTS = {
    "$5 and $10": None,
    "From $5-$10, or US$5 to US$7, or 5$ to 10$, or 5 $ + 10 $ more.": None,
    "价格是$5，另一个是$10。": None,
    "Set $HOME/$USER and $PATH:$PWD.": None,
    "A \ue0000\ue001 of the private use area": None,
    r"`$x$` and ``\(y\)`` and `$a`, `b$`": r"$x$ and \(y\) and $a, b$",
    r"\$x\$ as in \[1\]": "$x$ as in [1]",
    "```\n$$x$$ \\[ y \\]\n```": r"text$$x$$ \[ y \]",
    "    $x$ indented": "text$x$ indented",
    r"Cut off at \[ \frac{1}{": None,
    r"Faulty: \( \frac{1 \) here": None,
}


def test_a_streamed_formula_is_typeset(demo, visit, expect):
    page = visit(demo.url, saying(r"It is \[ \boxed{42} \in \mathbb{R} \] or $x$"))
    say(page, "Show me")
    expect(answers(page)).to_contain_text("cached")
    expect(page.locator("math")).to_have_count(2)
    expect(page.locator("math[display=block] mi")).to_have_text("ℝ")
    expect(page.locator("math mrow:has(> mstyle mn)").last).to_have_css("border-top-width", "1px")


def test_formulas_are_told_from_prices_and_code(demo, visit):
    cases = FORMULAS | {text: shown or text for text, shown in TEXTS.items()}
    page = visit(demo.url + "/#chat/old", having_said(*cases))
    shown = page.locator(".markdown").evaluate_all(f"all => all.map({OUTLINE})")
    assert dict(zip(cases, shown, strict=True)) == cases


def test_a_growing_text_shows_no_fault_and_takes_back_no_formula(demo, visit):
    texts = [*FORMULAS, *TEXTS]
    texts = [text for text in texts if not text.startswith(("Faulty", "    "))]
    counts = visit(demo.url).evaluate(
        """async (texts) => {
          const {MarkdownView} = await import("./ui/common/markdown.js");
          return texts.map((text) => {
            const view = new MarkdownView();
            return [...text].map((_, i) => {
              view.show(text.slice(0, i + 1), true);
              if (view.element.querySelector(".tex[title]")) return -1;
              return view.element.querySelectorAll("math").length;
            });
          });
        }""",
        texts,
    )
    for text, steps in zip(texts, counts, strict=True):
        assert steps == sorted(steps) and steps[0] == 0, text
        assert (steps[-1] > 0) == (text in FORMULAS), text


def test_hostile_tex_runs_nothing_and_ends(demo, visit, expect):
    refused = [
        r"\def\a{\a\a}\a",
        r"\edef\a{xx}" + r"\edef\a{\a\a}" * 60 + r"\a",
        r"\newcommand{\a}{\a²\a²}\a",
        r"\begin{alignedat}{999999999}a\end{alignedat}",
        r"\begin{\char97lignedat}{999999999}a\end{alignedat}",
        r"\errmessage{ran}",
        r"\sqrt{" * 600 + "x" + "}" * 600,
        "x+" * 50000,
    ]
    disarmed = [
        r"\href{javascript:document.title='ran'}{a} \url{https://example.test}",
        r"\includegraphics{/pixel} \htmlStyle{position:fixed}{a} \htmlId{model}{a}",
        r"\pmb{a} \fcolorbox{red}{blue}{b} \text{<img src=/pixel>}",
        r"\rule{99999em}{99999em} \kern{-99999em} \raisebox{-99999em}{a}",
    ]
    unclosed = [opening * 30000 for opening in (r"\[ ", r"\( ", "$a ", "$ a", r"\begin{a}")]
    texts = [f"\\[ {tex} \\]" for tex in refused + disarmed] + unclosed
    page = visit(demo.url + "/#chat/old", having_said(*texts))
    expect(page.locator(".tex[title]")).to_have_count(len(refused))
    expect(page.locator("math")).to_have_count(len(disarmed))
    expect(page.locator(".markdown :is(a, img, [href], [src], [style], [id])")).to_have_count(0)
    assert page.locator("#scroller").evaluate("e => e.scrollWidth <= e.clientWidth")
    assert page.locator(".math").last.bounding_box()["height"] < 1000


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_code_is_highlighted_and_stays_text(demo, visit, expect, scheme):
    blocks = {
        "Python": 'def f(x):\n    return "$x$ &amp;"  # <b>',
        "c++": "template <class T> int f();",
        "html": "<script>if (1) document.title = 'ran'</script><img src=/pixel>",
        "constructor": "def f(): pass",
        "extend": "def f(): pass",
        "js": "if (a) b;\n" * 3000 + "c;",
    }
    texts = [f"```{language}\n{code}\n```" for language, code in blocks.items()]
    page = visit(demo.url + "/#chat/old", having_said(*texts), color_scheme=scheme)
    shown = page.locator("pre code")
    assert shown.all_text_contents() == list(blocks.values())
    keywords = [each.locator("[data-token~=keyword]").all_text_contents() for each in shown.all()]
    assert keywords == [["def", "return"], ["template", "class", "int"], ["if"], [], [], []]
    colours = shown.first.evaluate(
        "e => [e, ...e.children].map((each) => getComputedStyle(each).color)"
    )
    assert len(set(colours)) == 5
    expect(page.locator(".markdown :is(script, img, b)")).to_have_count(0)


def test_texts_that_would_take_the_libraries_minutes_stay_plain(demo, visit, expect):
    code = ('"`' * 200 + "\n") * 45 + "if (a) b;"
    stars = "*a " * 60000 + "**b**"
    page = visit(demo.url + "/#chat/old", having_said(f"```js\n{code}\n```", stars))
    expect(answers(page)).to_have_count(2)
    assert page.locator("pre code, .plain").all_text_contents() == [code, stars]
    expect(page.locator("[data-token]")).to_have_count(0)
