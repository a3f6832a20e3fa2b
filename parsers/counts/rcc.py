"""nCounter RCC files: one lane per file.

A file has five sections, each between `<Name>` and `</Name>` lines: Header,
Sample_Attributes and Lane_Attributes (`key,value` lines), Code_Summary (a CSV table of
CodeClass, Name, Accession, Count) and Messages. It resembles XML but has no root and
escapes nothing, so the reader adds a root, escapes the free text, and lets lxml check
the structure. lxml's recover mode is never used: it accepts truncated files and drops
text after `&` and `<`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, cast
from unicodedata import normalize

import numpy as np
lazy from lxml import etree

from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.limits import MAX_RCC_BYTES, check_limit
from parsers.core.message_format import prefix_file_name, quote_cell
from parsers.core.model import CountRun, Floats, InputFile, Sample
from parsers.core.source import Source, get_base_name, get_lane_name
from parsers.counts.lanes import attach_lane_attributes, split_plexset_samples
from parsers.counts.probes import CodesetLayout, build_codeset
from parsers.counts.standard_summary import parse_standard_rows
from parsers.counts.validation import make_unique_probe_names, parse_counts
from parsers.tabular.cells import (
    TabularFile,
    check_fully_written,
    clean_text,
    is_blank,
    normalize_header,
    split_into_lines,
    split_line,
)
from parsers.tabular.layout import index_row_labels

SECTIONS = ("Header", "Sample_Attributes", "Lane_Attributes", "Code_Summary", "Messages")
_SECTION_SPELLINGS = {name.casefold(): name for name in SECTIONS}
_TAG_LINE = re.compile(r'[ \t"]*<(/?)([A-Za-z_]{1,40})>[ \t",;\x1a]*')
_ESCAPES = {
    **dict.fromkeys([*range(9), *range(11, 32), 0xFFFE, 0xFFFF], "\ufffd"),  # XML forbids these
    **str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"}),
}
_COLUMNS = ["codeclass", "name", "accession", "count"]
_STANDARD_HEADER = re.compile(rb"\nCodeClass,Name,Accession,Count\r?\n")
_STANDARD_SECTIONS = re.compile(
    "".join(
        rf'<{name}>\r?\n[^<&"]*(?<=\n)</{name}>(?![^\r\n])[\r\n]*' for name in SECTIONS
    ).encode()
)
_KEY_SPELLINGS = {
    key.casefold(): key
    for key in (
        *("ID", "SystemType", "Date", "GeneRLF", "FovCount", "FovCounted"),
        *("ScannerID", "BindingDensity", "CartridgeID"),
    )
}
_COPY_AGAIN_FIX = "Copy the file from the instrument again"


@lru_cache(maxsize=1)
def _get_xml_parser() -> etree.XMLParser:
    """No DOCTYPE can reach it, as everything stands inside our root. The options are safeguards."""
    return etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, recover=False)


class _Section(NamedTuple):
    text: str  # starts with the rest of the opening tag's line
    line: int  # of the opening tag


class _RccDialect(NamedTuple):
    """How lines split into cells, which changes when a spreadsheet saves an RCC file."""

    separator: str = ","
    wrapped: bool = False  # each whole line is one quoted cell

    def split_cells(self, line: str) -> list[str]:
        # Line by line, so that a stray quote in a comment cannot consume later lines.
        if self.wrapped and line.startswith('"'):
            line = split_line(line, "\t")[0]
        return split_line(line, self.separator)


type _ProbeCounts = tuple[CodesetLayout, Floats]
type _ParsedLane = tuple[dict[str, _Section], _RccDialect, _ProbeCounts]


def read_rcc(source: Source) -> CountRun:
    """Read an RCC file's sample, or up to eight for PlexSet. Errors may not name the file."""
    return _read_lane(source, source)


def read_rcc_sheet(book: TabularFile, sheet: str) -> CountRun | None:
    """Read an RCC file that was saved as a workbook; return None if `sheet` is not one.

    It would otherwise be read as a table of one sample.
    """
    rows = book.get_rows(sheet)
    row_index, label_column = index_row_labels(rows).get("header", (0, -1))
    if label_column < 0 or rows[row_index][label_column].strip() != "<Header>":
        return None
    text = "\n".join(",".join(row[label_column:]) for row in rows[row_index:])
    return _read_lane(book.source, Source(book.source.name, text.encode()))


