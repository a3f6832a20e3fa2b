"""Normalization steps that multiply each sample by one factor."""

from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta, structs

from assayproc.normalize.background import MISSING_CONTROLS_FIX, NonNegativeCount
from assayproc.normalize.state import (
    NormalizationState,
    Step,
    StepOutcome,
    find_gene_columns,
    find_housekeeper_columns,
    scale_samples,
)
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats, ProbeKind
from qc.counts.metrics import (
    MIRNA_TOP_COUNT,
    compute_row_geomeans,
    compute_row_sums,
    divide_or_nan,
    find_ladder_columns,
    get_analyte_mask,
    select_columns,
    select_top_values,
)


class TargetScalingStep(Step, kw_only=True, frozen=True):
    """Multiply each sample by target / the geometric mean of selected probes.

    Parameters
    ----------
    target : float or {"mean", "geomean"}
        The value, in counts, that the geometric mean is scaled to. `mean` (as in nSolver)
        and `geomean` fit it as that average of the samples' geometric means.
    """

    target: Annotated[float, Meta(gt=0, le=1e12)] | Literal["mean", "geomean"] = 1000.0
    min_count: NonNegativeCount = 0  # in the geometric mean, a lower count is raised to this

    def select_probe_values(self, state: NormalizationState) -> tuple[str, Floats]:
        """Return a description of the probes that set the scale, and their linear values."""
        raise NotImplementedError

    @property
    def requires_fit(self) -> bool:
        return isinstance(self.target, str)

    def fit(self, state: NormalizationState) -> Self:
        if not isinstance(self.target, str):
            return self
        geomeans = np.sort(self._compute_geomeans(state, self.select_probe_values(state)[1]))
        target = geomeans.mean() if self.target == "mean" else np.exp2(np.log2(geomeans).mean())
        return structs.replace(self, target=float(target))

    def apply(self, state: NormalizationState) -> StepOutcome:
        description, values = self.select_probe_values(state)
        factors = float(self.target) / self._compute_geomeans(state, values)
        summary = f"Scaled the geometric mean of {description} to {self.target:.6g}."
        return StepOutcome(scale_samples(state, factors), summary, factors)

    def _compute_geomeans(self, state: NormalizationState, values: Floats) -> Floats:
        return compute_row_geomeans(np.maximum(values, self.min_count * state.scale_factors))


class Positive(TargetScalingStep, kw_only=True, frozen=True, tag="positive"):
    """Scale each sample by target / the geometric mean of its positive controls.

    Parameters
    ----------
    pos_f : bool
        Whether POS_F is included.
    """

    pos_f: bool = True  # nSolver includes POS_F; NACHO does not

    def select_probe_values(self, state: NormalizationState) -> tuple[str, Floats]:
        columns = state.probes.get_kind_mask(ProbeKind.POSITIVE)
        if not self.pos_f and "F" in (ladder := find_ladder_columns(state.probes)):
            columns[ladder["F"]] = False
        if not columns.any():
            raise InputError("there are no positive controls to scale by", MISSING_CONTROLS_FIX)
        return f"the {columns.sum()} positive controls", select_columns(state.linear, columns)


class Housekeeping(TargetScalingStep, kw_only=True, frozen=True, tag="housekeeping"):
    """Scale each sample by target / the geometric mean of its housekeeping genes.

    Parameters
    ----------
    genes : tuple[str, ...]
        The housekeeping genes. If empty, `fit` takes those that the panel marks and every
        sample has.
    """

    genes: tuple[str, ...] = ()  # empty: the assay's, else those that the panel marks

    def fit(self, state: NormalizationState) -> Self:
        columns = find_housekeeper_columns(state.probes, self.genes)
        if not self.genes:
            columns &= np.isfinite(state.linear).all(axis=0)  # joined codesets: the shared ones
        genes = tuple(sorted(state.probes.genes[i] for i in np.flatnonzero(columns)))
        if not genes:
            raise NoHousekeepersError(
                "the panel marks no housekeeping genes",
                "Name them with --housekeeping or in an assay",
            )
        return TargetScalingStep.fit(structs.replace(self, genes=genes), state)

    def select_probe_values(self, state: NormalizationState) -> tuple[str, Floats]:
        values = select_columns(state.linear, find_gene_columns(state.probes, self.genes))
        if incomplete_samples := [
            state.samples[i] for i in np.flatnonzero(np.isnan(values).any(axis=1))
        ]:
            raise InputError(
                f"not every housekeeper ({format_truncated_list(self.genes)}) was measured in "
                f"{format_truncated_list(incomplete_samples)}",
                "Fit a new reference on all of the codesets, with housekeepers that they share",
            )
        return f"{len(self.genes)} housekeepers ({', '.join(self.genes)})", values


