"""The content of an `.eds` file, independent of its layout."""

from typing import Literal

import msgspec

from parsers.core.errors import InputError, UnfinishedRunError
from parsers.qpcr.positions import PlateShape

type ReactionKey = tuple[int, str]  # the well index (from 0, row by row) and the target


class ReactionSetup(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One target in one well, as the operator set it up."""

    sample: str
    dye: str
    task: str
    quantity: float | None
    is_omitted: bool = False
    flags: tuple[str, ...] = ()


class ReactionResult(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The stored analysis of one target in one well."""

    sample: str
    cq: float | None  # None: undetermined
    is_omitted: bool = False
    flags: tuple[str, ...] = ()
    melt_temperatures: tuple[float, ...] = ()


class EdsExperiment(msgspec.Struct, frozen=True, kw_only=True):
    dialect: str
    instrument: str
    names: tuple[str, ...]  # the experiment's name, and the path under which it was saved
    end_time_ms: float | None  # since the Unix epoch
    shape: PlateShape
    cycles: int | None
    setups: dict[ReactionKey, ReactionSetup]
    results: dict[ReactionKey, ReactionResult]
    cq_method: Literal["ct", "crt"] = "ct"
    reference_genes: tuple[str, ...] = ()
    calibrator: str = ""
    calibrator_group: str = ""
    confidence: float | None = None
    group_by_sample: dict[str, str]


EXPORT_FIX = "Open it in the instrument's software and export Results, as xlsx or text"


def require_finished_run(state: str) -> None:
    """Raise UnfinishedRunError unless the run's `state` is COMPLETE or COMPLETED."""
    if not state.startswith("COMPLETE"):
        raise UnfinishedRunError(
            f"is a run that has not finished (its state is {state[:40] or 'not stated'})",
            "Save it again when the run has ended. If it was stopped early, export its Results",
        )


def make_unanalysed_error(problem: str = "is a finished run that stores no Cq") -> InputError:
    return InputError(
        problem, "Open it in the instrument's software, analyse and save it, or export its Results"
    )
