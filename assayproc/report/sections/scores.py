"""Report section on scores and calls, with each signature's cut-offs and limitations."""

from collections.abc import Sequence
from textwrap import shorten

from assayproc.pipeline.result import Result
from assayproc.report.page import (
    RESEARCH_USE,
    KeyValueBlock,
    PlotBlock,
    ReportBlock,
    ReportCell,
    StyledText,
    TableBlock,
    capitalize_sentence,
    format_distinct,
    format_number,
)
from assayproc.report.sample_layout import SampleLayout
from assayproc.report.sections import score_figures
from assayproc.signatures.cohort import Cohort
from assayproc.signatures.model import Calls, Signature
from assayproc.signatures.reasons import format_reasons
from assayproc.signatures.scoring import Score

_ORIGINS = {
    "published": "As published",
    "re-derived": "Re-derived: the paper's method on other data, and not the paper's own model",
    "trained": "Trained by the lab",
}
# Girard 2016 reads its two scores together, whether or not an assay gates one on the other.
_PAIRED_SIGNATURES = (("girard2016-histology-tcga", "girard2016-tumor-tcga"),)
_MAX_NOTE_LENGTH = 60
_MAX_HALF_WIDTH_SAMPLES = 24  # with more, the plot takes the full width


def build_call_cell(
    score: Score, hold: str, *, named: bool = False, detailed: bool = True
) -> StyledText:
    """Build the cell of a call, a hold or no call. `detailed` adds the score or the reason."""
    prefix = f"{score.signature}: " if named else ""
    if hold:
        return StyledText(f"{prefix}Held", "fail")
    if is_rejected(score):
        return StyledText(f"{prefix}Rejected", "fail")
    if score.call:
        beside = format_number(score.score) if detailed else ""
        call = score.call.replace(" ", "\N{NO-BREAK SPACE}")
        return StyledText(
            prefix + call,
            beside=beside,
            below=shorten(score.note, 2 * _MAX_NOTE_LENGTH, placeholder="…") if detailed else "",
            tags=("borderline",) * bool(score.borderline) + ("note",) * bool(score.note),
            sort_value=None if named else score.score,
        )
    reason = shorten(format_reasons(score.reasons) or score.note, _MAX_NOTE_LENGTH, placeholder="…")
    below = reason or format_number(score.score)
    return StyledText(f"{prefix}No\N{NO-BREAK SPACE}call", "muted", below=below if detailed else "")


def is_rejected(score: Score) -> bool:
    return any(reason.code == "rejected" for reason in score.reasons)


def build_score_blocks(
    result: Result, sample_layout: SampleLayout, hold: str
) -> list[ReportBlock | None]:
    """Build each signature's plot, description and table, and the plots of gated pairs."""
    by_signature = {
        signature.name: [score for score in result.score_rows if score.signature == signature.name]
        for signature in result.signatures
    }
    if not any(by_signature.values()):
        return []
    blocks: list[ReportBlock | None] = []
    wide = len(sample_layout.names) > _MAX_HALF_WIDTH_SAMPLES
    for signature in result.signatures:
        scores = sorted(by_signature[signature.name], key=lambda s: sample_layout.index[s.sample])
        cohort = _find_cohort(result, signature)
        if any(score.score is not None for score in scores):
            figure = score_figures.make_score_figure(signature, scores, sample_layout, cohort)
            help = _format_score_help(signature, cohort)
            blocks.append(
                PlotBlock(title=signature.name, help=help, figure=figure, height=290, wide=wide)
            )
        blocks += [
            build_signature_facts(signature, wide=wide),
            _build_score_table(signature, scores, sample_layout, hold),
        ]
    signatures = {signature.name: signature for signature in result.signatures}
    gated = [(gate.signature, gate.on) for gate in result.assay.gates]
    for y_name, x_name in dict.fromkeys([*_PAIRED_SIGNATURES, *gated]):
        if y_name in signatures and x_name in signatures:
            pair = (signatures[x_name], signatures[y_name])
            if pair_figure := score_figures.make_pair_figure(
                pair, result.score_rows, sample_layout
            ):
                help = (
                    f"Each mark is a sample, styled by its {y_name} call. That call means little "
                    f"unless {x_name} finds the sample suitable, as a histology call needs a tumor."
                )
                title = f"{y_name} against {x_name}"
                blocks.append(
                    PlotBlock(title=title, help=help, figure=pair_figure, height=420, wide=True)
                )
    return blocks


