"""A precision study: variance components, call agreement, blanks, dilutions and lot bias."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from functools import cached_property, partial

import msgspec
import numpy as np

from assayproc.pipeline.roles import BLANK, get_role
from assayproc.signatures.model import Signature, compute_signature_hash
from assayproc.stats.variance_components import (
    IndexArray,
    VarianceComponents,
    compute_sd_intervals,
    fit_variance_components,
)
from assayproc.study.agreement import measure_agreement, measure_dilutions
from assayproc.study.columns import exclude_incomplete_samples, find_column
from assayproc.study.dataset import StudyDataset, build_exclusion_table
from assayproc.study.factors import StudyFactors, encode_factors, resolve_factors
from assayproc.study.lot_bias import LotPair, measure_lot_bias
from assayproc.study.precision_model import (
    REPEATABILITY,
    TOTAL,
    AcceptanceRow,
    AgreementRow,
    BlankRow,
    DilutionRow,
    LinearityRow,
    LotBiasRow,
    PrecisionRow,
)
from assayproc.study.replicates import (
    INPUT_COLUMN,
    SCORE_UNIT,
    AnalyteValues,
    ReplicateSeries,
    average_measured,
    collect_analytes,
    group_replicates,
)
from assayproc.study.signal import (
    MIN_LINEARITY_INPUTS,
    measure_blanks,
    measure_linearity,
    read_raw_signal,
)
from assayproc.tables.model import Table, build_table_from_records
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats

MAX_REPLICATES = 1000  # of one specimen: the fit's time grows with the cube of their number
MAX_TABLE_ROWS = 5_000_000  # of precision.csv: each takes about 500 bytes of memory
_THREAD_COUNT = 2


class PrecisionStudy(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    dataset: StudyDataset
    factors: StudyFactors
    series: Sequence[ReplicateSeries]
    analytes: AnalyteValues
    precision: Sequence[PrecisionRow]
    agreement: Sequence[AgreementRow]
    blanks: Sequence[BlankRow]
    linearity: Sequence[LinearityRow]
    dilution: Sequence[DilutionRow]
    lot_pairs: Sequence[LotPair]
    acceptance: Sequence[Sequence[AcceptanceRow]] = ()  # by limit
    warnings: Sequence[str]

    @property
    def components(self) -> tuple[str, ...]:
        return (REPEATABILITY, *self.factors.names, TOTAL)

    @property
    def signature_hashes(self) -> dict[str, str]:
        """Each signature's SHA-256, as in a run's manifest."""
        return {s.name: compute_signature_hash(s) for s in self.analytes.signatures}

    @cached_property
    def pooled(self) -> list[PrecisionRow]:
        return [row for row in self.precision if not row.specimen]

    @property
    def tables(self) -> dict[str, Table]:
        """`precision` and `excluded`, and each other table that has rows."""
        optional: dict[str, tuple[type[msgspec.Struct], Sequence[msgspec.Struct]]] = {
            "agreement": (AgreementRow, self.agreement),
            "blanks": (BlankRow, self.blanks),
            "linearity": (LinearityRow, self.linearity),
            "dilution": (DilutionRow, self.dilution),
            "lot_bias": (LotBiasRow, [row for pair in self.lot_pairs for row in pair.rows]),
            "acceptance": (AcceptanceRow, [row for rows in self.acceptance for row in rows]),
        }
        return {
            "precision": build_table_from_records(PrecisionRow, self.precision),
            **{name: build_table_from_records(*item) for name, item in optional.items() if item[1]},
            "excluded": build_exclusion_table(self.dataset.exclusions),
        }

    def describe_missing_estimates(self) -> list[str]:
        """Return a sentence for each statistic that the design could not estimate."""
        descriptions = []
        for component in self.components:
            rows = [row for row in self.pooled if row.component == component and row.n]
            if rows and not any(row.is_complete for row in rows):
                descriptions.append(f"{component}: {rows[0].note}")
        if absent := [row.analyte for row in self.pooled if row.component == TOTAL and not row.n]:
            descriptions.append(
                f"precision of {format_truncated_list(absent)}: no specimen has replicates that "
                "all give a detected value"
            )
        has_calls = any(row.n for row in self.agreement if not row.specimen)
        inputs = f"`{INPUT_COLUMN}` values"
        requirements = {
            "agreement of calls: no replicates have a call; see --signature": has_calls,
            "limit of blank: no sample has the role ntc": self.blanks,
            f"linearity: no specimen has {MIN_LINEARITY_INPUTS} or more {inputs}": self.linearity,
            f"lowest input: it needs a signature and a specimen at several {inputs}": self.dilution,
            "lot-to-lot bias: no specimen was measured on two values of `lot`": self.lot_pairs,
        }
        return [*descriptions, *(text for text, is_met in requirements.items() if not is_met)]


def measure_precision(
    dataset: StudyDataset, factors: Sequence[str], signatures: Sequence[Signature]
) -> PrecisionStudy:
    """Analyse the replicates of each `specimen`. A control that has a `specimen` is one too."""
    find_column(dataset, "specimen", "the grouping of replicates")
    dataset = exclude_incomplete_samples(dataset, ["specimen"])
    relations = resolve_factors(dataset, factors)
    dataset = exclude_incomplete_samples(dataset, list(relations))
    study_factors, series = encode_factors(dataset, relations), group_replicates(dataset)
    _require_replicates(dataset, series)
    _require_table_size(series, len(dataset.matrix.genes) + len(signatures), len(relations))
    analytes = collect_analytes(dataset, signatures)
    # If the scale is in doubt, an SD still holds in the matrix's own unit, but a CV does not.
    mismatch = dataset.scale_mismatch
    has_cv = not (mismatch and mismatch.code in ("looks_linear", "looks_log2"))
    precision = list(_iter_precision_rows(analytes, study_factors, series, has_cv=has_cv))
    total_sds = {
        row.analyte: row.sd
        for row in precision
        if (row.unit, row.specimen, row.component) == (SCORE_UNIT, "", TOTAL)
    }
    blanks = [name for name, row in dataset.rows.items() if get_role(row) == BLANK]
    needs_signal = blanks or not all(item.is_standard for item in series)
    signal = read_raw_signal(dataset) if needs_signal else None
    warnings = [*dataset.warnings, *_iter_warnings(dataset, blanks, signatures)]
    if signal and any(signal.blanks):  # they are used, so they are not left out
        exclusions = tuple(item for item in dataset.exclusions if item.name not in blanks)
        dataset = replace(dataset, exclusions=exclusions)
    if dataset.exclusions:
        warnings.append(f"{dataset.describe_exclusions()}.")
    return PrecisionStudy(
        dataset=dataset,
        factors=study_factors,
        series=series,
        analytes=analytes,
        precision=precision,
        agreement=measure_agreement(analytes, series, total_sds),
        blanks=measure_blanks(dataset.matrix.genes, signal) if signal else (),
        linearity=measure_linearity(dataset, analytes, series, signal) if signal else (),
        dilution=measure_dilutions(dataset, analytes, series, total_sds),
        lot_pairs=measure_lot_bias(dataset, analytes, series),
        warnings=warnings,
    )


def _require_replicates(dataset: StudyDataset, series: Sequence[ReplicateSeries]) -> None:
    largest = max(series, key=lambda item: len(item.rows))
    if len(largest.rows) > MAX_REPLICATES:
        raise InputError(
            f"specimen {largest.label} has {len(largest.rows):,} replicates",
            f"Give at most {MAX_REPLICATES:,}",
        )
    if len(largest.rows) < 2 and all(item.is_standard for item in series):
        raise InputError(
            "has no replicates: no two usable samples have the same `specimen`. "
            f"{dataset.describe_exclusions()}".strip(),
            "Give every measurement of one material the same name under `specimen`",
            file=dataset.sheet.file,
        )


def _require_table_size(
    series: Sequence[ReplicateSeries], analyte_count: int, factor_count: int
) -> None:
    specimen_count = sum(len(item.rows) > 1 for item in series)
    row_count = (specimen_count + 1) * analyte_count * (factor_count + 2)
    if row_count > MAX_TABLE_ROWS:
        raise InputError(
            f"{specimen_count:,} specimens and {analyte_count:,} genes and scores would give "
            f"{row_count:,} rows of precision.csv, and the limit is {MAX_TABLE_ROWS:,}",
            "Give fewer specimens, or a matrix of fewer genes",
        )


def _iter_warnings(
    dataset: StudyDataset, blanks: Sequence[str], signatures: Sequence[Signature]
) -> Iterator[str]:
    failures = {name for source in dataset.sources for name in source.failures}
    if failed := [name for name in blanks if name in failures]:
        yield f"The limit of blank includes blanks that failed QC: {format_truncated_list(failed)}."
    usable = set(dataset.matrix.samples)
    scores = [s for source in dataset.sources for s in source.scores if s.sample in usable]
    for signature in signatures:
        rows = [score for score in scores if score.signature == signature.name]
        if notes := Counter(score.note for score in rows if score.score is None):
            yield (
                f"{signature.name} has no score for {notes.total():,} of {len(rows):,} samples. "
                f"{notes.most_common(1)[0][0].rstrip('.')}."
            )
    scored = (name for source in dataset.sources for run in source.runs for name in run.signatures)
    if not signatures and (names := dict.fromkeys(scored)):
        yield f"For the scores of {format_truncated_list(names)}, add --signature or --assay."


def _iter_precision_rows(
    analytes: AnalyteValues,
    factors: StudyFactors,
    series: Sequence[ReplicateSeries],
    *,
    has_cv: bool,
) -> Iterator[PrecisionRow]:
    """Yield the pooled rows, and then each series's."""
    values = analytes.values.copy()
    relative = np.full(values.shape, np.nan)
    replicated = [item for item in series if len(item.rows) > 1]
    for item in replicated:
        # Values that are cut off at the background would understate the variance.
        is_censored = analytes.is_undetected[item.rows].any(axis=0)
        values[item.rows] = np.where(is_censored, np.nan, values[item.rows])
        if "linear" in analytes.units:
            means = average_measured(values[item.rows])
            relative[item.rows] = values[item.rows] / np.where(means > 0, means, np.nan)
    units, components = np.array(analytes.units), (REPEATABILITY, *factors.names, TOTAL)
    pooled = [item.rows for item in replicated if item.is_standard]
    labels = ("", *(item.label for item in replicated))
    strata_by_fit = (pooled, *([item.rows] for item in replicated))
    fits = _iter_fits(values, factors.levels, strata_by_fit)
    for label, strata, fit in zip(labels, strata_by_fit, fits, strict=True):
        rows: IndexArray = np.concatenate([np.empty(0, np.intp), *strata])
        sds, means = np.sqrt(fit.variances), average_measured(values[rows])
        cvs: Floats = np.full(sds.shape, np.nan)
        if has_cv and "linear" in analytes.units:
            cvs = np.sqrt(fit_variance_components(relative, factors.levels, strata).variances)
        elif has_cv:  # of a log-normal variable
            is_gene = units != SCORE_UNIT
            cvs[is_gene] = np.sqrt(np.expm1(fit.variances[is_gene] * math.log(2) ** 2))
        cvs[units == SCORE_UNIT] = np.nan  # a score has no natural zero
        low, high = compute_sd_intervals(fit.variances, fit.df)
        numbers = np.stack([sds, 100 * cvs, low, high, fit.df], axis=2).tolist()
        undetected = analytes.is_undetected[rows].sum(axis=0).tolist()
        for index, (name, unit, count, mean, is_varied) in enumerate(
            zip(
                analytes.names,
                analytes.units,
                fit.counts.tolist(),
                means.tolist(),
                fit.is_varied.tolist(),
                strict=True,
            )
        ):
            notes = _explain_components(
                components, [cells[0] for cells in numbers[index]], is_varied
            )
            if not count:
                cause = f"not detected in {undetected[index]} of {len(rows)} replicates"
                notes = [cause if undetected[index] else "fewer than two values"] * len(notes)
            for component, (sd, cv, low, high, df), note in zip(
                components, numbers[index], notes, strict=True
            ):
                yield PrecisionRow(
                    name, label, component, sd, cv, count, low, high, df, mean, unit, note, not note
                )


