"""The data model that all readers return.

Arrays have one row per sample and one column per probe or gene.
"""

from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Platform = Literal["ncounter", "htg", "qpcr"]


class InputFile(msgspec.Struct, frozen=True):
    """A file that a run was read from. A member of an archive is named `archive!member`."""

    name: str
    sha256: str


class ProbeKind(StrEnum):
    """What a probe is for, whatever its vendor calls the class."""

    TARGET = "target"
    HOUSEKEEPING = "housekeeping"
    POSITIVE = "positive"
    NEGATIVE = "negative"
    CONTROL = "control"  # any other control: spike-ins, ligation, genomic DNA, ERCC
    UNSUPPORTED = "unsupported"  # an analyte that we cannot normalize: CNV, protein, SNV


class Probes(msgspec.Struct, frozen=True, dict=True, cache_hash=True):
    """A codeset or panel. Lanes of one codeset share one instance."""

    names: tuple[str, ...]  # as stored: `POS_A(128)`, `hsa-miR-155-5p|0.007`
    classes: tuple[str, ...]  # the vendor's; a PlexSet's without the set: Endogenous, Positive
    kinds: tuple[ProbeKind, ...]
    genes: tuple[str, ...]  # the name in a normalized matrix: `hsa-miR-155-5p`
    # miRNA only: each probe's own background, as a share of POS_A.
    corrections: tuple[float, ...] = ()
    accessions: tuple[str, ...] = ()  # empty if the file has none

    def get_kind_mask(self, *kinds: ProbeKind) -> Mask:
        """Return a boolean mask of the probes that have any of `kinds`."""
        is_selected = np.array([kind in kinds for kind in ProbeKind])
        return is_selected.take(self._kind_indices)

    @cached_property
    def _kind_indices(self) -> NDArray[np.intp]:
        index_by_kind = {kind: index for index, kind in enumerate(ProbeKind)}
        return np.array([index_by_kind[kind] for kind in self.kinds], dtype=np.intp)


class Lane(msgspec.Struct, frozen=True, kw_only=True):
    """An nCounter lane's attributes. Empty text and None mean that the file does not say."""

    number: int | None = None
    sample_id: str = ""
    cartridge: str = ""
    scanner: str = ""
    instrument: Literal["max", "sprint", "pro", "unknown"] = "unknown"  # max: MAX, FLEX and older
    fov_count: int | None = None
    fov_counted: int | None = None
    binding_density: float | None = None
    plexset: str = ""  # A to H
    messages: tuple[str, ...] = ()


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """One sample of a count run: an nCounter lane, a PlexSet set or a table column."""

    name: str
    file: InputFile
    date: str = ""  # YYYY-MM-DD, if the file's date is unambiguous
    well: str = ""  # HTG
    lane: Lane | None = None  # nCounter
    shared_name: str = ""  # the original name, if a suffix was added to make it unique
    codeset: str = ""  # its panel, in a run that joins several


class CountRun(msgspec.Struct, frozen=True, kw_only=True):
    """nCounter or HTG counts of one panel."""

    platform: Platform | None  # None: a bare table, whose assay must name the platform
    panel: str  # GeneRLF, or HTG's probe set or assay; empty if the file names none
    samples: tuple[Sample, ...]
    probes: Probes
    counts: Floats  # whole numbers; NaN only where joined codesets do not share a probe
    files: tuple[InputFile, ...]
    warnings: tuple[str, ...] = ()
    is_table: bool = False  # read from a table, which may repeat the lanes of other files


DEFAULT_CYCLE_COUNT = 40  # of a qPCR run whose cycle count is not stated

type WellRole = Literal["unknown", "ntc", "nrt", "standard", "positive", "negative", "ipc"]
# censored: a cap written in place of a late Cq. failed: the vendor's own call rejects the number.
# missing: set up on the plate, but absent from its results.
type WellStatus = Literal["measured", "undetected", "censored", "failed", "omitted", "missing"]
type OmissionSource = Literal["export", "plate map", "person"]


class VendorQuantity(msgspec.Struct, frozen=True, gc=False):
    """A well's quantity as the instrument's software read it from its own standard curve."""

    value: float
    resolution: float  # the value of its last printed digit
    # The (quantity, Cq) of the export's standards. With other standards, `value` does not apply.
    standards: frozenset[tuple[float, float]] = frozenset()


