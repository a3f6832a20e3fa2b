"""Run every validation analysis for which the sample sheet has the columns."""

from collections.abc import Container, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import combinations

from msgspec.structs import asdict

from assayproc.signatures.clinical import SampleSheetRow, get_column_headers
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.signatures.model import RESEARCH_USE, Signature
from assayproc.signatures.scoring import Score, create_scores_table
from assayproc.tables.model import Table, TableCell, build_table_from_rows
from assayproc.validation.classification import (
    ClassNames,
    add_classification_statistics,
    resolve_classes,
)
from assayproc.validation.comparison import compare_classifiers, compare_survival
from assayproc.validation.dataset import ValidationOptions, ValidationSet, build_validation_set
from assayproc.validation.model import SignatureValidation, Validation
from assayproc.validation.pairs import add_pair_statistics
from assayproc.validation.pathology import (
    add_discordant_cases,
    add_grade_statistics,
    require_markers,
)
from assayproc.validation.risk import add_class_risk, add_survival_risk
from assayproc.validation.subgroups import find_subgroups, get_subgroup_column
from assayproc.validation.survival import SurvivalSet, add_survival_statistics
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.tabular.cells import to_snake_case

TABLE_NAMES = (
    *("statistics", "scores", "notes", "roc", "kaplan_meier", "pairs"),
    *("risk", "calibration", "discordant"),
)


@dataclass(frozen=True)
class _Analysis:
    result: SignatureValidation
    dataset: ValidationSet
    classes: ClassNames | None
    patients: SurvivalSet | None


def validate_scores(
    scores: Sequence[Score],
    signatures: Sequence[Signature],
    annotations: Mapping[str, SampleSheetRow],
    options: ValidationOptions,
    expression: ExpressionReader | None = None,
    in_sample_names: Container[str] = (),
) -> Validation:
    """Validate each signature's scores against `annotations`, and compare the signatures.

    `expression` gives the marker genes of discordant cases. `in_sample_names` are the signatures
    that were trained on some of these samples. Raise InputError if no sample is eligible or no
    statistic can be computed.
    """
    _require_columns(annotations, options)
    require_markers(options.markers, expression)
    analyses = []
    for signature in signatures:
        dataset, notes = build_validation_set(signature, scores, annotations)
        result = SignatureValidation(
            signature=signature, notes=notes, is_in_sample=signature.name in in_sample_names
        )
        analysis = _analyze_outcomes(result, dataset, resolve_classes(dataset, options), options)
        if dataset.results:
            add_class_risk(result, options.prevalence)
            add_survival_risk(result, analysis.patients)
            add_grade_statistics(result, dataset, options.grade)
            add_discordant_cases(result, dataset, expression, options.markers)
            add_pair_statistics(result, dataset, options)
        analyses.append(analysis)
    _compare_signatures(analyses)
    validation = Validation(
        findings=tuple(analysis.result for analysis in analyses), scores=tuple(scores)
    )
    if not any(analysis.dataset.results for analysis in analyses):
        reasons = (f"{f.signature.name}, {n}" for f in validation.findings for n in f.notes[:3])
        raise InputError(
            f"no sample is eligible for validation: {' '.join(reasons)}",
            "--any-population includes patients that a signature is not meant for",
        )
    if not validation.statistics:
        raise InputError(
            "the sample sheet has no classes or outcomes to validate these scores against",
            "It needs a row for each sample, with histology, tissue, or os_months and os_event; "
            "--label, --time and --event name other columns",
        )
    return replace(validation, subgroups=tuple(_analyze_subgroups(analyses, options)))


def _analyze_outcomes(
    result: SignatureValidation,
    dataset: ValidationSet,
    classes: ClassNames | None,
    options: ValidationOptions,
) -> _Analysis:
    """Add the statistics of classes and survival, which subgroups have too."""
    patients = None
    if classes:
        add_classification_statistics(result, dataset, classes, options)
    # A classifier's survival figures are given only when asked for.
    if options.time or options.event or not classes:
        patients = add_survival_statistics(result, dataset, options)
    return _Analysis(result, dataset, classes, patients)


