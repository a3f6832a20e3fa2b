"""The manifest's `matrix_notes`: the run and sample metadata that a later `score` needs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from assayproc.assay import Assay
from assayproc.normalize.lot_correction import Lot
from assayproc.normalize.steps import AnyStep
from assayproc.pipeline.settings import Settings
from assayproc.signatures.reasons import Reason, create_reason
from assayproc.signatures.sample_state import SampleMatrix
from parsers.core.errors import InputError
from parsers.core.model import Matrix
from parsers.core.serialization import Record, check_format_version
from parsers.core.source import load_source
lazy from assayproc.pipeline.measurement import MeasuredRun
lazy from assayproc.pipeline.normalization_record import (
    compute_bridge_digests,
    compute_recipe_digest,
)

MANIFEST = "manifest.json"
MANIFEST_VERSION = 2


class SampleMetadata(Record, kw_only=True, frozen=True, omit_defaults=True, gc=False):
    lot: Lot
    bridge: str = ""  # the digest of the factors that corrected it
    role: str = ""
    batches: tuple[str, ...] = ()  # its cartridges or plates
    run_names: tuple[str, ...] = ()  # for a sheet's `run` column
    original_name: str = ""  # on its qPCR plate, if a suffix was added to make it unique
    files: tuple[str, ...] = ()  # for a sheet's `file` column: its qPCR file, then paired ones
    bounds: Mapping[str, float] = {}  # log2, of undetected qPCR targets, which have no value
    reasons: tuple[Reason, ...] = ()
    blocked_genes: Mapping[str, Reason] = {}
    uncorrected_genes: tuple[str, ...] = ()
    bound_margin: float = 0.0
    notes: tuple[str, ...] = ()
    max_value: float | None = None  # in expression.csv; another one shows that it was edited


class RunMetadata(Record, kw_only=True, frozen=True):
    assay: Assay
    recipe: str  # see compute_recipe_digest
    normalization: Mapping[str, str] | None = None  # None: written by 0.2.0
    is_calibrated: bool  # between qPCR plates
    base_lot: str = ""  # the name of the lot that the bridges lead to
    signatures: tuple[str, ...] = ()  # those whose genes the controls were checked for
    samples: Mapping[str, SampleMetadata]


class StoredMetadata(msgspec.Struct, frozen=True):
    runs: tuple[RunMetadata, ...] = ()  # an export has several
    detection: tuple[Matrix, ...] = ()  # as in detected.csv, which format 1 does not have


def create_run_metadata(
    log2: SampleMatrix,
    assay: Assay,
    settings: Settings,
    measured: MeasuredRun,
    *,
    steps: Sequence[AnyStep],
    panel: str,
    run_names: Mapping[str, tuple[str, ...]],
) -> RunMetadata:
    """Build a run's metadata from its fitted `steps`. `panel` is the default codeset of a lot."""
    reference, plates = settings.reference, measured.plates
    states = [log2.states[sample] for sample in log2.samples]
    bridges = {}
    if reference:
        digests, lots = compute_bridge_digests(reference), {state.lot for state in states}
        bridges = {lot: digests.get(reference.find_lot(lot), "") for lot in lots}
    plate_samples = plates.samples if plates else {}
    original_names = {
        name: s.original_name for name, s in plate_samples.items() if s.original_name != name
    }
    files = {
        name: tuple(file.name for file in (s.file, *s.paired_files))
        for name, s in plate_samples.items()
    }
    samples, max_values = {}, compute_max_values(log2)
    for row, (sample, state) in enumerate(zip(log2.samples, states, strict=True)):
        bounds = log2.bounds[row].tolist() if plates and log2.bounds is not None else ()
        samples[sample] = SampleMetadata(
            lot=msgspec.structs.replace(state.lot, codeset=state.lot.codeset or panel),
            bridge=bridges.get(state.lot, ""),
            role=measured.annotations[sample].get("role", ""),
            batches=measured.batch_ids_by_sample[sample],
            run_names=run_names.get(sample, ()),
            original_name=original_names.get(sample, ""),
            files=files.get(sample, ()),
            bounds={log2.genes[i]: bound for i, bound in enumerate(bounds) if not np.isnan(bound)},
            reasons=state.reasons,
            blocked_genes=state.blocked_genes,
            uncorrected_genes=state.uncorrected_genes,
            bound_margin=state.bound_margin,
            notes=state.notes,
            max_value=None
            if state.blocked_genes or state.exclusions or math.isinf(max_values[row])
            else round(max_values[row], 3),
        )
    calibrators = reference.calibrators if reference else {}
    reference_genes = plates.reference_genes if plates else ()
    return RunMetadata(
        assay=assay,
        recipe=compute_recipe_digest(steps, assay.qpcr, reference_genes, calibrators),
        normalization=states[0].normalization if states else None,
        is_calibrated=bool(calibrators or assay.qpcr.inter_run_calibrators),
        base_lot=reference.base_lot.name if reference and reference.base_lot else "",
        signatures=tuple(signature.name for signature in settings.signatures),
        samples=samples,
    )


