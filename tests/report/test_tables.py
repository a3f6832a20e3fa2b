"""Sorting, searching and the gene lookup in Chromium, on one page that needs no plotly.js."""

import copy

import numpy as np
import pytest
from msgspec.structs import replace

from assayproc.report.page import PageContent, ReportSection, StyledText, TableBlock
from assayproc.report.rendering import render_page
from assayproc.report.sample_layout import build_sample_layout
from assayproc.report.sections.gene_lookup import build_gene_lookup
from assayproc.report.sections.scores import build_call_cell
from tests.report.browser import MARKUP_NAMES
from tests.report.builders import process_faulty_cartridge

SCORES = [-0.2, 1.5, -10.0, 0.03, -1.25]


def build_status_table():
    rows = [
        ["passage 3", StyledText("Fail", "fail"), "did not pass imaging"],
        ["tumor left", StyledText("Warn", "warn"), "may fail later"],
        ["tumor right", StyledText("Pass", "pass"), ""],
        *([f"S{n}", StyledText("Fail", "fail"), "low input"] for n in range(25)),
    ]
    return TableBlock(headings=["Sample", "QC", "Why"], rows=rows)


def build_call_table():
    template = process_faulty_cartridge().score_rows[0]
    scores = [replace(template, score=n, call="LUAD" if n > 0 else "LUSC") for n in SCORES]
    rows = [["failed", "–"], *([str(s.score), build_call_cell(s, "")] for s in scores)]
    return TableBlock(headings=["Sample", "Call"], rows=rows)


def build_cut_table():
    rows = [[f"row{n}", f"{-n:,}"] for n in range(1600)]
    rows.append([StyledText(MARKUP_NAMES[2], "warn", tags=("late",)), "> 5"])
    return TableBlock(headings=["Name", "Value"], rows=rows, numeric=[1], row_limit=30)


def build_lookup(repeat_count=1):
    """Return a lookup with `repeat_count` copies of the genes, and TP63 of b undetected."""
    result = process_faulty_cartridge()
    log2 = result.log2
    bounds = np.full_like(log2.values, np.nan)
    bounds[1, log2.genes.index("TP63")] = 3
    suffixes = ["", *(f"-{n}" for n in range(1, repeat_count))]
    log2 = copy.replace(
        log2,
        genes=tuple(gene + suffix for suffix in suffixes for gene in log2.genes),
        values=np.tile(log2.values, repeat_count),
        bounds=np.tile(bounds, repeat_count),
    )
    return build_gene_lookup(copy.replace(result, log2=log2), build_sample_layout(result))


@pytest.fixture(scope="module")
def sections(module_tab):
    blocks = {
        "statuses": build_status_table(),
        "calls": build_call_table(),
        "cut": build_cut_table(),
        "lookup": build_lookup(),
        "large lookup": build_lookup(50_000 // process_faulty_cartridge().log2.values.size + 1),
    }
    content = PageContent(
        kind="Test", title="Tables", sections=[ReportSection(k, [b]) for k, b in blocks.items()]
    )
    page = module_tab.open(render_page(content))
    return {name: page.locator(f"#section-{n}") for n, name in enumerate(blocks, 1)}


def search_table(section, query):
    """Type `query`, and return the text of the cells that are then shown, by row."""
    return section.evaluate(
        """async (section, query) => {
            await Object.assign(section.querySelector("input"), { value: query }).oninput();
            return [...section.querySelectorAll("tbody tr")].map((row) =>
                [...row.cells].map((cell) => cell.textContent.trim().replace(/\\s+/g, " ")));
        }""",
        query,
    )


def sort_by_column(section, index):
    return section.evaluate(
        """async (section, index) => {
            await section.querySelectorAll("th")[index].onclick();
            return [...section.querySelectorAll("td:first-child")].map((td) => td.textContent);
        }""",
        index,
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("pass", ["tumor right"]),
        ("Passed", ["tumor right"]),
        ("passage", ["passage 3"]),
        ("tumor fail", []),
        ("  WARN   tumor ", ["tumor left"]),
        ("imaging 3", ["passage 3"]),
        ("rightpass", []),
    ],
)
def test_search_matches_all_words_and_whole_statuses(sections, query, expected):
    assert [row[0] for row in search_table(sections["statuses"], query)] == expected


def test_filtered_table_prints_all_rows(sections):
    section = sections["statuses"]
    section.locator("input").fill("tumor")
    assert section.locator("[role=status]").text_content() == "2 of 28 rows"
    section.page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert section.locator("tbody tr").count() == 28


def test_calls_sort_by_signed_score(sections):
    ascending = [str(score) for score in sorted(SCORES)]
    assert sort_by_column(sections["calls"], 1) == [*ascending, "failed"]
    sections["calls"].locator("th").nth(1).press("Enter")
    names = sections["calls"].locator("td:first-child").all_text_contents()
    assert names == [*reversed(ascending), "failed"]


def test_cut_table_is_searched_and_sorted_in_full(sections):
    section = sections["cut"]
    assert search_table(section, "row1599") == [["row1599", "-1,599"]]
    assert search_table(section, "late") == [[f"{MARKUP_NAMES[2]} late", "> 5"]]
    assert len(search_table(section, "")) == 30
    assert sort_by_column(section, 1)[:2] == ["row1599", "row1598"]
    assert sort_by_column(section, 1)[:2] == [f"{MARKUP_NAMES[2]} late", "row0"]


@pytest.mark.parametrize(("name", "decimals"), [("lookup", 2), ("large lookup", 1)])
def test_gene_lookup_shows_each_samples_value(sections, name, decimals):
    log2 = process_faulty_cartridge().log2
    columns = [log2.genes.index(gene) for gene in ("KRT5", "TP63")]
    expected = [
        [
            sample,
            *(
                ("not detected " if (row, column) == (1, columns[1]) else "")
                + f"{log2.values[row, column]:z.{decimals}f}"
                for column in columns
            ),
        ]
        for row, sample in enumerate(log2.samples)
    ]
    assert search_table(sections[name], "krt5, TP63") == expected


def test_gene_lookup_matches_parts_and_reports_unknown_names(sections):
    section = sections["lookup"]
    search_table(section, "RT5 nosuchgene")
    assert section.locator("th").all_text_contents() == ["Sample", "KRT5"]
    assert "No gene of this run matches nosuchgene." in section.text_content()
