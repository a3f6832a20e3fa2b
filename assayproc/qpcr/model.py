"""An assay's qPCR settings, and the records that a plate analysis produces."""

from collections import defaultdict
from collections.abc import Mapping
from math import fsum
from typing import Annotated, Literal

import msgspec

from assayproc.normalize.genorm import GeneStability
from assayproc.normalize.state import AppliedStep
from parsers.core.errors import InputError
from parsers.core.model import Matrix
from parsers.core.serialization import Record
from qc.qpcr.replicates import PlateSample, Replicates
from qc.qpcr.standard_curves import StandardCurve
from qc.rules import Checks

Cycle = Annotated[float, msgspec.Meta(ge=10, le=100)]
DEFAULT_CONFIDENCE = 0.95

# A quantity's position relative to its standards. Empty where it was not read from a curve.
type QuantityRange = Literal["within", "below", "above", "undetected", ""]


class QpcrSettings(Record, kw_only=True, frozen=True):
    """An assay's [qpcr] table. An omitted setting is taken from the export, if it has one."""

    multiplex: bool | None = None  # whether a target is paired with the references in its own well
    confidence: float | None = None  # of the RQ interval, such as 0.95
    efficiencies: Mapping[str, float] = {}  # percent, by target
    efficiency_from_curves: bool = False
    cycles: Cycle | None = None  # an undetected target's Cq is later than this
    tie_plates: bool = False  # one name is one sample, on whichever plate
    inter_run_calibrators: tuple[str, ...] = ()
    # Rules that change replicates. None applies unless the assay declares it.
    max_cq: Cycle | None = None  # a later Cq counts as undetected
    undetected_cq: Cycle | None = None  # imputed for undetected wells, except a reference gene's
    outlier_sd: Annotated[float, msgspec.Meta(gt=0)] | None = None  # drop wells down to this SD

    def __post_init__(self) -> None:
        if self.confidence is not None and not 0.5 <= self.confidence < 1:
            raise ValueError(f"confidence is {self.confidence:g}, but must be a share such as 0.95")
        for target, percent in self.efficiencies.items():
            if not 30 <= percent <= 200:
                raise ValueError(
                    f"the efficiency of {target} is {percent:g}, but must be a percentage from "
                    "30 to 200, such as 95 for an amplification factor of 1.95"
                )


class GroupDesign(msgspec.Struct, frozen=True, kw_only=True):
    """The biological groups of a run's samples."""

    groups: Mapping[str, str] = {}  # by sample
    specimens: Mapping[str, str] = {}  # by sample, where it has one
    calibrator: str = ""  # the group whose RQ is 1
    is_requested: bool = False  # whether a setting, and not only the export, names that group

    def average_by_specimen(self, values: Mapping[str, float]) -> dict[tuple[str, ...], float]:
        """Return each biological replicate's mean of `values`, keyed by its sample names."""
        samples_by_specimen = defaultdict(list)
        for sample in values:
            specimen = self.specimens.get(sample, "")
            samples_by_specimen[specimen, "" if specimen else sample].append(sample)
        return {
            tuple(samples): fsum(values[sample] for sample in samples) / len(samples)
            for samples in samples_by_specimen.values()
        }


class DdctRow(msgspec.Struct, frozen=True, gc=False):
    """A row of ddct.csv. A reference gene's row, and a failed sample's, stop at `ct_sd`."""

    sample: str
    target: str
    n: int
    ct_mean: float | None = None  # as measured, with no efficiency correction
    ct_sd: float | None = None
    dct: float | None = None  # before inter-run calibration
    ddct: float | None = None  # after it
    rq: float | None = None
    rq_min: float | None = None
    rq_max: float | None = None
    dct_sd: float | None = None
    dct_se: float | None = None
    dct_above: float | None = None  # an undetected target's bound
    plate_shift: float | None = None  # subtracted from dct by inter-run calibration
    note: str = ""  # why a value is missing, and the wells that were left out or imputed
    group: str = ""  # the sample's biological group