def compute_max_values(matrix: Matrix) -> list[float]:
    """Return each sample's highest value, or minus infinity if it has none."""
    return list(np.fmax.reduce(matrix.values, axis=1, initial=-np.inf).tolist())


def read_metadata(path: Path) -> StoredMetadata:
    """Read the manifest at `path`. Another program's manifest has no metadata."""
    data = load_source(path).data
    if b'"matrix_notes"' not in data:
        return StoredMetadata()
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        check_format_version(version, MANIFEST_VERSION, str(path))
        if version == 1:
            return _migrate_manifest(msgspec.json.decode(data, type=_ManifestV1))
        return StoredMetadata(msgspec.json.decode(data, type=_Manifest).matrix_notes)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"is not as assayproc wrote it ({error})",
            "Restore it, or process the instrument's files again",
            file=str(path),
        ) from error


class _Versioned(msgspec.Struct):
    version: int


class _Manifest(msgspec.Struct):
    matrix_notes: tuple[RunMetadata, ...]


class _SampleV1(msgspec.Struct, kw_only=True):
    lot: Lot
    bridge: str = ""
    role: str = ""
    undetected: bytes = b""  # a bit for each gene
    bounds: Mapping[str, float] = {}
    off_scale: str = ""
    no_call: str = ""
    suspects: Mapping[str, str] = {}
    uncorrected: tuple[str, ...] = ()


class _RunV1(msgspec.Struct, kw_only=True):
    assay: Assay
    recipe: str
    is_calibrated: bool
    base_lot: str = ""
    genes: str  # separated by tabs
    samples: Mapping[str, _SampleV1]


class _ManifestV1(msgspec.Struct):
    matrix_notes: tuple[_RunV1, ...]
    provenance: Mapping[str, str] = {}


def _migrate_manifest(manifest: _ManifestV1) -> StoredMetadata:
    runs, detection, hold = [], [], manifest.provenance.get("hold", "")
    for old in manifest.matrix_notes:
        run = RunMetadata(
            assay=old.assay,
            recipe=old.recipe,
            is_calibrated=old.is_calibrated,
            base_lot=old.base_lot,
            samples={name: _migrate_sample(sample, hold) for name, sample in old.samples.items()},
        )
        runs.append(run)
        genes = tuple(old.genes.split("\t"))
        flags = np.ones((len(old.samples), len(genes)))
        for row, sample in zip(flags, old.samples.values(), strict=True):
            if sample.undetected:
                row -= np.unpackbits(np.frombuffer(sample.undetected, np.uint8), count=len(genes))
        detection.append(
            Matrix(samples=tuple(old.samples), genes=genes, values=flags, scale="linear")
        )
    return StoredMetadata(tuple(runs), tuple(detection))


def _migrate_sample(old: _SampleV1, hold: str) -> SampleMetadata:
    """Format 1 stores reasons as text alone. These are the exact texts that 0.2.0 wrote."""
    reasons = [create_reason("held", detail=f"held: {hold}")] if hold else []
    if old.off_scale:
        reasons.append(create_reason("lot_unbridged", detail=old.off_scale))
    if old.no_call.startswith(prefix := "values depend on the other samples ("):
        steps = old.no_call.removeprefix(prefix).partition(" fitted on them")[0]
        reasons.append(create_reason("run_dependent", steps=steps))
    elif old.no_call not in ("", old.off_scale):
        reasons.append(create_reason("stored_text", detail=old.no_call))
    return SampleMetadata(
        lot=old.lot,
        bridge=old.bridge,
        role=old.role,
        bounds=old.bounds,
        reasons=tuple(reasons),
        blocked_genes={
            gene: create_reason("stored_text", detail=text) for gene, text in old.suspects.items()
        },
        uncorrected_genes=old.uncorrected,
    )
