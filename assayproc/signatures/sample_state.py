"""Per-sample state that a call depends on, besides the expression values and sheet row."""

from collections.abc import Mapping
from copy import replace

import msgspec

from assayproc.normalize.lot_correction import Lot
from assayproc.signatures.reasons import EXCLUSION_CODES, OFF_SCALE_CODES, Reason
from assayproc.signatures.scales import detect_scale_mismatches
from parsers.core.model import Matrix

# The settings that determine a sample's values, such as {"housekeeping.genes": "ACTB, GUSB"}.
type Normalization = Mapping[str, str]
BASE_LOT_KEY = "base_lot"
_NO_LOT = Lot("")


class SampleState(msgspec.Struct, frozen=True, kw_only=True):
    lot: Lot = _NO_LOT
    role: str = ""  # as a manifest recorded it
    reasons: tuple[Reason, ...] = ()  # each withholds every call
    blocked_genes: Mapping[str, Reason] = {}  # no score uses their values
    scale_mismatch: Reason | None = None  # withholds the scores too
    normalization: Normalization | None = None  # None: unknown
    is_detection_known: bool = False  # whether values were compared with the sample's background
    is_run_checked: bool = False  # whether `process` checked its controls, lot and replicates
    uncorrected_genes: tuple[str, ...] = ()  # detected genes that its lot's bridge did not measure
    bound_margin: float = 0.0  # log2: how much too low an assumed cycle count may make its bounds
    notes: tuple[str, ...] = ()  # added to the note of each score

    @property
    def exclusions(self) -> tuple[Reason, ...]:
        """The reasons for which it is left out of expression.csv."""
        return tuple(reason for reason in self.reasons if reason.code in EXCLUSION_CODES)

    @property
    def is_on_scale(self) -> bool:
        return not any(reason.code in OFF_SCALE_CODES for reason in self.reasons)

    def add_reasons(self, *reasons: Reason) -> SampleState:
        return replace(self, reasons=(*self.reasons, *reasons)) if reasons else self

    def add_note(self, note: str) -> SampleState:
        return replace(self, notes=(*self.notes, note))


class SampleMatrix(Matrix, frozen=True, kw_only=True):
    """A matrix with the state of each of its samples."""

    states: Mapping[str, SampleState]


def attach_states(matrix: Matrix, states: Mapping[str, SampleState]) -> SampleMatrix:
    values = {name: getattr(matrix, name) for name in Matrix.__struct_fields__}
    return SampleMatrix(**values, states=states)


def to_sample_matrix(matrix: Matrix) -> SampleMatrix:
    """Return `matrix` if it has states. Otherwise check its scale, and create them."""
    if isinstance(matrix, SampleMatrix):
        return matrix
    mismatches = detect_scale_mismatches(matrix)
    states = {name: SampleState(scale_mismatch=mismatches.get(name)) for name in matrix.samples}
    return attach_states(matrix, states)


def find_differences(trained: Normalization, actual: Normalization) -> dict[str, tuple[str, str]]:
    """Return both values of each setting that differs. An absent key means its default."""
    keys = dict.fromkeys((*trained, *actual))
    if trained.get("steps") != actual.get("steps"):  # that explains the absence of other keys
        keys = {key: None for key in keys if key == "steps" or (key in trained and key in actual)}
    if BASE_LOT_KEY not in trained or BASE_LOT_KEY not in actual:  # it may be the same lot
        keys.pop(BASE_LOT_KEY, None)
    pairs = ((key, trained.get(key, "the default"), actual.get(key, "the default")) for key in keys)
    return {key: (old, new) for key, old, new in pairs if old.casefold() != new.casefold()}


def describe_differences(trained: Normalization, actual: Normalization) -> list[str]:
    differences = find_differences(trained, actual).items()
    return [f"{key}: {old} in training, but {new} here" for key, (old, new) in differences]
