"""Rendering of a page's blocks to one offline HTML file.

The markup is in template strings, because importing jinja2 and compiling its templates would take
a fifth of a small job. `render_html` escapes each interpolated value that is not a template, and
applies no format specification. `Template(text)` marks `text` as markup.
"""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from pathlib import Path
from string.templatelib import Template
from typing import assert_never

import msgspec

from assayproc.report.page import (
    HeadlineBlock,
    Json,
    KeyValueBlock,
    LookupBlock,
    NoticeBlock,
    PageContent,
    PlotBlock,
    ReportBlock,
    ReportCell,
    ReportSection,
    StyledText,
    TableBlock,
    WorkspaceLinks,
)
from assayproc.report.plotly_script import pack_bytes, pack_plotly_script
from assayproc.version import VERSION

_ASSET_DIRECTORY = Path(__file__).parent / "templates"
_MAX_UNSCROLLED_ROWS = 24
_STALE_NOTICE = (
    t'<p id="stale" class="notice is-fail" role="alert" hidden><b class="fail">This page is out of '
    t"date.</b> The watcher may have stopped, and new files may be waiting. Run "
    t"<code>assayproc status</code>.</p>\n"
)
_NO_SCRIPT_NOTICE = (
    t'<noscript><p class="notice is-warn">Without JavaScript, this page cannot tell whether it is '
    t"superseded. The workspace's page links to the latest revision.</p></noscript>\n"
)


def render_html(value: object) -> str:
    """Return a template's markup, a list's items in sequence, and any other `value` as text."""
    if isinstance(value, Template):
        parts = [part if isinstance(part, str) else render_html(part.value) for part in value]
        return "".join(parts)
    return "".join(map(render_html, value)) if isinstance(value, list) else escape(str(value))