class Well(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One target (or dye) in one well.

    A Well, like the records made from it, cannot be part of a reference cycle. `gc=False`
    stops the garbage collector from traversing every well repeatedly, which would make the
    cost per well grow with the job.
    """

    plate: str
    well: str
    sample: str = ""  # empty where neither the export nor a plate map names it; so is target
    specimen: str = ""  # set if the export distinguishes specimens that share a sample name
    group: str = ""  # the export's biological group, such as an Applied Biosystems Biogroup
    target: str = ""
    dye: str = ""
    page: str = ""  # Rotor-Gene: the analysis page's own name, which is often the target's
    role: WellRole = "unknown"
    cq: float | None = None  # filled only when the status is `measured`
    status: WellStatus
    omitted_by: OmissionSource = "export"  # applies only when the status is `omitted`
    cq_text: str = ""  # the cell as stored
    stored_cq: float | None = None  # the number in that cell, whatever the status; not 999 or -1
    quantity: float | None = None  # a standard's known quantity
    vendor_quantity: VendorQuantity | None = None
    flags: tuple[str, ...] = ()  # the vendor's, such as HIGHSD
    melt_temperatures: tuple[float, ...] = ()  # of the melt peaks in °C, the highest peak first
    is_setup_only: bool = False  # only the plate's set-up or map has it; not in raw.csv
    position: tuple[int, int] | None = None  # row and column from 0, where the layout is known


class CurveSource(msgspec.Struct, frozen=True):
    """The file from which `parsers.qpcr.curves` loads a plate's curves when they are needed."""

    file: InputFile
    format: Literal["eds", "rdml", "table"]
    # A file on disk is read again, so that many plates do not keep their files in memory.
    content: Path | bytes
    run: str = ""  # RDML: the plate's name within the document
    has_raw_melt: bool = False  # it has melt curves whose peaks the reader does not give


class PairedFiles(msgspec.Struct, frozen=True, kw_only=True):
    """The other files of a plate's instrument run: its native run file, or exports of that."""

    files: tuple[InputFile, ...]
    difference: str = ""  # a summary without sample names; empty if all agree with the plate
    fingerprint: str = ""  # of the files' differing results, whichever file is used
    is_chosen: bool = False  # a person named the plate's file with `--use-file`


class Plate(msgspec.Struct, frozen=True, kw_only=True):
    """A plate, card, rotor or chip, with the analysis settings that its export states."""

    name: str
    file: InputFile
    dialect: str  # such as "Bio-Rad CFX"
    instrument: str = ""
    date: str = ""  # YYYY-MM-DD, if the file's date is unambiguous
    shape: tuple[int, int] | None = None  # rows and columns
    cq_method: Literal["ct", "crt"] = "ct"
    cycles: int | None = None
    reference_genes: tuple[str, ...] = ()
    calibrator: str = ""
    calibrator_group: str = ""  # the `group` of the wells that the export's RQ is relative to
    confidence: float | None = None  # of the RQ interval, such as 0.95
    multiplex: bool | None = None
    efficiencies: Mapping[str, float] = {}  # percent, by target
    is_native: bool = False  # read from the instrument's own run file
    run_names: tuple[str, ...] = ()  # the experiment's recorded names, normalized
    # In seconds since the Unix epoch. An export's has the unknown offset of its time zone.
    end_time: int | None = None
    paired: PairedFiles | None = None
    curve_source: CurveSource | None = None

    @property
    def all_files(self) -> tuple[InputFile, ...]:
        """The file that was read, then the other files of the same instrument run."""
        return (self.file, *(self.paired.files if self.paired else ()))


class PlateRun(msgspec.Struct, frozen=True, kw_only=True):
    """qPCR wells, from one plate or several."""

    plates: tuple[Plate, ...]
    wells: tuple[Well, ...]
    files: tuple[InputFile, ...]
    warnings: tuple[str, ...] = ()
    platform: Platform = "qpcr"

    def group_wells_by_plate(self) -> dict[str, list[Well]]:
        wells_by_plate: dict[str, list[Well]] = {plate.name: [] for plate in self.plates}
        for well in self.wells:
            wells_by_plate[well.plate].append(well)
        return wells_by_plate


type Run = CountRun | PlateRun
type Scale = Literal["log2", "linear", "ct"]


class Matrix(msgspec.Struct, frozen=True, kw_only=True):
    """Expression values, which carry their scale and, if known, their platform."""

    samples: tuple[str, ...]
    genes: tuple[str, ...]
    values: Floats  # NaN: no measurement
    scale: Scale
    platform: Platform | None = None
    # Where a gene was looked for and not detected: the level that it is at or below, on the same
    # scale. NaN elsewhere. Counts keep a value there too; qPCR has none.
    bounds: Floats | None = None
    warnings: tuple[str, ...] = ()

    @property
    def detected(self) -> Mask:
        """True where a value is above its own lane's or well's background (qPCR: it has a Cq)."""
        has_value = ~np.isnan(self.values)
        return has_value if self.bounds is None else has_value & np.isnan(self.bounds)
