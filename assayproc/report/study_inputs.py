"""The section that the reports of `compare` and `precision` end with."""

from collections.abc import Sequence
from copy import replace

from assayproc.report.page import (
    RESEARCH_USE,
    KeyValueBlock,
    ReportSection,
    TableBlock,
)
from assayproc.report.sections.provenance import build_files_table
from assayproc.study.dataset import Exclusion, StudyDataset


def build_inputs_section(
    dataset: StudyDataset,
    exclusions: Sequence[Exclusion],
    methods: Sequence[tuple[str, str]],
    *,
    print_all_files: bool = False,
) -> ReportSection:
    tables = []
    for kind in ("sample", "gene"):
        rows = [[item.name, item.reason] for item in exclusions if item.kind == kind]
        title, headings = f"{kind.title()}s left out ({len(rows):,})", [kind.title(), "Reason"]
        tables.append(
            TableBlock(title=title, headings=headings, rows=rows, collapsed=kind == "gene")
        )
    normalization = "; ".join(f"{key}: {value}" for key, value in dataset.normalization.items())
    files = build_files_table(dataset.files)
    return ReportSection(
        "Method and inputs",
        [
            KeyValueBlock(
                pairs=[*methods, ("Normalization", normalization), ("Use", RESEARCH_USE)]
            ),
            *tables,
            replace(files, collapsed=False) if print_all_files else files,
        ],
    )
