"""Reading the catalog's pages back."""

import dataclasses
import html.parser

from markdown_it import MarkdownIt

_VOID = ("br", "img", "input", "link", "meta", "wbr")


@dataclasses.dataclass
class Element:
    tag: str
    attributes: dict
    text: str = ""


class Page(html.parser.HTMLParser):
    """Every element of a page, with its text. Markdown is rendered with raw HTML allowed."""

    def __init__(self, text, markdown=False):
        super().__init__()
        self.elements, self._open = [], [Element("", {})]
        self.feed(MarkdownIt("commonmark").enable("table").render(text) if markdown else text)

    @classmethod
    def of(cls, path):
        return cls(path.read_text(encoding="utf-8"), path.suffix == ".md")

    def handle_starttag(self, tag, attrs):
        self.elements.append(Element(tag, dict(attrs)))
        if tag not in _VOID:
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        if tag not in _VOID:
            assert self._open.pop().tag == tag

    def handle_data(self, data):
        for element in self._open[-1:] if self._open[-1].tag in ("script", "style") else self._open:
            element.text += data

    @property
    def text(self):
        return self._open[0].text

    def all(self, tag):
        return [element for element in self.elements if element.tag == tag]

    def texts(self, tag):
        return [element.text.strip() for element in self.all(tag)]

    def snippets(self):
        """The language and text of each block of code."""
        blocks = [e for e in self.all("code") if "class" in e.attributes]
        return [(e.attributes["class"].removeprefix("language-"), e.text) for e in blocks]
