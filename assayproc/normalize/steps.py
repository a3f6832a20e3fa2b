"""The steps that an assay can list, and the loop that fits and applies them."""

from collections.abc import Sequence

import msgspec

from assayproc.normalize.background import Background, Floor, Offset, ProbeCorrection, ScaledFloor
from assayproc.normalize.quantile import Quantile
from assayproc.normalize.scaling import Cpm, Housekeeping, MedianOfRatios, MirnaContent, Positive
from assayproc.normalize.state import AppliedStep, FitSource, NormalizationState

type AnyStep = (
    ProbeCorrection
    | Background
    | Floor
    | ScaledFloor
    | Offset
    | Positive
    | Housekeeping
    | MirnaContent
    | Cpm
    | MedianOfRatios
    | Quantile
)


class NormalizationResult(msgspec.Struct, frozen=True):
    """The final state, the fitted steps, and a record of each step as it was applied."""

    state: NormalizationState
    fitted: tuple[AnyStep, ...]
    applied: tuple[AppliedStep, ...]


def apply_steps(
    state: NormalizationState, steps: Sequence[AnyStep], *, frozen: bool
) -> NormalizationResult:
    """Fit each of `steps` if needed, and apply it, in order.

    `frozen` means that the steps come from a reference, which `AppliedStep.fitted_on`
    records.
    """
    fitted, applied = [], []
    origin = FitSource.REFERENCE if frozen else FitSource.FIXED
    for step in steps:
        fitted.append(step.fit(state))
        outcome = fitted[-1].apply(state)
        state, sample_values = outcome.state, outcome.by_sample
        applied.append(
            AppliedStep(
                name=step.name,
                summary=outcome.summary,
                fitted_on=FitSource.RUN if step.requires_fit else origin,
                by_sample={}
                if sample_values is None
                else dict(zip(state.samples, sample_values.tolist(), strict=True)),
            )
        )
    return NormalizationResult(state, tuple(fitted), tuple(applied))