def _read_lane(source: Source, content: Source) -> CountRun:
    check_limit(len(content.data), MAX_RCC_BYTES, "bytes in an RCC file", _COPY_AGAIN_FIX)
    parsed_lane = _parse_standard_lane(content.data) or _parse_general_lane(content)
    sections, dialect, (codeset_layout, counts) = parsed_lane
    header, sample_attributes, lane_attributes = (
        _parse_attributes(sections[name].text, dialect) for name in SECTIONS[:3]
    )
    attributes = header | sample_attributes | lane_attributes
    attributes.update(
        SampleID=sample_attributes.get("ID", ""), LaneID=lane_attributes.get("ID", "")
    )
    lines = sections["Messages"].text.split("\n") if "Messages" in sections else []
    messages = tuple(filter(None, (line.strip('",; \t') for line in lines)))
    file = InputFile(source.name, source.sha256)
    named_sample = Sample(
        name=normalize("NFC", get_lane_name(get_base_name(source.name)).strip()), file=file
    )
    sample, warnings = attach_lane_attributes(named_sample, attributes, messages)
    if "Messages" not in sections:
        warnings.append("The counts are whole, but the Messages section after them is missing.")
    return CountRun(
        platform="ncounter",
        panel=sample_attributes.get("GeneRLF", ""),
        samples=tuple(split_plexset_samples(sample, codeset_layout)),
        probes=codeset_layout.probes,
        counts=np.array([counts[rows] for rows in codeset_layout.rows.values()]),
        files=(file,),
        warnings=prefix_file_name(source.name, [*warnings, *codeset_layout.warnings]),
    )


def _parse_xml_sections(body: bytes) -> list[tuple[str, _Section]]:
    root = etree.fromstring(b"<RCC>" + body + b"</RCC>", _get_xml_parser())
    return [
        (str(element.tag), _Section(element.text or "", cast(int, element.sourceline)))
        for element in root
    ]


def _parse_general_lane(source: Source) -> _ParsedLane:
    sections = _split_sections(source)
    summary = sections["Code_Summary"]
    dialect = _detect_dialect(summary.text)
    probe_counts = _parse_standard_counts(summary.text.encode()) or _parse_general_counts(
        summary, dialect
    )
    return sections, dialect, probe_counts


def _parse_standard_lane(data: bytes) -> _ParsedLane | None:
    """Parse an unmodified instrument file without decoding or escaping; else return None."""
    header_match, end = _STANDARD_HEADER.search(data), data.rfind(b"</Code_Summary>")
    if not header_match or header_match.end() > end or not data.isascii():
        return None
    other_sections = data[: header_match.start() + 1] + data[end:]
    if not _STANDARD_SECTIONS.fullmatch(other_sections):
        return None
    try:
        sections = dict(_parse_xml_sections(other_sections))
    except etree.XMLSyntaxError:
        return None
    if sections["Code_Summary"].text.strip():
        return None
    probe_counts = _parse_standard_counts(data[header_match.start() : end])
    return probe_counts and (sections, _RccDialect(), probe_counts)


def _split_sections(source: Source) -> dict[str, _Section]:
    check_fully_written(source)
    lines = [] if source.is_binary else split_into_lines(source.text)
    tags = {}
    for line_index, line in enumerate(lines):
        tag = _TAG_LINE.fullmatch(line)
        if tag and (name := _SECTION_SPELLINGS.get(tag[2].casefold())):
            lines[line_index] = f"<{tag[1]}{name}>"
            if lines[line_index] in tags:
                raise InputError(
                    f"has a second {lines[line_index]}, as when two files are joined",
                    "Use one file a lane, as the instrument wrote them",
                    location=f"line {line_index + 1}",
                )
            tags[lines[line_index]] = line_index
        else:
            lines[line_index] = line.translate(_ESCAPES)
    _check_ending(lines, tags, len(source.data))
    try:
        sections = dict(_parse_xml_sections("\n".join(lines).encode(errors="replace")))
    except etree.XMLSyntaxError as error:
        raise InputError(
            "its sections do not open and close in order",
            _COPY_AGAIN_FIX,
            location=f"line {error.lineno}",
        ) from error
    for name in SECTIONS:
        if name not in sections and (name != "Messages" or "<Messages>" in tags):
            raise InputError(f"has no <{name}> section of its own", _COPY_AGAIN_FIX)
    return sections