def build_sample_score_blocks(
    result: Result, scores: Sequence[Score], hold: str
) -> list[ReportBlock]:
    """Build the score table and gauges of one sample's subpage."""
    if not scores:
        return []
    signatures = {signature.name: signature for signature in result.signatures}
    rows: list[list[ReportCell]] = [
        [
            StyledText(score.signature, below=signatures[score.signature].title),
            build_call_cell(score, hold, detailed=False),
            format_number(score.score),
            _build_gene_count_cell(score, signatures[score.signature]),
            [
                StyledText(capitalize_sentence(text))
                for text in (score.note, _format_assumptions(score))
                # The reason for a rejection can name another patient.
                if text and not hold and not is_rejected(score)
            ],
        ]
        for score in scores
    ]
    headings = ["Signature", "Call", "Score", "Genes", "Note"]
    blocks: list[ReportBlock] = [
        TableBlock(title=RESEARCH_USE, headings=headings, rows=rows, numeric=[2])
    ]
    for score in scores:
        signature = signatures[score.signature]
        cohort = _find_cohort(result, signature)
        # Without a call, a mark on one side of the cut-off would be read as one.
        if score.score is not None and score.call:
            help = f"{_format_score_help(signature, cohort)} {_ORIGINS[signature.origin]}."
            if signature.not_validated:
                help += f" Not validated: {'; '.join(signature.not_validated)}."
            call = f"{score.call}, borderline" if score.borderline else score.call
            blocks.append(
                PlotBlock(
                    title=f"{signature.name}: {call}",
                    help=help,
                    figure=score_figures.make_gauge_figure(signature, score.score, cohort),
                    height=120,
                    wide=True,
                )
            )
    return blocks


def build_signature_facts(signature: Signature, *, wide: bool = True) -> KeyValueBlock:
    """Describe the origin, assumptions and validation of `signature`."""
    gene_count = len(signature.model.genes)
    needed = (
        f"{signature.required_gene_count} of its {gene_count} genes measured, and "
        f"{signature.min_detected_count} detected"
    )
    return KeyValueBlock(
        title=signature.title or signature.name,
        pairs=[
            ("Origin", f"{_ORIGINS[signature.origin]}. {signature.citation}"),
            ("Specimen", signature.specimen),
            ("A call assumes", signature.population.description),
            ("A call needs", needed if gene_count else ""),
            ("Validated", "; ".join(signature.validated) or "nowhere that its file states"),
            ("Not validated", "; ".join(signature.not_validated)),
            ("Notes", " ".join(signature.notes)),
        ],
        wide=wide,
    )


def _build_score_table(
    signature: Signature, scores: Sequence[Score], sample_layout: SampleLayout, hold: str
) -> TableBlock:
    rows: list[list[ReportCell]] = [
        [
            sample_layout.build_link(score.sample),
            format_number(score.score),
            build_call_cell(score, hold, detailed=False),
            _build_gene_count_cell(score, signature),
            score.note,
        ]
        for score in scores
    ]
    return TableBlock(
        title=f"{signature.name}: each sample's score",
        headings=["Sample", "Score", "Call", "Genes", "Note"],
        rows=rows,
        numeric=[1],
        # The summary lists the calls; expand this table only if it adds information.
        collapsed=not any(
            s.genes_missing
            or (s.call and s.note)
            or not (s.call or hold or is_rejected(s) or sample_layout.get_control_role(s.sample))
            for s in scores
        ),
    )


def _build_gene_count_cell(score: Score, signature: Signature) -> ReportCell:
    if not signature.genes:
        return "–"
    used = f"{score.genes_used}\N{NO-BREAK SPACE}of\N{NO-BREAK SPACE}{len(signature.genes)}"
    missing = format_distinct(score.genes_missing.split(";"), 10)
    details = [
        f"{score.genes_detected} detected" if score.genes_detected < score.genes_used else "",
        f"missing: {missing}" if missing else "",
    ]
    below = "; ".join(filter(None, details))
    is_short = missing or any(reason.code == "too_few_detected" for reason in score.reasons)
    return StyledText(used, "warn", below=below) if is_short else StyledText(used, below=below)


def _format_assumptions(score: Score) -> str:
    return f"Assumes {score.assumes}" if score.assumes and score.call else ""


def _find_cohort(result: Result, signature: Signature) -> Cohort | None:
    cohorts = result.settings.reference.cohorts if result.settings.reference else ()
    return next((c for c in cohorts if c.signature == signature.name and c.score_quantiles), None)


def _format_score_help(signature: Signature, cohort: Cohort | None) -> str:
    text = (
        _describe_cutoffs(signature.calls)
        if signature.calls
        else "A score alone: it makes no call."
    )
    return (
        f"{text} Grey bars: how the reference's {cohort.n:,} patients scored." if cohort else text
    )


def _describe_cutoffs(calls: Calls) -> str:
    low, high = format_number(calls.boundaries[0], 4), format_number(calls.boundaries[-1], 4)
    text = f"{calls.positive} above {high}, {calls.negative} below {low}"
    if calls.indeterminate:
        text += f", {calls.indeterminate_call} between"
    if calls.borderline:
        text += f"; borderline within {format_number(calls.borderline)} of a cut-off (shaded)"
    return f"The call is {text}."
