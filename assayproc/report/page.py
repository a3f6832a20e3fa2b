"""The building blocks of all pages, and the formatting of their text."""

import math
import re
from collections.abc import Iterable, Sequence
from copy import replace
from typing import Any, Literal

import msgspec

from parsers.core.message_format import format_truncated_list

type Json = dict[str, Any]
type Tone = Literal["", "pass", "warn", "fail", "muted"]

RESEARCH_USE = "Research use only. Not for diagnosis or for decisions about treatment."


class StyledText(msgspec.Struct, frozen=True):
    """Table cell text with styling. A `tone` adds a symbol as well as a colour."""

    text: str
    tone: Tone = ""
    link: str = ""
    beside: str = ""  # in small type, as is `below`
    below: str = ""
    tags: tuple[str, ...] = ()  # such as "borderline"
    sort_value: float | None = None  # sorts the column instead of the text


type ReportCell = str | StyledText | list[StyledText]


class TableBlock(msgspec.Struct, frozen=True, kw_only=True):
    """A sortable table. One without rows is false, and is omitted from the page."""

    title: str = ""
    help: str = ""
    headings: Sequence[str]
    rows: Sequence[Sequence[ReportCell]]
    numeric: Sequence[int] = ()  # indices of the right-aligned columns
    row_tones: Sequence[Tone] = ()
    collapsed: bool = False  # closed until clicked, and not printed while closed
    wide: bool = True
    # At most this many rows are shown at once. Searching and sorting cover all of them.
    row_limit: int = 1500

    def __bool__(self) -> bool:
        return bool(self.rows)


class KeyValueBlock(msgspec.Struct, frozen=True, kw_only=True):
    """A list of labelled values."""

    title: str = ""
    pairs: Sequence[tuple[str, str]]  # those without a value are left out
    wide: bool = True


class NoticeBlock(msgspec.Struct, frozen=True):
    """A highlighted message."""

    tone: Tone
    title: str
    lines: Sequence[str] = ()
    wide: bool = True
    commands: Sequence[str] = ()  # each as "its effect: the command"


class HeadlineBlock(msgspec.Struct, frozen=True):
    """A headline beside a few large counts."""

    tone: Tone
    headline: str
    below: str = ""
    counts: Sequence[tuple[int, str, Tone]] = ()
    wide: bool = True


class PlotBlock(msgspec.Struct, frozen=True, kw_only=True):
    """A figure with its title and help text."""

    title: str
    help: str
    # Either one figure, or several by name that the reader selects from a menu.
    figure: Json | None = None
    choices: dict[str, Json] = {}
    flag: StyledText | None = None
    height: int = 250
    wide: bool = False


class LookupBlock(msgspec.Struct, frozen=True, kw_only=True):
    """A search box for genes, from which page.js builds a table of their values."""

    title: str
    help: str
    data: Json
    wide: bool = True


type ReportBlock = (
    TableBlock | KeyValueBlock | NoticeBlock | HeadlineBlock | PlotBlock | LookupBlock
)


class ReportSection(msgspec.Struct, frozen=True):
    """A titled group of blocks. A section without blocks is omitted."""

    title: str
    blocks: Sequence[ReportBlock | None]  # None: nothing to show for this run
    note: str = ""  # beside the heading
    titled: bool = True  # whether the title is a heading, as well as a link in the menu


class PageContent(msgspec.Struct, frozen=True, kw_only=True):
    """The heading and sections of a page, or of one sample's subpage."""

    kind: str
    title: str
    facts: Sequence[tuple[str, str]] = ()
    files: Sequence[str] = ()  # beside the page; the header links to them
    sections: Sequence[ReportSection]


class WorkspaceLinks(msgspec.Struct, frozen=True, kw_only=True):
    """The relative URLs that a report in a workspace needs."""

    index: str
    marker: str  # a script that exists once the report is superseded


def build_notice(tone: Tone, title: str, lines: Sequence[str]) -> NoticeBlock | None:
    """Return a notice with each of `lines` capitalized, or None if there are none."""
    return NoticeBlock(tone, title, list(map(capitalize_sentence, lines))) if lines else None


def split_plot_choices(plot: PlotBlock, max_plots: int = 4) -> list[PlotBlock]:
    """Give each choice its own plot so that all print. Above `max_plots`, keep the menu."""
    if len(plot.choices) > max_plots:
        return [replace(plot, wide=True)]
    return [
        replace(plot, title=f"{plot.title}: {name}", figure=figure, choices={})
        for name, figure in plot.choices.items()
    ]


def format_number(value: float | None, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, without an exponent unless it is tiny.

    None and NaN become a dash.
    """
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if abs(value) >= 10**digits - 0.5:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def format_log2(value: float | None) -> str:
    """Format a log2 value or a number of cycles to two decimals. None and NaN become a dash."""
    return "–" if value is None or math.isnan(value) else f"{value:.2f}"


def format_interval(low: float | None, high: float | None, default: str = "–") -> str:
    """Format `low to high`, or return `default` if both limits are missing."""
    if all(limit is None or math.isnan(limit) for limit in (low, high)):
        return default
    return f"{format_number(low)} to {format_number(high)}"


def format_distinct(names: Iterable[str], max_count: int = 5) -> str:
    """Join the distinct non-empty `names`, truncated to `max_count`."""
    return format_truncated_list(list(dict.fromkeys(filter(None, names))), max_count)


def capitalize_sentence(text: str) -> str:
    """Capitalize the first letter, unless the first word may be a name (miRNA, run.csv)."""
    return text[0].upper() + text[1:] if re.match(r"[a-z-]+( |$)", text) else text
