"""Differential expression of each group against a baseline."""

import math
from collections.abc import Sequence
from itertools import compress

import msgspec
import numpy as np

from assayproc.signatures.clinical import is_control
from assayproc.signatures.scales import to_log2
from assayproc.stats.linear_model import (
    MIN_GENES_FOR_PRIOR,
    VariancePrior,
    compute_coefficient_tests,
    compute_false_discovery_rates,
    fit_linear_model,
)
from assayproc.study.columns import exclude_incomplete_samples, find_column, split_qualifier
from assayproc.study.confounding import describe_group_confounding
from assayproc.study.dataset import Exclusion, StudyDataset, build_exclusion_table
from assayproc.study.design import (
    CATEGORY,
    NUMERIC,
    ComparisonDesign,
    average_replicates,
    build_design,
)
from assayproc.tables.model import Table, TableCell
from parsers.core.errors import InputError
from parsers.core.message_format import format_count
from parsers.core.model import Floats, Mask

FDR_LIMIT = 0.05
_MIN_DETECTED_SHARE = 0.1
# Inferred from genes of lung tumors, so in another tissue they are no proof of a wrong scale.
_SIGN_CODES = ("looks_dct", "looks_negated_dct")


class GroupContrast(msgspec.Struct, frozen=True, kw_only=True):
    """One group against the baseline. Arrays and lists have an entry per gene."""

    group: str
    log2_fold_change: Floats
    low: Floats
    high: Floats
    t: Floats
    p: Floats
    fdr: Floats
    bounds: Sequence[str]  # "at least", "at most" or empty
    notes: Sequence[str]

    @property
    def is_significant(self) -> Mask:
        return self.fdr < FDR_LIMIT


class GroupComparison(msgspec.Struct, frozen=True, kw_only=True):
    dataset: StudyDataset
    column: str
    design: ComparisonDesign
    genes: tuple[str, ...]
    values: Floats  # log2, specimens x genes. An undetected qPCR target is at its bound
    is_detected: Mask
    contrasts: tuple[GroupContrast, ...]
    prior: VariancePrior | None
    exclusions: tuple[Exclusion, ...]
    confounding: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def baseline(self) -> str:
        return self.design.groups.names[0]

    @property
    def method(self) -> str:
        if not self.prior:
            return f"ordinary t: a prior needs {MIN_GENES_FOR_PRIOR} or more genes that vary"
        df = f"{self.prior.df:.3g}" if math.isfinite(self.prior.df) else "infinite"
        return f"moderated t, with a prior SD of {self.prior.variance**0.5:.3g} on {df} df"

    @property
    def tables(self) -> dict[str, Table]:
        return {
            "comparison": _build_comparison_table(self),
            "excluded": build_exclusion_table(self.exclusions),
        }

    def summarize_contrast(self, contrast: GroupContrast) -> str:
        changes = contrast.log2_fold_change[contrast.is_significant]
        return (
            f"{contrast.group} against {self.baseline}: {len(changes):,} of "
            f"{format_count(len(self.genes), 'gene')} at FDR below {FDR_LIMIT} "
            f"({(changes > 0).sum():,} higher, {(changes < 0).sum():,} lower)"
        )


def compare_groups(
    dataset: StudyDataset,
    group: str,
    baseline: str,
    covariates: Sequence[str] = (),
    pairs: str = "",
) -> GroupComparison:
    """Fit `group` and the covariates to every gene, and test each group against `baseline`.

    A covariate is a column's name, optionally followed by `:numeric` or `:category`. `pairs` is
    a categorical covariate.
    """
    if (mismatch := dataset.scale_mismatch) and mismatch.code not in _SIGN_CODES:
        raise InputError(mismatch.text, file=dataset.sources[0].name)
    column = find_column(dataset, group, "--group")
    kinds = {find_column(dataset, pairs, "--pairs"): CATEGORY} if pairs else {}
    for name, kind in (split_qualifier(text, (NUMERIC, CATEGORY)) for text in covariates):
        kinds.setdefault(find_column(dataset, name, "--covariate"), kind)
    if column in kinds:
        raise InputError(f"`{column}` is both the group and a covariate", "Give it only as --group")
    controls = [
        Exclusion("sample", sample, "a control", row["role"])
        for sample in dataset.matrix.samples
        if is_control(row := dataset.rows[sample])
    ]
    dataset = exclude_incomplete_samples(dataset.exclude_samples(controls), [column, *kinds])
    design = build_design(dataset, column, baseline, list(kinds.items()))
    values, is_detected = _average_specimens(dataset, design)
    is_kept, gene_exclusions = _select_genes(dataset.matrix.genes, is_detected, design)
    if not is_kept.all():
        values, is_detected = values[:, is_kept], is_detected[:, is_kept]
    contrasts, prior = _test_contrasts(values, is_detected, design)
    warnings = [*dataset.warnings, *design.warnings]
    if dataset.matrix.scale == "ct":
        warnings.append(
            "The Ct values are compared as given, so a difference in the amount of RNA counts as "
            "one in expression. Unless they are normalized, add --housekeeping."
        )
    if dataset.exclusions:
        warnings.append(f"{dataset.describe_exclusions()}.")
    return GroupComparison(
        dataset=dataset,
        column=column,
        design=design,
        genes=tuple(compress(dataset.matrix.genes, is_kept)),
        values=values,
        is_detected=is_detected,
        contrasts=contrasts,
        prior=prior,
        exclusions=(*dataset.exclusions, *gene_exclusions),
        confounding=tuple(describe_group_confounding(dataset, design, {column, *kinds})),
        warnings=tuple(warnings),
    )


