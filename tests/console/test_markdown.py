from html.parser import HTMLParser

import pytest

from app.console.markdown import MOST_CHARACTERS
from app.console.rendering import LANGUAGES, blocks_of
from tests.support import hostile

TAGS = "p a br hr h1 h2 em s strong code pre span cite blockquote ul ol li table thead tbody tr th td"
ATTRIBUTES = {"href", "title", "target", "rel", "class", "data-language", "start"}


def html_of(text):
    return "".join(html for _, html in blocks_of(text))


@pytest.mark.parametrize("text", hostile.MARKDOWN)
def test_nothing_in_a_text_can_run_or_load(text):
    class Checker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert (tag in TAGS.split(), dict(attributes).keys() <= ATTRIBUTES) == (True, True)
            assert dict(attributes).get("href", "http").startswith("http")

    Checker().feed(html := html_of(text))
    assert html


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Due [lease.pdf, page 2; a.md].", "Due <cite>lease.pdf, page 2</cite> <cite>a.md</cite>."),
        ("rows[self.name], [1.25] and `[a.md]`", "rows[self.name], [1.25] and <code>[a.md]</code>"),
        ("See https://example.com/a?b=1&c.", ">https://example.com/a?b=1&amp;c</a>."),
        ("[https://example.com/a](https://example.com/b)", 'noreferrer">https://example.com/a</a></p>'),
        ("![A chart](https://example.com/a.png)", ">Image: A chart</a>"),
        ("| n |\n|--:|\n| 1 |", '<td class="right">1</td>'),
        ("```Python title\ndef f(): ...", '<pre data-language="python"><code><span class="k">def</span>'),
        ("```unheard-of\n<b>", "<code>&lt;b&gt;</code>"),
    ],
)
def test_what_is_marked_up(text, expected):
    assert expected in html_of(text)


def test_each_listed_language_has_a_lexer():
    for name in LANGUAGES.split():
        assert f'data-language="{name}"' in html_of(f"```{name}\nx = 1\n```")


def test_the_route_gives_blocks_within_a_limit(gateway):
    def post(*texts, **headers):
        return gateway.http.post("/api/markdown", json={"texts": texts}, headers=headers)

    first, second = post("# A\r\n\r\n- b\n- c\n\n---", "").json()["items"]
    assert ([block["line"] for block in first["blocks"]], second) == ([0, 2, 5], {"blocks": []})
    assert (post("a" * MOST_CHARACTERS, "a").status_code, post("a", authorization="").status_code) == (413, 401)
