"""The reference: every parameter that depends on other samples, fitted once and stored."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from assayproc.assay import Assay
from assayproc.normalize.lot_correction import Bridge, Lot
from assayproc.normalize.steps import AnyStep
from assayproc.signatures.cohort import Cohort
from parsers.core.model import InputFile, PlateRun, Platform, Run, Scale
from parsers.core.patterns import compile_lazily
from parsers.core.serialization import Record, load_json
from parsers.core.source import Source
from qc.counts.metrics import get_analyte_mask
from qc.reference_range import ReferenceBaseline

VERSION = 2  # 2 adds the scaled-floor step, `min_count` and `lot_notes`; 1 loads unchanged
# A list or table of up to three plain values, such as a gene's n, mean and SD.
_SHORT_JSON_CONTAINER = compile_lazily(rb"[\[{]\n(?:[^\n\[\]{}]+\n){1,3} *[\]}]")


class Panel(Record, kw_only=True, frozen=True):
    """The name and sorted genes of a panel that a reference applies to."""

    name: str  # the GeneRLF or probe set; for a table that names none, made from its genes
    genes: tuple[str, ...]


class Baselines(Record, kw_only=True, frozen=True):
    """The means and SDs that control charts use."""

    metrics: Mapping[str, ReferenceBaseline] = {}  # qc.csv's, over the passed samples
    # By control sample, then gene or signature.
    controls: Mapping[str, Mapping[str, ReferenceBaseline]] = {}


class FittedOn(Record, kw_only=True, frozen=True):
    """The provenance of one fit or extension of a reference."""

    kind: Literal["runs", "matrix"]
    program: str
    time: str
    files: tuple[InputFile, ...]
    samples: tuple[str, ...]
    left_out: Mapping[str, str] = {}  # by sample, why


class LotNote(Record, kw_only=True, frozen=True):
    """A note on a failed attempt to bridge a lot, which a later extension can supersede."""

    lot: Lot | None  # None: the extension added no lot at all
    text: str


class Reference(Record, kw_only=True, frozen=True):
    """Fitted normalization steps, lot bridges and cohort statistics, stored as JSON."""

    version: int
    platform: Platform | None
    scale: Scale  # of the matrices that it applies to; log2 for runs
    notes: tuple[str, ...] = ()  # what could not be fitted, and why
    lot_notes: tuple[LotNote, ...] = ()
    housekeepers: tuple[str, ...] = ()
    cq_method: Literal["ct", "crt"] | None = None
    base_lot: Lot | None = None  # None where it was fitted on one lot, and that had no name
    unbridged: tuple[Lot, ...] = ()
    fitted_on: tuple[FittedOn, ...]  # the fit, then each extension
    assay: Assay
    steps: tuple[AnyStep, ...] = ()  # the assay's, fitted
    panels: tuple[Panel, ...]
    bridges: tuple[Bridge, ...] = ()
    # Control specimens on the base lot's scale, so that a later lot can be bridged with them
    # alone: log2 value, counting variance and whether it was detected, by specimen and gene.
    standards: Mapping[str, Mapping[str, tuple[float, float, bool]]] = {}
    calibrators: Mapping[str, Mapping[str, float]] = {}  # qPCR: dCt by sample and target
    cohorts: tuple[Cohort, ...] = ()
    genes: Mapping[str, ReferenceBaseline] = {}  # over all patients; empty with too few of them
    baselines: Baselines = Baselines()

    @property
    def lots(self) -> tuple[Lot, ...]:
        """The base lot and every lot that is bridged to it."""
        return (self.base_lot, *(bridge.lot for bridge in self.bridges)) if self.base_lot else ()

    @property
    def known_genes(self) -> set[str]:
        return {gene for panel in self.panels for gene in panel.genes}

    @property
    def is_from_matrix(self) -> bool:
        return self.fitted_on[0].kind == "matrix"

    def find_lot(self, lot: Lot) -> Lot | None:
        """Return the reference's spelling of `lot`, or None if it is not on the base scale."""
        candidates = [
            candidate for candidate in self.lots if lot.codeset in ("", candidate.codeset)
        ]
        if not any(candidate.name for candidate in candidates):
            lot = msgspec.structs.replace(lot, name="")
        return next(
            (candidate for candidate in candidates if candidate.key[1:] == lot.key[1:]), None
        )


def parse_reference(source: Source) -> Reference:
    return load_json(source, Reference, newest_version=VERSION)


def serialize_reference(reference: Reference) -> bytes:
    """Return `reference` as indented JSON, with each short list or object on one line."""
    text = msgspec.json.format(msgspec.json.encode(reference), indent=1)
    return _SHORT_JSON_CONTAINER.sub(lambda match: re.sub(rb"\n *", b" ", match[0]), text) + b"\n"


def derive_panel(run: Run) -> Panel:
    if isinstance(run, PlateRun):
        return create_panel("", [well.target or well.page or well.dye for well in run.wells])
    gene_flags = zip(run.probes.genes, get_analyte_mask(run.probes), strict=True)
    return create_panel(run.panel, [gene for gene, is_analyte in gene_flags if is_analyte])


def create_panel(name: str, genes: Sequence[str]) -> Panel:
    """Return a Panel of `genes`. If `name` is empty, one is derived from their hash."""
    ordered = tuple(sorted(set(genes) - {""}))
    digest = hashlib.sha256("\n".join(ordered).encode()).hexdigest()[:6]
    return Panel(name=name or f"{len(ordered)} genes #{digest}", genes=ordered)