def _average_specimens(dataset: StudyDataset, design: ComparisonDesign) -> tuple[Floats, Mask]:
    """Return each specimen's mean log2 values, and whether any replicate detected the gene."""
    log2 = to_log2(dataset.matrix)
    values = log2.values
    if log2.bounds is not None:  # leaving out the undetected would bias a group's mean upwards
        values = np.where(np.isnan(values), log2.bounds, values)
    is_detected = log2.detected
    if len(design.specimens) < len(values):
        is_detected = average_replicates(is_detected, design.specimen_indices) > 0
    return average_replicates(values, design.specimen_indices), is_detected


def _select_genes(
    genes: Sequence[str], is_detected: Mask, design: ComparisonDesign
) -> tuple[Mask, list[Exclusion]]:
    """Keep the genes that are detected often enough, in whichever groups, so P stays valid."""
    specimen_count, smallest_group = len(is_detected), np.bincount(design.groups.indices).min()
    required = max(2, math.ceil(min(_MIN_DETECTED_SHARE * specimen_count, smallest_group / 2)))
    counts = is_detected.sum(axis=0, dtype=np.int32)
    if counts.max(initial=0) < required:
        raise InputError(
            f"no gene is detected in {required} or more specimens", "See the runs' QC reports"
        )
    exclusions = [
        Exclusion(
            "gene",
            genes[index],
            f"detected in {counts[index]} of {specimen_count} specimens; {required} are needed",
        )
        for index in map(int, np.flatnonzero(counts < required))
    ]
    return counts >= required, exclusions


def _count_by_group(mask: Mask, design: ComparisonDesign) -> list[list[int]]:
    rows_by_group = (design.groups.indices == i for i in range(len(design.groups.names)))
    return [mask[rows].sum(axis=0, dtype=np.int32).tolist() for rows in rows_by_group]


def _test_contrasts(
    values: Floats, is_detected: Mask, design: ComparisonDesign
) -> tuple[tuple[GroupContrast, ...], VariancePrior | None]:
    baseline, *groups = design.groups.names
    fit = fit_linear_model(values, design.matrix, len(groups))
    tests = compute_coefficient_tests(fit)
    is_absent = np.array(_count_by_group(is_detected, design)) == 0
    contrasts = []
    for index, group in enumerate(groups):
        in_group, in_baseline = is_absent[index + 1], is_absent[0]
        is_inestimable = np.isnan(fit.coefficients[index])
        is_empty = is_inestimable | (in_group & in_baseline)
        p_values = np.where(is_empty, np.nan, tests.p[index])
        notes = {
            "too many values are missing for this model": is_inestimable,
            "not detected in either group": is_empty,
            f"not detected in {group}": in_group,
            f"not detected in {baseline}": in_baseline,
            "no residual variance": np.isnan(p_values),
        }
        bounds = np.select([is_empty, in_group, in_baseline], ["", "at most", "at least"], "")
        contrasts.append(
            GroupContrast(
                group=group,
                log2_fold_change=np.where(is_empty, np.nan, fit.coefficients[index]),
                low=np.where(in_group, np.nan, tests.low[index]),
                high=np.where(in_baseline, np.nan, tests.high[index]),
                t=np.where(is_empty, np.nan, tests.t[index]),
                p=p_values,
                fdr=compute_false_discovery_rates(p_values),
                bounds=bounds.tolist(),
                notes=np.select(list(notes.values()), list(notes), "").tolist(),
            )
        )
    return tuple(contrasts), tests.prior


def _build_comparison_table(comparison: GroupComparison) -> Table:
    """Return comparison.csv: each group's genes in order of P."""
    measured = _count_by_group(~np.isnan(comparison.values), comparison.design)
    detected = _count_by_group(comparison.is_detected, comparison.design)
    columns: dict[str, list[TableCell]] = {}
    for index, contrast in enumerate(comparison.contrasts, 1):
        gene_count = len(comparison.genes)
        statistics = ("log2_fold_change", "low", "high", "t", "p", "fdr")
        cells: dict[str, Sequence[TableCell]] = {
            "gene": comparison.genes,
            "group": [contrast.group] * gene_count,
            "baseline": [comparison.baseline] * gene_count,
            "n": measured[index],
            "n_baseline": measured[0],
            **{name: getattr(contrast, name).tolist() for name in statistics},
            "bound": contrast.bounds,
            "n_detected": detected[index],
            "n_detected_baseline": detected[0],
            "note": contrast.notes,
        }
        order = np.argsort(contrast.p, stable=True).tolist()
        for name, values in cells.items():
            columns.setdefault(name, []).extend(map(values.__getitem__, order))
    return Table(columns)