def _iter_fits(
    values: Floats, levels: IndexArray, strata_by_fit: Sequence[Sequence[IndexArray]]
) -> Iterator[VarianceComponents]:
    """Yield the fits in order. They are independent, and numpy releases the GIL."""
    fit = partial(fit_variance_components, values, levels)
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        yield from pool.map(fit, strata_by_fit, buffersize=4 * _THREAD_COUNT)


def _explain_components(
    components: Sequence[str], sds: Sequence[float], is_varied: Sequence[bool]
) -> list[str]:
    """Return why each component has no estimate, and which factors the total lacks."""
    if is_varied[-1] and not math.isnan(sum(sds)):
        return [""] * len(components)
    items = list(zip(components, sds, is_varied, strict=True))[:-1]
    constant = [name for name, _, varies in items if not varies]
    confounded = [name for name, sd, varies in items if varies and math.isnan(sd)]
    notes = dict.fromkeys(components, "")
    for name in constant:
        notes[name] = f"no specimen was measured in more than one {name}"
    for name in confounded:
        others = " and ".join(other for other in confounded if other != name)
        notes[name] = f"the design cannot separate it from {others}; the total includes it"
    if math.isnan(sds[-1]):
        notes[TOTAL] = "too few replicates for these factors"
    elif constant:
        notes[TOTAL] = f"it lacks the variance of {' and '.join(constant)}"
    return list(notes.values())
