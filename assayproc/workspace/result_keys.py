"""The content hashes from which result IDs derive.

A key depends on measurements and not on a file's bytes, so a run that is exported again after a
restore keeps its IDs. It covers the sample's whole file, because one sample's values can recur.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from assayproc.pipeline.result import Result
from assayproc.workspace.ledger import Ledger
from assayproc.workspace.revisions import compute_fingerprint, list_revisions
from parsers.core.model import CountRun, InputFile, PlateRun


def compute_result_keys(ledger: Ledger, result: Result) -> dict[str, str]:
    """Return each sample's key. A sample that an earlier revision had keeps its key."""
    run = result.run
    pairs = _iter_count_keys(run) if isinstance(run, CountRun) else _iter_plate_keys(run, result)
    keys = dict(pairs)
    for revision in reversed(list_revisions(ledger, result.settings.run)):
        keys |= {sample.name: sample.result_key for sample in revision.samples}
    return keys


def _iter_count_keys(run: CountRun) -> Iterator[tuple[str, str]]:
    file_totals: dict[InputFile, float] = defaultdict(float)
    for sample, total in zip(run.samples, np.nansum(run.counts, axis=1).tolist(), strict=True):
        file_totals[sample.file] += total
    for sample, row in zip(run.samples, run.counts, strict=True):
        counts = np.sort(row[~np.isnan(row)])  # NaN and order depend on the run's other codesets
        lane = sample.lane and (sample.lane.scanner, sample.lane.cartridge, sample.lane.number)
        origin = (sample.date, sample.well, lane, file_totals[sample.file] or sample.file.sha256)
        yield sample.name, compute_fingerprint([origin, hashlib.sha256(counts).hexdigest()])


def _iter_plate_keys(run: PlateRun, result: Result) -> Iterator[tuple[str, str]]:
    """Use only well positions and stored Cq values, which no plate map or omission changes."""
    plates = {plate.name: plate for plate in run.plates}
    readings: dict[InputFile, list[tuple[str, float]]] = defaultdict(list)
    sample_wells: dict[tuple[InputFile, str], set[str]] = defaultdict(set)
    for well in run.wells:
        file = plates[well.plate].file
        if well.stored_cq is not None:
            readings[file].append((well.well, well.stored_cq))
            sample_wells[file, well.sample].add(well.well)
    file_keys = {
        plate.file: compute_fingerprint(
            [plate.date, plate.end_time, sorted(readings[plate.file]) or plate.file.sha256]
        )
        for plate in run.plates
    }
    for name, sample in result.plates.samples.items() if result.plates else ():
        wells = sorted(sample_wells[sample.file, sample.original_name])
        yield name, compute_fingerprint([file_keys[sample.file], wells])