class NoHousekeepersError(InputError):
    """The panel has no housekeeping genes. The pipeline adds geNorm's candidates to it."""


class MirnaContent(TargetScalingStep, kw_only=True, frozen=True, tag="content"):
    """Scale each miRNA sample by target / the geometric mean of the most abundant probes.

    Parameters
    ----------
    top : int
        The number of probes.
    of : {"lane", "run"}
        Whether they are each lane's highest, or (as in nSolver) those with the highest mean
        over all lanes.
    genes : tuple[str, ...]
        The probes to use; fitted when `of` is "run".
    """

    top: Annotated[int, Meta(ge=1)] = MIRNA_TOP_COUNT
    of: Literal["lane", "run"] = "lane"
    genes: tuple[str, ...] = ()
    reads_all_genes = True

    @property
    def requires_fit(self) -> bool:
        return isinstance(self.target, str) or (self.of == "run" and not self.genes)

    def fit(self, state: NormalizationState) -> Self:
        step = self
        if self.of == "run" and not self.genes:
            targets = np.flatnonzero(state.probes.get_kind_mask(ProbeKind.TARGET))
            top = targets[np.argsort(-state.linear[:, targets].mean(axis=0), kind="stable")]
            genes = tuple(state.probes.genes[i] for i in top[: self.top])
            step = structs.replace(self, genes=genes)
        return TargetScalingStep.fit(step, state)

    def select_probe_values(self, state: NormalizationState) -> tuple[str, Floats]:
        if self.genes:
            columns = find_gene_columns(state.probes, self.genes)
            return f"the top {len(self.genes)} probes of all lanes", select_columns(
                state.linear, columns
            )
        targets = select_columns(state.linear, state.probes.get_kind_mask(ProbeKind.TARGET))
        return f"each lane's top {self.top} probes", select_top_values(targets, self.top)


class Cpm(Step, kw_only=True, frozen=True, tag="cpm"):
    """Convert counts to counts per million.

    With N the sample's total over its target and housekeeping probes, a count x becomes 1e6
    * x / N on the linear scale, and voom's log2(1e6 * (x + 0.5) / (N + 1)) on the log2
    scale.
    """

    reads_all_genes = True

    def apply(self, state: NormalizationState) -> StepOutcome:
        depth = compute_row_sums(select_columns(state.linear, get_analyte_mask(state.probes)))
        factors = divide_or_nan(1e6, depth)
        voom = 1e6 * (state.linear + 0.5)
        voom /= depth[:, None] + 1
        summary = "Counts per million target reads; in log2, with voom's prior of half a count."
        return StepOutcome(scale_samples(state, factors, np.log2(voom, out=voom)), summary, factors)


class MedianOfRatios(Step, kw_only=True, frozen=True, tag="median-of-ratios"):
    """Divide each sample by DESeq2's size factor.

    The size factor is the median, over the sample's nonzero genes, of value / the gene's
    geometric mean over samples. It is computed in log2.

    Parameters
    ----------
    log2_means : dict[str, float]
        Each gene's mean log2 value. If empty, it is fitted on the genes that are above zero
        in every sample.
    """

    log2_means: dict[str, float] = {}
    reads_all_genes = True

    @property
    def requires_fit(self) -> bool:
        return not self.log2_means

    def fit(self, state: NormalizationState) -> Self:
        if self.log2_means:
            return self
        columns = np.flatnonzero(get_analyte_mask(state.probes) & (state.linear > 0).all(axis=0))
        if not len(columns):
            raise InputError(
                "no gene is above zero in every sample, so there are no ratios to take",
                "Use another step than median-of-ratios",
            )
        means = np.log2(state.linear[:, columns]).mean(axis=0).tolist()
        genes = (state.probes.genes[i] for i in columns)
        return structs.replace(self, log2_means=dict(zip(genes, means, strict=True)))

    def apply(self, state: NormalizationState) -> StepOutcome:
        means = np.array([self.log2_means.get(gene, np.nan) for gene in state.probes.genes])
        ratios = np.log2(np.where(state.linear > 0, state.linear, np.nan)) - means
        finite_ratios = [row[np.isfinite(row)] for row in ratios]
        factors = np.exp2([-np.median(row) if len(row) else np.nan for row in finite_ratios])
        summary = f"Divided by the median ratio to the means of {len(self.log2_means)} genes."
        return StepOutcome(scale_samples(state, factors), summary, factors)
