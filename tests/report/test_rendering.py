"""Every text of a page stays text."""

import json

import lxml.html

from assayproc.report.page import (
    HeadlineBlock,
    KeyValueBlock,
    LookupBlock,
    NoticeBlock,
    PageContent,
    PlotBlock,
    ReportSection,
    StyledText,
    TableBlock,
    WorkspaceLinks,
)
from assayproc.report.rendering import render_html, render_page

TEXT = "\"'></script></title><!--<blink>&amp;"


def test_only_templates_are_markup():
    items = ["<i>", t"<b>{'&'}</b>", 3]
    assert render_html(t"<p>{items}</p>") == "<p>&lt;i&gt;<b>&amp;</b>3</p>"


def test_every_field_is_escaped():
    link = StyledText(TEXT, link=TEXT, beside=TEXT, below=TEXT, tags=(TEXT,))
    table = {"title": TEXT, "help": TEXT, "headings": [TEXT] * 3}
    rows = [[TEXT, link, [StyledText(TEXT), StyledText(TEXT, "warn")]]]
    blocks = [
        TableBlock(**table, rows=rows),
        TableBlock(**table, rows=rows, collapsed=True, numeric=[0]),
        KeyValueBlock(title=TEXT, pairs=[(TEXT, TEXT)]),
        NoticeBlock("warn", TEXT, [TEXT], commands=[f"{TEXT}: {TEXT}"]),
        HeadlineBlock("pass", TEXT, TEXT, [(1200, TEXT, "pass")]),
        PlotBlock(title=TEXT, help=TEXT, choices={TEXT: {}, "other": {}}, flag=link),
        LookupBlock(title=TEXT, help=TEXT, data={"genes": [TEXT]}),
    ]
    sections = [ReportSection(TEXT, blocks, TEXT)]
    content = PageContent(
        kind=TEXT, title=TEXT, facts=[(TEXT, TEXT)], files=[TEXT], sections=sections
    )
    links = WorkspaceLinks(index=TEXT, marker=TEXT)
    html = render_page(content, script=TEXT, workspace=links, written=TEXT).decode()
    assert "<blink" not in html
    page = lxml.html.fromstring(html)
    assert page.xpath("//td[1]/text() | //td//a/@href") == [TEXT] * 4
    assert page.xpath("//p[@class='count']/b/text()") == ["1,200"]
    (data,) = page.xpath("//script[@type='application/json']/text()")
    assert json.loads(data) == {"genes": [TEXT]}
