"""Generated markdown passes through every renderer and its platform's simulator."""

import io
from html.parser import HTMLParser
from typing import override

from hypothesis import given, seed, settings
from rich.console import Console

from tests.simulators.slack import rules
from tests.simulators.slack.rendering import RenderedContent
from tests.simulators.teams import cards
from tests.support.markdown_strategy import generate_documents
from threadcite.protocols.chat import Style
from threadcite.report.layout import build_report_blocks
from threadcite.report.model import Prose, Report, Source
from threadcite.report.text import render_plain_text
from threadcite.ui.pagination import split_into_views
from threadcite_adapters.chats.slack import render as slack
from threadcite_adapters.chats.teams import render as teams
from threadcite_adapters.renderers.html import render_page
from threadcite_adapters.renderers.terminal import build_renderable

SOURCES = [Source(1, "Sales", url="https://e.com/1")]
SCHEMES = ("http://", "https://", "mailto:")


def render_in_slack(blocks, style):
    for view in split_into_views(blocks, slack.MESSAGE_LIMITS, style):
        body = slack.render_payload(view)
        assert "blocks" not in body or rules.find_message_error(body["blocks"]) is None
        assert not rules.find_mentions(body)
        screen = RenderedContent.from_payload(body)
        assert not screen.images
        assert all(url.startswith(SCHEMES) for url in screen.links.values())
        yield screen.text


def render_in_teams(blocks, style):
    for view in split_into_views(blocks, teams.MESSAGE_LIMITS, style):
        activity = teams.render_payload(view)
        assert cards.measure_size(activity) <= 80_000
        rendered = cards.render_activity(activity)
        assert not rendered.images
        yield rendered.text


class PageParser(HTMLParser):
    def __init__(self, blocks):
        super().__init__()
        self.text, self.open_tags = "", []
        self.feed(render_page("Report", blocks))
        assert self.open_tags == []

    @override
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "img")
        assert tag != "a" or dict(attributes)["href"].startswith((*SCHEMES, "#"))
        if tag not in ("meta", "link", "br", "hr", "wbr"):
            self.open_tags.append(tag)

    @override
    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag

    @override
    def handle_data(self, data):
        self.text += data


def render_in_terminal(blocks):
    console = Console(file=io.StringIO(), width=2000)  # So that no word is folded.
    console.print(build_renderable(blocks))
    return console.file.getvalue()


@seed(1)
@settings(max_examples=80)
@given(generate_documents())
def test_every_renderer_is_valid_and_loses_no_word(document):
    blocks = build_report_blocks(Report([Prose(document.markdown)], SOURCES))
    outputs = {
        "html": PageParser(blocks).text,
        "terminal": render_in_terminal(blocks),
        "text": render_plain_text(blocks),
    }
    for style in (Style.NATIVE, Style.BASIC, Style.PLAIN):
        outputs[f"slack {style}"] = "\n".join(render_in_slack(blocks, style))
        outputs[f"teams {style}"] = "\n".join(render_in_teams(blocks, style))
    for renderer, text in outputs.items():
        assert [word for word in document.words if word not in text] == [], renderer


def test_a_list_number_keeps_its_parenthesis():
    blocks = build_report_blocks(Report([Prose("3) Acme\n4) Bolt")]))
    outputs = [render_in_terminal(blocks), render_plain_text(blocks)]
    for style in (Style.NATIVE, Style.BASIC, Style.PLAIN):
        outputs += (*render_in_slack(blocks, style), *render_in_teams(blocks, style))
    assert [text for text in outputs if "3) Acme 4) Bolt" not in " ".join(text.split())] == []
    assert '<li value="4" class="paren">Bolt' in render_page("Report", blocks)