def render_page(
    page_content: PageContent,
    *,
    script: str | None = None,
    subpages: Iterable[PageContent] = (),
    workspace: WorkspaceLinks | None = None,
    written: str = "",
    stale_after: float | None = None,
) -> bytes:
    """Render a complete HTML page.

    `subpages` replace the page at the links `#sample-0`, `#sample-1` and so on, or at
    `#sample=TITLE`. `script` is the relative URL of a shared plotly.js; without it the library is
    embedded. The page warns when it is `stale_after` seconds older than the time `written`.
    """
    body, figures = _render_content(page_content)
    rendered = [(*_render_content(subpage), subpage.title) for subpage in subpages]
    has_figures = bool(figures) or any(figures for _, figures, _ in rendered)
    script = script if has_figures else None
    # Base64 cannot contain text that ends a script element.
    library = Template(pack_plotly_script() if has_figures and script is None else "")
    code = _read_asset("tables.js") + _read_asset("curves.js") + _read_asset("page.js")
    code_hash = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    local_scripts = t" 'self' file:" if script or workspace else ""
    policy = (
        t"default-src 'none'; script-src 'sha256-{code_hash}' blob:{local_scripts}; "
        t"style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
    notices = [_STALE_NOTICE if stale_after else "", _NO_SCRIPT_NOTICE if workspace else ""]
    page = t"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{page_content.title} · {page_content.kind}</title>
<link rel="icon" href="data:,">
<style>{Template(_read_asset("page.css"))}</style>
</head>
<body{t' data-marker="{workspace.marker}"' if workspace else ""}>
{_build_navigation(page_content, workspace, written, stale_after)}
{notices}<main id="page">
{Template(body)}
</main>
<main id="subpage"></main>
<script type="text/plain" id="figures">{_pack_json(figures)}</script>
<script type="text/plain" id="subpages">{_pack_json(rendered)}</script>
<script type="text/plain" id="library" data-src="{script or ""}">{library}</script>
<script>{Template(code)}</script>
</body>
</html>"""
    return render_html(page).encode(errors="replace")


def _build_navigation(
    content: PageContent, workspace: WorkspaceLinks | None, written: str, stale_after: float | None
) -> Template:
    menu = [
        t'<a href="#section-{number}">{section.title}</a>'
        for number, section in enumerate(_list_visible_sections(content), 1)
    ]
    age = t'<span id="age" data-written="{written}" data-stale="{stale_after or ""}"></span>'
    return t"""<nav>
<b>assayproc</b>
{t'<a id="workspace" href="{workspace.index}">← Workspace</a>' if workspace else ""}
<span id="menu">{menu}</span>
<a id="back" href="#">← Back to the run</a>
{age if written else ""}
<button id="print" type="button" hidden>Print</button>
</nav>"""


def _list_visible_sections(content: PageContent) -> list[ReportSection]:
    return [section for section in content.sections if any(section.blocks)]


def _render_content(content: PageContent) -> tuple[str, list[list[Json]]]:
    """Return the HTML, and the figures of each plot in page order."""
    sections = _list_visible_sections(content)
    figures = [
        [block.figure] if block.figure else list(block.choices.values())
        for section in sections
        for block in section.blocks
        if isinstance(block, PlotBlock)
    ]
    links = [t' <a href="{name}">{name}</a>' for name in content.files]
    files = t'<div class="files"><span class="muted">Files</span>{links}</div>' if links else ""
    body = t"""<header>
<p>{content.kind}</p>
<h1>{content.title}</h1>
{_build_facts(content.facts)}
{files}</header>
{[_build_section(section, number) for number, section in enumerate(sections, 1)]}
<footer>assayproc {VERSION}</footer>"""
    return render_html(body), figures


def _build_section(section: ReportSection, number: int) -> Template:
    heading = t"<h2>{section.title} <small>{section.note}</small></h2>" if section.titled else ""
    blocks = [t"{_build_block(block)}\n" for block in section.blocks if block]
    return (
        t'<section id="section-{number}">\n{heading}<div class="blocks">\n{blocks}</div>\n'
        t"</section>\n"
    )


def _build_block(block: ReportBlock) -> Template:
    width = "wide" if block.wide else "half"
    match block:
        case PlotBlock():
            return _build_plot(block, width)
        case TableBlock():
            return _build_table(block, width)
        case LookupBlock():
            return _build_lookup(block, width)
        case KeyValueBlock():
            title = t"<h3>{block.title}</h3>" if block.title else ""
            return t'<div class="card facts {width}">{title}{_build_facts(block.pairs)}</div>'
        case NoticeBlock():
            return _build_notice(block)
        case HeadlineBlock():
            return _build_headline(block)
        case _:
            assert_never(block)


def _build_plot(plot: PlotBlock, width: str) -> Template:
    options = [t"<option>{name}</option>" for name in plot.choices]
    menu = t'<select aria-label="Choose what to show">{options}</select>' if options[1:] else ""
    flag = _build_styled_text(plot.flag) if plot.flag else ""
    return t"""<figure class="card {width}">
<figcaption><div class="title"><h3>{plot.title}</h3>{flag}
{menu}</div><p class="help">{plot.help}</p></figcaption>
<div class="plot" role="img" aria-label="{plot.title}" style="flex-basis:{plot.height}px">\
<noscript>Plots need JavaScript.</noscript></div>
</figure>"""


def _build_table(table: TableBlock, width: str) -> Template:
    is_numeric = [column in table.numeric for column in range(len(table.headings))]
    headings = [
        t'<th class="n">{heading}</th>' if is_number else t"<th>{heading}</th>"
        for heading, is_number in zip(table.headings, is_numeric, strict=True)
    ]
    cell_tags = ['<td class="n">' if is_number else "<td>" for is_number in is_numeric]
    shown_rows, hidden_rows = table.rows[: table.row_limit], table.rows[table.row_limit :]
    rows = [
        t"{t'<tr class="is-{tone}">' if tone else t'<tr>'}{_build_cells(row, cell_tags)}</tr>\n"
        for row, tone in zip(shown_rows, table.row_tones or [""] * len(shown_rows), strict=False)
    ]
    classes = "rows long" if len(table.rows) > _MAX_UNSCROLLED_ROWS else "rows"
    # page.js renders the hidden rows on demand.
    hidden_data = t' data-more="{_pack_json(hidden_rows)}"' if hidden_rows else ""
    body = t"""{t'<p class="help">{table.help}</p>' if table.help else ""}\
<div class="{classes}"{hidden_data}><table>
<thead><tr>{headings}</tr></thead>
<tbody>
{rows}</tbody></table></div>
"""
    if hidden_rows:
        limit = f"At most {table.row_limit:,} of the {len(table.rows):,} rows are shown at once."
        body += t'<p class="help">{limit} Searching and sorting cover all of them.</p>'
    if table.collapsed:
        return t'<details class="card {width}"><summary>{table.title}</summary>\n{body}</details>'
    title = t"<h3>{table.title}</h3>" if table.title else ""
    return t'<div class="card {width}">{title}{body}</div>'


def _build_cells(row: Sequence[ReportCell], opening_tags: Sequence[str]) -> Template:
    """Join the cells directly, since a template for each would double a large table's time."""
    cells = [
        f"{tag}{escape(cell) if isinstance(cell, str) else _render_styled_cell(cell)}</td>"
        for tag, cell in zip(opening_tags, row, strict=False)
    ]
    return Template(*cells)


def _render_styled_cell(cell: StyledText | list[StyledText]) -> str:
    return render_html(list(map(_build_styled_text, cell if isinstance(cell, list) else [cell])))


def _build_styled_text(styled: StyledText) -> Template:
    parts: list[Template | str] = [styled.text]
    if styled.link:
        parts = [t'<a href="{styled.link}">{styled.text}</a>']
    elif styled.tone:
        parts = [t'<span class="{styled.tone}">{styled.text}</span>']
    if styled.beside:
        parts.append(t"&nbsp;<small>{styled.beside}</small>")
    parts += [t" <mark>{tag}</mark>" for tag in styled.tags]
    if styled.below:
        parts.append(t'<small class="below">{styled.below}</small>')
    if styled.sort_value is None:
        return t"<div>{parts}</div>"
    return t'<div data-value="{styled.sort_value}">{parts}</div>'


def _build_facts(pairs: Sequence[tuple[str, str]]) -> Template:
    facts = [t"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in pairs if value]
    return t"<dl>{facts}</dl>\n"


def _build_lookup(lookup: LookupBlock, width: str) -> Template:
    # Without `<`, no name can end the script element or open a comment in it.
    data = Template(msgspec.json.encode(lookup.data).decode().replace("<", "\\u003c"))
    return t"""<div class="card lookup {width}"><h3>{lookup.title}</h3>\
<p class="help">{lookup.help}</p>
<div class="find"><input type="search" placeholder="Gene names" aria-label="Gene names">\
<span role="status"></span></div>
<div class="rows"></div><script type="application/json">{data}</script></div>"""


def _build_notice(notice: NoticeBlock) -> Template:
    lines = [t"<p>{line}</p>" for line in notice.lines]
    commands = [
        t'<p class="command">{effect}: <code>{command}</code></p>'
        for effect, _, command in (line.partition(": ") for line in notice.commands)
    ]
    title = t'<b class="{notice.tone}">{notice.title}</b>'
    return t'<div class="notice wide is-{notice.tone}">{title}{lines}{commands}</div>'


def _build_headline(block: HeadlineBlock) -> Template:
    counts = [
        t'<p class="count"><b>{format(count, ",")}</b>'
        t'<span class="{tone if count else "muted"}">{name}</span></p>'
        for count, name, tone in block.counts
    ]
    headline = t'<div><b class="{block.tone}">{block.headline}</b><p>{block.below}</p></div>'
    return t'<div class="tally wide is-{block.tone}">{headline}\n{counts}</div>'


def _pack_json(value: object) -> Template:
    return Template(pack_bytes(msgspec.json.encode(value)))


@cache
def _read_asset(name: str) -> str:
    return (_ASSET_DIRECTORY / name).read_text(encoding="utf-8")
