"""Normalization steps for counts near zero. Each uses only the sample's own counts."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from assayproc.normalize.state import NormalizationState, Step, StepOutcome, replace_analyte_values
from parsers.core.errors import InputError
from parsers.core.model import Floats, ProbeKind
from qc.counts.metrics import (
    compute_detection_limit,
    compute_row_geomeans,
    compute_row_means,
    find_ladder_columns,
    select_columns,
)

NonNegativeCount = Annotated[float, Meta(ge=0, le=1e9)]
MISSING_CONTROLS_FIX = (
    "Export the counts with their controls, or give an assay whose [[steps]] need none, such as "
    'step = "housekeeping" alone'
)

_BACKGROUND_ESTIMATORS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "geomean": ("geometric mean", compute_row_geomeans),
    "mean": ("mean", compute_row_means),
    "mean+2sd": ("mean + 2 SD", compute_detection_limit),
    "max": ("maximum", lambda negatives: np.fmax.reduce(negatives, axis=1, initial=np.nan)),
}


class Background(Step, kw_only=True, frozen=True, tag="background"):
    """Correct each gene's count for the background of its sample's negative controls.

    With background b, `subtract` gives max(count - b, floor) and `threshold` gives
    max(count, b, floor). Control probes are unchanged.

    Parameters
    ----------
    level : {"geomean", "mean", "mean+2sd", "max"}
        The statistic of the negative control counts that gives b.
    mode : {"subtract", "threshold"}
        Whether to subtract b, or raise lower counts to it.
    floor : float
        The lowest resulting value, in counts.
    """

    level: Literal["geomean", "mean", "mean+2sd", "max"] = "geomean"
    mode: Literal["subtract", "threshold"] = "subtract"
    floor: NonNegativeCount = 10  # before scaling; the default assay uses 0, and ScaledFloor

    def apply(self, state: NormalizationState) -> StepOutcome:
        description, summarize = _BACKGROUND_ESTIMATORS[self.level]
        background = summarize(
            select_columns(state.linear, state.probes.get_kind_mask(ProbeKind.NEGATIVE))
        )
        if np.isnan(background).any():
            raise InputError(
                f"there are too few negative controls to take their {description} as the "
                f"background",
                MISSING_CONTROLS_FIX,
            )
        if self.mode == "subtract":
            values = state.linear - background[:, None]
            action = f"Subtracted the negatives' {description}"
        else:
            values = np.maximum(state.linear, background[:, None])
            action = f"Raised lower counts to the negatives' {description}"
        floored = replace_analyte_values(state, np.maximum(values, self.floor, out=values))
        return StepOutcome(floored, f"{action}, with a floor of {self.floor:g}.", background)


class ProbeCorrection(Step, kw_only=True, frozen=True, tag="probe-correction"):
    """Subtract each miRNA probe's specific background.

    The result is max(round(count - factor * POS_A), 1), where `factor` is the number that
    the vendor appends to the probe's name. Probes without a factor are unchanged.
    """

    def apply(self, state: NormalizationState) -> StepOutcome:
        factors = np.array(state.probes.corrections)
        if not factors.any():
            return StepOutcome(state, "No probe of this panel carries a correction.")
        pos_a = find_ladder_columns(state.probes).get("A")
        if pos_a is None:
            raise InputError(
                "the miRNA probes' corrections are shares of POS_A, and there is no POS_A",
                "Export the counts with their controls",
            )
        corrected = np.maximum(np.round(state.linear - state.linear[:, [pos_a]] * factors), 1)
        return StepOutcome(
            replace_analyte_values(state, np.where(factors > 0, corrected, state.linear)),
            f"Took their own background, a share of POS_A, off {(factors > 0).sum()} probes.",
        )


class Floor(Step, kw_only=True, frozen=True, tag="floor"):
    """Raise each gene's value to a minimum: max(value, at).

    Parameters
    ----------
    at : float
        The minimum, on the linear scale.
    """

    at: NonNegativeCount = 1

    def apply(self, state: NormalizationState) -> StepOutcome:
        floored = replace_analyte_values(state, np.maximum(state.linear, self.at))
        return StepOutcome(floored, f"Raised lower values to {self.at:g}.")


class ScaledFloor(Step, kw_only=True, frozen=True, tag="scaled-floor"):
    """Raise values to min(`at` x the sample's scale factor, `at`).

    A sample that was scaled up has little RNA: its floor stays at `at`, so that undetected genes
    do not rise as the input falls. A sample that was scaled down keeps its low detected counts.
    """

    at: NonNegativeCount = 10  # replicates agree best here: see docs/benchmarks.md

    def apply(self, state: NormalizationState) -> StepOutcome:
        floors = self.at * np.minimum(state.scale_factors, np.ones((len(state.samples), 1)))
        return StepOutcome(
            replace_analyte_values(state, np.maximum(state.linear, floors)),
            f"Raised lower values to {self.at:g}, or to {self.at:g} times the sample's scale "
            "factor where that is less.",
            floors[:, 0],
        )


class Offset(Step, kw_only=True, frozen=True, tag="offset"):
    """Add a constant to each gene's value: value + add.

    Parameters
    ----------
    add : float
        The constant, on the linear scale.
    """

    add: NonNegativeCount = 1

    def apply(self, state: NormalizationState) -> StepOutcome:
        shifted = replace_analyte_values(state, state.linear + self.add)
        return StepOutcome(shifted, f"Added {self.add:g} to every count.")
