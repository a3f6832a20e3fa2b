"""Removal of samples that arrive twice: as RCC files, and in a table made from them."""

import hashlib
from copy import replace

import numpy as np

from parsers.core.errors import CompanionFileError, InputError
from parsers.core.message_format import format_truncated_list, prefix_file_name
from parsers.core.model import CountRun
from parsers.core.source import get_base_name

_MIN_DISTINCT_COUNTS = 20  # with fewer, two samples could have the same counts by chance


def compute_fingerprints(run: CountRun) -> list[object]:
    """Hash each sample's counts, ignoring probe order and the difference between 0 and 1.

    nSolver's raw table writes 0 as 1. If a sample has few distinct counts, its fingerprint
    includes its name.
    """
    counts = np.sort(np.maximum(run.counts, 1), axis=1)
    is_distinctive = np.count_nonzero(np.diff(counts), axis=1) >= _MIN_DISTINCT_COUNTS
    digests = (hashlib.sha256(row.tobytes()).digest() for row in counts)
    return [
        digest if distinctive else (sample.name, digest)
        for sample, digest, distinctive in zip(run.samples, digests, is_distinctive, strict=True)
    ]


def drop_repeated_tables(runs: list[CountRun]) -> tuple[list[CountRun], list[InputError]]:
    """Drop table columns that another file also holds; return the runs and skipped files.

    An RCC file takes precedence over a table, and a table with lane attributes over one
    without. A table with no remaining columns is passed over.
    """
    if len(runs) < 2 or not any(run.is_table for run in runs):
        return runs, []

    def get_priority(run: CountRun) -> tuple[object, ...]:
        lacks_metadata = not (run.panel or run.samples[0].lane)
        return (
            run.is_table,
            lacks_metadata,
            run.platform is None,
            -len(run.samples),
            run.files[0].sha256,
        )

    file_by_fingerprint: dict[object, str] = {}
    retained: dict[int, CountRun] = {}
    passed_over: list[InputError] = []
    for run in sorted(runs, key=get_priority):
        name, sample_fingerprints = run.files[0].name, compute_fingerprints(run)
        earlier_files = [
            file_by_fingerprint.get(fingerprint) if run.is_table else None
            for fingerprint in sample_fingerprints
        ]
        file_by_fingerprint.update(
            (fingerprint, get_base_name(name))
            for fingerprint in sample_fingerprints
            if fingerprint not in file_by_fingerprint
        )
        files = format_truncated_list(dict.fromkeys(filter(None, earlier_files)), 3)
        new_indices = [index for index, file in enumerate(earlier_files) if not file]
        if not new_indices:
            problem = f"repeats the counts of {files}, which are read instead"
            passed_over.append(CompanionFileError(problem, file=name))
        elif files:
            warning = (
                f"{len(sample_fingerprints) - len(new_indices)} samples are read from "
                f"{files} instead."
            )
            retained[id(run)] = replace(
                run,
                samples=tuple(run.samples[index] for index in new_indices),
                counts=run.counts[new_indices],
                warnings=run.warnings + prefix_file_name(name, [warning]),
            )
        else:
            retained[id(run)] = run
    return [retained[id(run)] for run in runs if id(run) in retained], passed_over