def _check_ending(lines: list[str], tags: dict[str, int], size: int) -> None:
    if not tags:
        start = "".join(lines[:2]).strip('" ').replace("&lt;", "<")
        if size < 30 and "<Header>".startswith(start):
            raise IncompleteFileError("ends before its first section", _COPY_AGAIN_FIX)
        raise InputError("is not an RCC file: it has no <Header> section", _COPY_AGAIN_FIX)
    last_tag, line_index = list(tags.items())[-1]
    has_trailing_text = bool("".join(lines[line_index + 1 :]).strip(' \t",;\ufffd'))
    if last_tag == "</Messages>":
        if has_trailing_text and "".join(lines[line_index + 1 :]).lstrip().startswith("&lt;"):
            raise InputError(
                "goes on after </Messages>, as when two files are joined",
                "Use one file a lane, as the instrument wrote them",
                location=f"line {line_index + 2}",
            )
    elif last_tag != "</Code_Summary>" or has_trailing_text:
        raise IncompleteFileError(
            f"ends early, after {last_tag}: it was cut short or is still being written",
            _COPY_AGAIN_FIX,
            location=f"line {len(lines)}",
        )


def _detect_dialect(summary: str) -> _RccDialect:
    match = re.search(r'("?)Code.?Class *("?) *([,;\t])', summary[:400], re.IGNORECASE)
    return _RccDialect(match[3], bool(match[1] and not match[2])) if match else _RccDialect()


def _parse_attributes(text: str, dialect: _RccDialect) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for line in text.split("\n"):
        key, value = _parse_attribute_line(line, dialect)
        # A comment can span lines that look like keys. ID precedes it; other keys follow.
        if key and not (key == "ID" and key in attributes):
            attributes[key] = value
    return attributes


@lru_cache(maxsize=256)  # lanes have most of these lines in common
def _parse_attribute_line(line: str, dialect: _RccDialect) -> tuple[str | None, str]:
    label, *cells = dialect.split_cells(line) or [""]
    value = dialect.separator.join(cells).rstrip(dialect.separator + " ").strip()
    return _KEY_SPELLINGS.get(label.strip().casefold()), value


def _parse_standard_counts(summary: bytes) -> _ProbeCounts | None:
    """Parse a Code_Summary table in the instrument's exact format; else return None."""
    header_match = _STANDARD_HEADER.match(summary)
    return parse_standard_rows(summary[header_match.end() :]) if header_match else None


def _parse_general_counts(summary: _Section, dialect: _RccDialect) -> _ProbeCounts:
    rows = list(_iter_probe_rows(summary, dialect))
    if not rows:
        raise InputError("has no probes in <Code_Summary>", _COPY_AGAIN_FIX)
    lines, classes, names, accessions, cells = zip(*rows, strict=True)
    counts = parse_counts(
        len(cells),
        lambda row: [cells[row]],
        lambda row, _: f"line {lines[row]} (probe {names[row]})",
    )
    unique = make_unique_probe_names(
        classes, names, accessions.__getitem__, lambda row: f"line {lines[row]}"
    )
    return build_codeset(classes, unique, accessions), counts[:, 0]


def _iter_probe_rows(
    summary: _Section, dialect: _RccDialect
) -> Iterator[tuple[int, str, str, str, str]]:
    """Yield each probe's line number, class, name, accession and count."""
    lines = enumerate(summary.text.split("\n"), summary.line)
    rows = (
        (line_number, row)
        for line_number, line in lines
        if not is_blank(row := dialect.split_cells(line))
    )
    line_number, header = next(rows, (summary.line, []))
    labels = [label for label in map(normalize_header, header) if label]
    if sorted(labels) != sorted(_COLUMNS):
        raise InputError(
            "the probes do not stand under the heading CodeClass,Name,Accession,Count",
            _COPY_AGAIN_FIX,
            location=f"line {line_number}",
        )
    for line_number, row in rows:
        cells = dict(zip(labels, map(clean_text, row), strict=False))
        if len(row) < 4 or not is_blank(row[4:]) or not (cells["codeclass"] and cells["name"]):
            raise InputError(
                f"{quote_cell(dialect.separator.join(row))} is not a class, name, accession and "
                f"count",
                _COPY_AGAIN_FIX,
                location=f"line {line_number}",
            )
        yield line_number, cells["codeclass"], cells["name"], cells["accession"], cells["count"]