def _compare_signatures(analyses: Sequence[_Analysis]) -> None:
    for first, second in combinations(analyses, 2):
        # The copy shares the lists of `first.result`, so the statistics are added to that.
        is_in_sample = first.result.is_in_sample or second.result.is_in_sample
        result = replace(first.result, is_in_sample=is_in_sample)
        compare_classifiers(result, second.result, (first.dataset, second.dataset))
        if first.patients and second.patients:
            compare_survival(result, first.patients, second.patients)


def _analyze_subgroups(
    analyses: Sequence[_Analysis], options: ValidationOptions
) -> Iterator[SignatureValidation]:
    rows = {sample: row for each in analyses for sample, row in each.dataset.rows.items()}
    for name, samples in find_subgroups(rows, options.subgroups).items():
        subsets = [
            _analyze_outcomes(
                SignatureValidation(
                    signature=whole.result.signature,
                    subgroup=name,
                    is_in_sample=whole.result.is_in_sample,
                ),
                whole.dataset.select_named_samples(samples),
                whole.classes,
                options,
            )
            for whole in analyses
        ]
        _compare_signatures(subsets)
        for subset in subsets:
            if not (subset.result.statistics or subset.result.notes):
                subset.result.notes.append("No eligible sample has an outcome.")
            yield subset.result


def _require_columns(annotations: Mapping[str, SampleSheetRow], options: ValidationOptions) -> None:
    present = dict.fromkeys(key for row in annotations.values() for key in row)
    requested_columns = [options.label, options.treatment, options.pairs, options.grade]
    requested_columns += [*options.adjust, *map(get_subgroup_column, options.subgroups)]
    if options.time or options.event:
        requested_columns += [options.time or "os_months", options.event or "os_event"]
    for column in filter(None, requested_columns):
        if present.keys().isdisjoint(get_column_headers(to_snake_case(column))):
            raise InputError(
                f"the sample sheet gives no {column} for any of these samples",
                f"Its columns are {format_truncated_list(present, 20)}"
                if present
                else "Check the samples' names",
            )


def build_validation_tables(validation: Validation) -> dict[str, Table]:
    """Build the tables of statistics and plot coordinates, by name. Omit empty tables."""
    rows: dict[str, list[dict[str, TableCell]]] = {name: [] for name in TABLE_NAMES}
    hashes = (f"{file.name} has SHA-256 {file.sha256}" for file in validation.files)
    for note in (RESEARCH_USE, *validation.warnings, *hashes):
        rows["notes"].append({"signature": "", "note": note})
    rows["statistics"] += map(asdict, validation.statistics)
    for result in validation.subgroups:
        rows["notes"] += [
            {"signature": result.signature.name, "note": f"{result.subgroup}: {note}"}
            for note in result.notes
        ]
    for result in validation.findings:
        signature_cell: dict[str, TableCell] = {"signature": result.signature.name}
        rows["notes"] += [signature_cell | {"note": note} for note in result.notes]
        for risk in result.risks:
            names = signature_cell | {"outcome": risk.outcome}
            rows["risk"] += [names | asdict(point) for point in risk.points]
            rows["calibration"] += [names | asdict(group) for group in risk.calibration]
        rows["discordant"] += [
            signature_cell
            | {"sample": case.score.sample, "label": case.label, "call": case.score.call}
            | {"score": case.score.score, "borderline": case.score.borderline}
            | {f"log2_{gene}": value for gene, value in case.markers.items()}
            for case in result.discordant
        ]
        if classes := result.classes:
            points = zip(classes.false_positive_rates, classes.sensitivities, strict=True)
            rows["roc"] += [
                signature_cell | {"false_positive_rate": x, "sensitivity": y} for x, y in points
            ]
        if pairs := result.pairs:
            for (first, second), x, y in zip(pairs.samples, pairs.x, pairs.y, strict=True):
                rows["pairs"].append(
                    signature_cell | {"x_sample": first, "y_sample": second, "x": x, "y": y}
                )
    for result in validation.results:
        for plot in result.survival:
            for group, curve in plot.curves.items():
                names = {"signature": result.signature.name, "plot": plot.title, "group": group}
                rows["kaplan_meier"] += [names | asdict(step) for step in curve]
    tables = {name: build_table_from_rows(table) for name, table in rows.items()}
    tables["scores"] = create_scores_table(validation.scores)
    return {name: table for name, table in tables.items() if table.columns}
