"""The printable report of `precision`."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import batched

from assayproc.report.page import (
    HeadlineBlock,
    KeyValueBlock,
    NoticeBlock,
    PageContent,
    PlotBlock,
    ReportBlock,
    ReportCell,
    ReportSection,
    StyledText,
    TableBlock,
    Tone,
    build_notice,
    format_interval,
    format_number,
)
from assayproc.report.precision_figures import (
    build_bland_altman_figures,
    build_dilution_figure,
    build_profile_figure,
    build_replicate_figure,
)
from assayproc.report.rendering import render_page
from assayproc.report.study_inputs import build_inputs_section
from assayproc.study.acceptance import find_worst_row
from assayproc.study.agreement import MIN_AGREEING_SHARE, REPEAT_DISTANCE_SDS, TOLERANCE_SDS
from assayproc.study.precision import PrecisionStudy
from assayproc.study.precision_model import AcceptanceRow, PrecisionRow
from assayproc.study.replicates import SCORE_UNIT
from assayproc.timestamps import get_utc_timestamp
from parsers.core.message_format import format_count

_MAX_PRINTED_ROWS = 60  # a longer table of genes is closed, and so is not printed
_TONES: dict[str, Tone] = {"pass": "pass", "not estimated": "warn", "fail": "fail"}
_NO_COMPLIANCE = (
    "The statistics follow CLSI EP05 and EP17. This report does not show compliance with them, or "
    "with any regulation: that depends on the study's design and on your laboratory's review."
)


def render_precision_page(study: PrecisionStudy, assay_name: str) -> bytes:
    dataset = study.dataset
    methods = [
        ("Variances", "Restricted maximum likelihood, none below 0; the total is their sum"),
        ("Intervals", "95%, from chi-squared with Satterthwaite's degrees of freedom"),
        ("Pooling", "Each specimen at its standard input: the one with most replicates"),
        ("Undetected genes", "A specimen counts for a gene only if every replicate detects it"),
        *((f"SHA-256 of {name}", digest) for name, digest in study.signature_hashes.items()),
        ("Scope", _NO_COMPLIANCE),
    ]
    content = PageContent(
        kind="Precision study",
        title=assay_name or dataset.sheet.file,
        facts=[
            ("Samples", f"{len(dataset.matrix.samples):,}"),
            ("Specimens", f"{sum(item.is_standard for item in study.series):,}"),
            ("Genes", f"{len(dataset.matrix.genes):,}"),
            ("Written", get_utc_timestamp()),
        ],
        sections=[
            ReportSection("Summary", _build_summary_blocks(study), titled=False),
            ReportSection("Scores", _build_score_blocks(study)),
            ReportSection("Genes", _build_gene_blocks(study)),
            ReportSection("Blanks and input", _build_input_blocks(study)),
            ReportSection("Lot to lot", _build_lot_blocks(study)),
            build_inputs_section(dataset, dataset.exclusions, methods, print_all_files=True),
        ],
    )
    return render_page(content)


def _build_summary_blocks(study: PrecisionStudy) -> list[ReportBlock | None]:
    verdicts = Counter[str](find_worst_row(rows).verdict for rows in study.acceptance)
    blocks: list[ReportBlock | None] = []
    if study.acceptance:
        total = format_count(len(study.acceptance), "acceptance limit")
        worst = find_worst_row([row for rows in study.acceptance for row in rows]).verdict
        blocks += [
            HeadlineBlock(
                _TONES[worst],
                f"{verdicts['pass']} of {total} passed",
                "Each verdict compares the estimate with the limit, not its interval.",
                [(verdicts.get(name, 0), name, tone) for name, tone in _TONES.items()],
            ),
            TableBlock(
                headings=["Measure", "Analyte", "Limit", "Result", "Verdict", "Note"],
                rows=[_format_limit(rows) for rows in study.acceptance],
                numeric=[2, 3],
            ),
        ]
    else:
        lines = ["The assay states no [[acceptance]] limits, so nothing is judged."]
        blocks.append(NoticeBlock("", "No acceptance limits", lines))
    design = [text.split(": ", 1) for text in study.factors.descriptions]
    gaps = [f"{text[0].upper()}{text[1:]}." for text in study.describe_missing_estimates()]
    return [
        *blocks,
        KeyValueBlock(
            title="Factors",
            pairs=[(name, text) for name, text in design]
            or [("none", "all variation among a specimen's replicates counts as repeatability")],
        ),
        NoticeBlock("", "What this design could not estimate", gaps) if gaps else None,
        build_notice("warn", "Warnings", study.warnings),
    ]


def _format_limit(rows: Sequence[AcceptanceRow]) -> list[ReportCell]:
    worst = find_worst_row(rows)
    bounds = (("≥", worst.min), ("≤", worst.max))
    counts = Counter(row.verdict for row in rows)
    counts_text = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    return [
        f"{worst.component} {worst.measure}".strip(),
        ", ".join(filter(None, (worst.analyte, worst.specimen))),
        " and ".join(f"{sign} {value:g}" for sign, value in bounds if value is not None),
        format_number(worst.value, 4),
        StyledText(worst.verdict, _TONES[worst.verdict]),
        "; ".join(
            filter(None, (f"the worst of: {counts_text}" if len(rows) > 1 else "", worst.note))
        ),
    ]


def _build_components_table(
    study: PrecisionStudy, title: str, rows: Sequence[PrecisionRow], *, by_specimen: bool
) -> TableBlock:
    """Return a table with a row for each run of `rows` that has all components."""
    cells: list[list[ReportCell]] = []
    for group in batched(rows, len(study.components), strict=True):
        total = group[-1]
        cells.append(
            [
                (total.specimen or "Pooled") if by_specimen else total.analyte,
                f"{total.n:,}",
                format_number(total.mean, 4),
                *(
                    StyledText(format_number(row.sd), below=format_interval(row.low, row.high, ""))
                    for row in group
                ),
                *([] if by_specimen else [format_number(total.cv)]),
            ]
        )
    headings = ["Specimen" if by_specimen else "Gene", "n", "Mean"]
    headings += [f"{name} SD" for name in study.components]
    headings += [] if by_specimen else ["total CV, %"]
    return TableBlock(
        title=title,
        help="Below each SD is its 95% interval. precision.csv says why a value is missing.",
        headings=headings,
        rows=cells,
        numeric=range(1, len(headings)),
        collapsed=len(cells) > _MAX_PRINTED_ROWS and not by_specimen,
    )


def _build_score_blocks(study: PrecisionStudy) -> list[ReportBlock]:
    blocks: list[ReportBlock] = []
    for index, name in enumerate(signature.name for signature in study.analytes.signatures):
        rows = [row for row in study.precision if row.analyte == name and row.unit == SCORE_UNIT]
        blocks.append(_build_components_table(study, f"{name}: precision", rows, by_specimen=True))
        agreement = [row for row in study.agreement if row.signature == name]
        caption = "Each point is a replicate."
        if agreement and (distance := agreement[0].repeat_distance) > 0:
            caption += (
                f" Within {format_number(distance)} of the cut-off (shaded; "
                f"{REPEAT_DISTANCE_SDS:.2f} total SD), a repeat changes the call more often than "
                "1 time in 20."
            )
        figure = build_replicate_figure(study, index)
        blocks.append(PlotBlock(title=f"{name}: scores", help=caption, figure=figure, wide=True))
        if agreement:
            cells = [
                [
                    row.specimen or "All that have a call",
                    row.call,
                    f"{row.agreeing} of {row.n}",
                    str(row.no_call),
                    format_number(row.agreement),
                    format_number(row.distance),
                ]
                for row in agreement
            ]
            headings = ["Specimen", "Most frequent call", "Agreeing", "No call", "Agreement, %"]
            blocks.append(
                TableBlock(
                    title=f"{name}: agreement of calls",
                    headings=[*headings, "Distance from cut-off"],
                    rows=cells,
                    numeric=range(2, 6),
                    row_tones=["warn" if row.agreement < 100 else "" for row in agreement],
                )
            )
    return blocks


def _build_gene_blocks(study: PrecisionStudy) -> list[ReportBlock]:
    rows = [row for row in study.pooled if row.unit != SCORE_UNIT]
    title = f"Each gene's pooled precision ({study.dataset.matrix.scale})"
    return [
        PlotBlock(
            title="Precision profile",
            help="Each point is a gene, pooled over the specimens.",
            figure=build_profile_figure(study),
            wide=True,
        ),
        _build_components_table(study, title, rows, by_specimen=False),
    ]


def _build_table(
    title: str, caption: str, headings: Sequence[str], rows: list[list[str]], numeric: range
) -> TableBlock:
    collapsed = len(rows) > _MAX_PRINTED_ROWS
    return TableBlock(
        title=title,
        help=caption,
        headings=headings,
        rows=rows,
        numeric=numeric,
        collapsed=collapsed,
    )


def _build_input_blocks(study: PrecisionStudy) -> list[ReportBlock | None]:
    blocks: list[ReportBlock | None] = []
    for name in dict.fromkeys(row.signature for row in study.dilution):
        rows = [row for row in study.dilution if row.signature == name]
        amounts = [row.lowest_input_ng for row in rows]
        lowest = "no input" if math.isnan(sum(amounts)) else f"{max(amounts):g} ng"
        cells = [
            [
                row.specimen,
                f"{row.input_ng:g}",
                f"{row.scored} of {row.n}",
                "–" if row.agreeing is None else f"{row.agreeing} of {row.n}",
                format_number(row.bias),
                "yes" if row.holds else "no",
            ]
            for row in rows
        ]
        blocks += [
            PlotBlock(
                title=f"{name}: lowest input that holds in every specimen: {lowest}",
                help=f"An input holds if its mean score is within {TOLERANCE_SDS:.2f} total SD "
                f"(shaded) of the standard input's, and {MIN_AGREEING_SHARE:.0%} of its samples "
                "give the same call. A sample that failed QC counts against it.",
                figure=build_dilution_figure(rows),
                wide=True,
            ),
            _build_table(
                f"{name}: each input",
                "",
                ["Specimen", "Input, ng", "Scored", "Same call", "Change in score", "Holds"],
                cells,
                range(1, 5),
            ),
        ]
    linearity = [
        [
            row.analyte,
            row.specimen,
            format_number(row.slope),
            format_number(row.r2),
            str(row.n),
            format_interval(row.lowest_ng, row.highest_ng, ""),
        ]
        for row in study.linearity
    ]
    blanks = [
        [row.analyte, format_number(row.limit_of_blank), str(row.n), row.method, row.note]
        for row in study.blanks
    ]
    return [
        *blocks,
        _build_table(
            f"Linearity ({study.linearity[0].signal if linearity else ''})",
            "log2 signal against log2 input. The slope is 1 for a signal that is proportional to "
            "the input. Normalized values should have a slope of 0, and HTG's counts follow the "
            "sequencing depth.",
            ["Gene", "Specimen", "Slope", "R²", "n", "Detected at, ng"],
            linearity,
            range(2, 6),
        ),
        _build_table(
            f"Limit of blank ({study.blanks[0].unit if blanks else ''})",
            "95% of blanks give less signal than this.",
            ["Gene", "Limit of blank", "Blanks", "Method", "Note"],
            blanks,
            range(1, 3),
        ),
    ]


def _build_lot_blocks(study: PrecisionStudy) -> list[ReportBlock | None]:
    blocks: list[ReportBlock | None] = []
    score_count = len(study.analytes.signatures)
    for pair in study.lot_pairs:
        label = f"lot {pair.lot} minus lot {pair.baseline_lot}"
        for index, (name, figure) in enumerate(build_bland_altman_figures(study, pair).items()):
            point = "a specimen" if index < score_count else "a gene's mean over the specimens"
            caption = f"Bland-Altman plot. Each point is {point}."
            blocks.append(PlotBlock(title=f"{name}: {label}", help=caption, figure=figure))
        cells = [
            [
                row.analyte,
                str(row.n),
                format_number(row.bias),
                format_interval(row.low, row.high, ""),
                format_interval(row.agreement_low, row.agreement_high, ""),
            ]
            for row in pair.rows
        ]
        headings = ["Analyte", "Specimens", "Bias", "95% interval", "Limits of agreement"]
        for kind, rows in (("Scores", cells[:score_count]), ("Genes", cells[score_count:])):
            blocks.append(_build_table(f"{kind}: {label}", "", headings, rows, range(1, 5)))
    return blocks