class FoldChange(msgspec.Struct, frozen=True, gc=False):
    """A row of fold_changes.csv: one target in one biological group."""

    group: str
    target: str
    calibrator: str  # the group or samples that `rq` is relative to
    n: int  # biological replicates
    ddct: float | None = None
    ddct_sd: float | None = None
    rq: float | None = None
    rq_min: float | None = None  # from this group's spread alone
    rq_max: float | None = None
    low: float | None = None  # from the calibrator group's spread too
    high: float | None = None
    note: str = ""
    replicates: tuple[tuple[str, float], ...] = ()  # each one's name and RQ; not a column


class AbsoluteQuantity(msgspec.Struct, frozen=True, gc=False):
    """A row of quantities.csv, in the unit of the standards."""

    sample: str
    target: str
    n: int  # wells with a Cq
    quantity: float | None = None
    low: float | None = None
    high: float | None = None
    note: str = ""
    range: QuantityRange = ""
    standard_min: float | None = None
    standard_max: float | None = None
    # Not a column. used: `quantity` is the export's. conflict: the export's is implausible.
    vendor_status: Literal["", "used", "conflict"] = ""

    @property
    def is_extrapolated(self) -> bool:
        return self.range in ("below", "above")


class WithheldTarget(msgspec.Struct, frozen=True, gc=False):
    """A target that was measured in a sample, but that QC excludes from the results."""

    sample: str
    target: str
    reason: str
    is_contaminated: bool = False  # its signal is too close to a blank's


class PlateAnalysis(msgspec.Struct, frozen=True, kw_only=True):
    """The verdicts, replicate statistics and relative quantities of a qPCR run."""

    checks: Checks
    # By name in qc.csv, controls included.
    samples: Mapping[str, PlateSample] = {}
    # Each sample's sheet row. `role` is filled in for controls that only the export marks, and
    # `name` for samples whose name was given a suffix to make it unique.
    annotations: Mapping[str, Mapping[str, str]] = {}
    groups: tuple[Replicates, ...] = ()
    withheld: tuple[WithheldTarget, ...] = ()
    curves: tuple[StandardCurve, ...] = ()
    stability: tuple[GeneStability, ...] = ()
    # -dCt of passed samples, without the reference genes; None where there is no reference gene.
    expression: Matrix | None = None
    delta_ct: Matrix | None = None  # the same before inter-run calibration
    rows: tuple[DdctRow, ...] = ()
    design: GroupDesign = msgspec.field(default_factory=GroupDesign)
    confidence: float = DEFAULT_CONFIDENCE  # of the groups' intervals
    # Before the run's controls are checked. `Result.quantity_rows` has what may be reported.
    unchecked_quantities: tuple[AbsoluteQuantity, ...] = ()
    steps: tuple[AppliedStep, ...] = ()
    reference_genes: tuple[str, ...] = ()
    cq_method: Literal["ct", "crt"] = "ct"
    # dCt by calibrator sample and target, for a reference to freeze.
    calibrators: Mapping[str, Mapping[str, float]] = {}
    # By their names in qc.csv: the samples that shifted their plates, and each sample's
    # calibrators for RQ.
    inter_run_calibrators: frozenset[str] = frozenset()
    rq_calibrators: Mapping[str, tuple[str, ...]] = {}
    rq_confidence: Mapping[str, float] = {}  # by sample, such as 0.95
    # By sample, in log2: how much too low an assumed cycle count may make its bounds.
    bound_margins: Mapping[str, float] = {}
    no_call: Mapping[str, str] = {}  # by sample: why it is uncalibrated
    warnings: tuple[str, ...] = ()
    problem: InputError | None = None

    @property
    def contaminated(self) -> set[tuple[str, str]]:
        """The samples and targets that are withheld as too close to a blank."""
        return {(entry.sample, entry.target) for entry in self.withheld if entry.is_contaminated}
