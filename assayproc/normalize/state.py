"""The Step base class, and the state that passes between normalization steps."""

from collections.abc import Callable, Container, Mapping, Sequence
from copy import replace
from enum import StrEnum
from functools import cached_property, partial
from itertools import compress
from typing import ClassVar, Literal, Self

import msgspec
import numpy as np

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, Floats, Mask, Matrix, Platform, ProbeKind, Probes
from parsers.core.serialization import Record
from qc.counts.metrics import find_undetected, get_analyte_mask, select_columns


class NormalizationState(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The values of QC-passed samples during normalization, control probes included."""

    samples: tuple[str, ...]
    probes: Probes
    linear: Floats
    # Set if log2 is not log2(`linear`): zero has no logarithm, and voom adds a prior.
    # A function, since a later step often discards the log2 values of an earlier one.
    compute_log2: Callable[[], Floats] | None = None
    undetected: Mask
    counts: Floats | None  # as read, where the platform counts
    # The product of the scaling steps' factors so far: a column with a row for each sample.
    scale_factors: Floats | float = 1.0

    @cached_property
    def log2(self) -> Floats:
        return self.compute_log2() if self.compute_log2 else _compute_log2(self.linear)

    @property
    def genes(self) -> tuple[str, ...]:
        return tuple(compress(self.probes.genes, get_analyte_mask(self.probes).tolist()))


class FitSource(StrEnum):
    """Where a step's parameters come from. Manifests store the values."""

    FIXED = "fixed"
    REFERENCE = "reference"
    RUN = "this run"


class AppliedStep(msgspec.Struct, frozen=True, kw_only=True):
    """A step as it was applied, for the manifest and the report."""

    name: str
    summary: str  # one sentence, with the values used
    fitted_on: FitSource
    by_sample: Mapping[str, float] = {}  # the step's factor or level

    @property
    def is_run_dependent(self) -> bool:
        return self.fitted_on is FitSource.RUN


class StepOutcome(msgspec.Struct, frozen=True):
    """A step's new state, its one-sentence summary, and its per-sample factor or level."""

    state: NormalizationState
    summary: str
    by_sample: Floats | None = None


class Step(Record, kw_only=True, frozen=True, tag_field="step"):
    """An entry of an assay's [[steps]]. `fit` returns a copy with its parameters filled in."""

    only: Literal["mrna", "mirna"] | None = None
    # Whether a gene's result changes with which other genes the table has.
    reads_all_genes: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def requires_fit(self) -> bool:
        """Whether the step must be fitted on a group of samples before it can be applied."""
        return False

    def fit(self, state: NormalizationState) -> Self:
        """Return this step with any parameters that depend on other samples fitted on `state`."""
        return self

    def apply(self, state: NormalizationState) -> StepOutcome:
        """Apply the fitted step. Each sample's result depends only on that sample."""
        raise NotImplementedError


def create_state_from_counts(
    run: CountRun, passed: Mask, *, is_sequenced: bool
) -> NormalizationState:
    """Return the initial state of the samples of `run` that the mask `passed` selects."""
    counts = run.counts if passed.all() else run.counts[passed]
    return NormalizationState(
        samples=tuple(run.samples[i].name for i in np.flatnonzero(passed)),
        probes=run.probes,
        linear=counts,
        undetected=find_undetected(counts, run.probes, is_sequenced=is_sequenced),
        counts=counts,
    )


def create_state_from_log2(matrix: Matrix) -> NormalizationState:
    """Return the initial state of a log2 `matrix`.

    An undetected gene takes its bound as its value, so that corrections also shift the
    bound.
    """
    genes, bounds = matrix.genes, matrix.bounds
    is_undetected = (
        np.zeros(matrix.values.shape, np.bool_) if bounds is None else np.isfinite(bounds)
    )
    log2 = matrix.values if bounds is None else np.where(is_undetected, bounds, matrix.values)
    with np.errstate(over="ignore"):
        linear = np.exp2(log2)
    return NormalizationState(
        samples=matrix.samples,
        probes=Probes(genes, ("",) * len(genes), (ProbeKind.TARGET,) * len(genes), genes),
        linear=linear,
        compute_log2=lambda: log2,
        undetected=is_undetected,
        counts=None,
    )


def to_log2_matrix(state: NormalizationState, platform: Platform | None) -> Matrix:
    """Return the genes' log2 values, with a bound wherever a gene is undetected."""
    is_analyte = get_analyte_mask(state.probes)
    values, is_undetected = (
        select_columns(state.log2, is_analyte),
        np.compress(is_analyte, state.undetected, axis=1),
    )
    return Matrix(
        samples=state.samples,
        genes=state.genes,
        # A count within the background is still a count; a well that never amplified has no Cq.
        values=np.where(is_undetected, np.nan, values) if state.counts is None else values,
        bounds=np.where(is_undetected, values, np.nan) if is_undetected.any() else None,
        scale="log2",
        platform=platform,
    )


def to_linear_matrix(state: NormalizationState, platform: Platform | None) -> Matrix:
    """Return the genes' linear values. Without counts, an undetected gene is NaN."""
    values = state.linear
    if state.counts is None:
        values = np.where(state.undetected, np.nan, values)
    return Matrix(
        samples=state.samples,
        genes=state.genes,
        values=select_columns(values, get_analyte_mask(state.probes)),
        scale="linear",
        platform=platform,
    )


def select_samples[M: Matrix](matrix: M, names: Container[str]) -> M:
    """Return the rows of `matrix` whose sample is in `names`."""
    rows = [row for row, sample in enumerate(matrix.samples) if sample in names]
    if len(rows) == len(matrix.samples):
        return matrix
    return msgspec.structs.replace(
        matrix,
        samples=tuple(matrix.samples[row] for row in rows),
        values=matrix.values[rows],
        bounds=None if matrix.bounds is None else matrix.bounds[rows],
    )


def rename_genes(state: NormalizationState, genes: tuple[str, ...]) -> NormalizationState:
    return replace(state, probes=replace(state.probes, genes=genes))


def replace_analyte_values(state: NormalizationState, linear: Floats) -> NormalizationState:
    """Return `state` with the genes' values from `linear`, and the controls' unchanged.

    Later steps may need the controls, so they are written into `linear` in place: for ten
    years of lanes, a copy takes 300 MB.
    """
    controls = ~get_analyte_mask(state.probes)
    linear[:, controls] = state.linear[:, controls]
    return replace(state, linear=linear, compute_log2=None)


def scale_samples(
    state: NormalizationState, factors: Floats, log2: Floats | None = None
) -> NormalizationState:
    """Multiply each sample by its factor. `log2` overrides the result's log2 values."""
    if unscaled := [state.samples[i] for i in np.flatnonzero(~np.isfinite(factors))]:
        raise InputError(
            f"{format_truncated_list(unscaled)} cannot be scaled: none of the step's probes has "
            f"a value",
            "Leave the sample out, or choose other steps in the assay",
        )
    factor_column = factors[:, None]
    compute_unscaled = state.compute_log2 or partial(_compute_log2, state.linear)
    return replace(
        state,
        linear=state.linear * factor_column,
        compute_log2=lambda: compute_unscaled() + np.log2(factor_column) if log2 is None else log2,
        scale_factors=state.scale_factors * factor_column,
    )


def find_gene_columns(probes: Probes, genes: Sequence[str]) -> Mask:
    """Return the mask of `genes`. Case matters only if the panel has both spellings."""
    columns = np.flatnonzero(get_analyte_mask(probes)).tolist()
    # A miRNA's name in raw.csv has its correction after it.
    exact = {names[i]: i for names in (probes.names, probes.genes) for i in columns}
    folded = {gene.casefold(): i for gene, i in exact.items()} if genes else {}
    column_by_gene = {gene: exact.get(gene, folded.get(gene.casefold())) for gene in genes}
    if absent := [gene for gene, column in column_by_gene.items() if column is None]:
        raise InputError(
            f"the panel has no gene named {format_truncated_list(absent)} in a class that is "
            f"normalized",
            "Spell housekeepers as in the `gene` column of `assayproc read`",
        )
    mask = np.zeros(len(probes.genes), np.bool_)
    mask[[i for i in column_by_gene.values() if i is not None]] = True
    return mask


def find_housekeeper_columns(probes: Probes, genes: Sequence[str]) -> Mask:
    """Return the mask of `genes` or, if it is empty, of the panel's housekeeping probes."""
    return (
        find_gene_columns(probes, genes) if genes else probes.get_kind_mask(ProbeKind.HOUSEKEEPING)
    )


def _compute_log2(linear: Floats) -> Floats:
    """Return log2 of `linear`, taking values of 0 or less as 0.5."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log2: Floats = np.log2(linear)
    log2[linear <= 0] = np.log2(0.5)
    return log2
