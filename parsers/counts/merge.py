"""Merging of count runs by panel, independently of the order of the input files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import zip_longest

import msgspec
import numpy as np

from parsers.core.errors import InputError
from parsers.core.limits import MAX_MATRIX_VALUES, TooLargeError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, Floats, ProbeKind, Probes, Sample
from parsers.core.source import get_base_name
from parsers.counts.accessions import describe_conflicts, find_conflicts, split_by_accession

_ProbeKey = tuple[str, str]  # class and name


def merge_by_panel(runs: Iterable[CountRun]) -> list[CountRun]:
    """Merge `runs` into one run per platform, panel, probe set and accessions."""
    groups: dict[object, list[CountRun]] = defaultdict(list)
    identify_probe_set = cache(_identify_probe_set)
    for run in _share_equal_probes(_sort_and_deduplicate(runs)):
        groups[run.platform, run.panel, identify_probe_set(run.probes)].append(run)
    warnings = _describe_probe_set_conflicts(group[0] for group in groups.values())
    merged = []
    for group in groups.values():
        panel = group[0].panel
        parts, accession_warnings = split_by_accession(group)
        merged += [
            _concatenate_runs(part, part[0].probes, panel, *warnings[panel], *accession_warnings)
            for part in parts
        ]
    return sorted(merged, key=lambda run: (run.platform or "", run.panel))


def join_codesets(runs: Iterable[CountRun]) -> CountRun:
    """Merge `runs` over the union of their probes. A probe that a codeset lacks is NaN."""
    panels = merge_by_panel(runs)
    if len(panels) == 1:
        return panels[0]
    platforms = {run.platform for run in panels}
    if len(platforms) > 1:
        raise InputError(
            "counts of different platforms cannot share a table "
            f"({format_truncated_list(sorted(platform or 'not named' for platform in platforms))})",
            "Give the files of one platform at a time",
        )
    for name in {run.panel for run in panels} - {""}:
        if conflicts := find_conflicts(run.probes for run in panels if run.panel == name):
            raise InputError(
                f"files of the codeset {name} give one probe name different accessions: "
                f"{describe_conflicts(conflicts)}",
                "Give the files of one version of the codeset at a time",
            )
    probes = _merge_probe_sets([run.probes for run in panels])
    empty_cell_count = sum(
        len(run.samples) * (len(probes.names) - len(run.probes.names)) for run in panels
    )
    if empty_cell_count > MAX_MATRIX_VALUES:
        raise TooLargeError(
            f"joining {len(panels):,} codesets would leave over {MAX_MATRIX_VALUES:,} empty cells",
            "Give the files of one panel at a time",
        )
    names = list(dict.fromkeys(run.panel for run in panels if run.panel))
    shared = set.intersection(*(set(_list_probe_identities(run.probes)) for run in panels))
    rows = zip(probes.names, _list_probe_identities(probes), strict=True)
    unshared_probes = [name for name, identity in rows if identity not in shared]
    warning = f"{len(panels)} codesets are joined" + (
        f" ({format_truncated_list(names)})." if names else "."
    )
    if unshared_probes:
        warning += (
            f" {len(unshared_probes)} probes are not in all, and are empty where absent: "
            f"{format_truncated_list(unshared_probes)}."
        )
    if conflicts := find_conflicts(run.probes for run in panels):
        warning += (
            f" Probes of one name have different accessions: {describe_conflicts(conflicts)}."
        )
    return _concatenate_runs(panels, probes, " + ".join(names), warning)


def find_duplicate_lanes(samples: Iterable[Sample]) -> list[list[str]]:
    """Return groups of samples with the same cartridge and lane: a rescan or a reused ID."""
    names_by_lane: dict[object, list[str]] = defaultdict(list)
    for sample in samples:
        lane = sample.lane
        if lane and lane.cartridge and lane.number is not None:
            key = lane.scanner, lane.cartridge, sample.date, lane.number, lane.plexset
            names_by_lane[key].append(sample.name)
    return [names for names in names_by_lane.values() if len(names) > 1]


def add_name_suffix(sample: Sample, digest: str) -> Sample:
    """Return `sample` with the first 8 characters of `digest` appended to its name."""
    name = f"{sample.name}_{digest[:8]}"
    return msgspec.structs.replace(sample, name=name, shared_name=sample.shared_name or sample.name)


def _identify_probe_set(probes: Probes) -> frozenset[object]:
    """Return a key that ignores row order, and whether a gene's name was repaired from a date."""
    return frozenset(zip_longest(probes.classes, probes.genes, probes.corrections))


def _share_equal_probes(runs: Sequence[CountRun]) -> Iterator[CountRun]:
    """Give equal codesets one instance, since comparing two takes as long as merging a lane.

    A second process returns its own instance with each batch.
    """
    first_by_value: dict[Probes, Probes] = {}
    shared_by_id = {
        identity: first_by_value.setdefault(probes, probes)
        for identity, probes in {id(run.probes): run.probes for run in runs}.items()
    }
    return (msgspec.structs.replace(run, probes=shared_by_id[id(run.probes)]) for run in runs)


def _describe_probe_set_conflicts(runs: Iterable[CountRun]) -> dict[str, list[str]]:
    """Return a warning, by panel, where files with that panel name have different probes."""
    codesets = defaultdict(list)
    for run in runs:
        codesets[run.panel].append(run.probes)
    warnings = defaultdict(list)
    for panel, probe_sets in codesets.items():
        if not panel or len(probe_sets) == 1:
            continue
        probe_counts = Counter(
            key for probes in probe_sets for key in set(_list_probe_keys(probes))
        )
        if unshared := sorted(
            {name for (_, name), count in probe_counts.items() if count < len(probe_sets)}
        ):
            warnings[panel].append(
                f"Other files of {panel} have other probes ({format_truncated_list(unshared)}), "
                f"and are kept apart. "
                "If some were edited or saved by a spreadsheet, use the originals."
            )
    return warnings


def _sort_and_deduplicate(runs: Iterable[CountRun]) -> list[CountRun]:
    """Sort `runs` by first sample name and drop repeated files. Column order is unchanged."""
    ordered = sorted(runs, key=lambda run: (run.samples[0].name, run.files[0].sha256))
    distinct: dict[object, CountRun] = {}
    for run in ordered:
        hashes = tuple(file.sha256 for file in run.files)
        names = tuple(sample.name for sample in run.samples)
        distinct.setdefault((hashes, names if run.is_table else len(names)), run)
    return list(distinct.values())


def _list_probe_keys(probes: Probes) -> list[_ProbeKey]:
    return list(zip(probes.classes, probes.names, strict=True))


def _list_probe_identities(probes: Probes) -> list[object]:
    """Return the key by which each probe is matched across codesets.

    A gene matches even if it is a target in one codeset and housekeeping in another, and
    POS_A matches POS_A(128).
    """
    gene_kinds = (ProbeKind.TARGET, ProbeKind.HOUSEKEEPING)
    relaxed_keys = [
        gene if kind in gene_kinds else (kind, re.sub(r" *\([\d.]+\)$", "", gene).upper())
        for gene, kind in zip(probes.genes, probes.kinds, strict=True)
    ]
    key_counts = Counter(relaxed_keys)
    return [
        key if key_counts[relaxed_key] > 1 else relaxed_key
        for relaxed_key, key in zip(relaxed_keys, _list_probe_keys(probes), strict=True)
    ]


def _merge_probe_sets(codesets: Sequence[Probes]) -> Probes:
    first_occurrences: dict[object, tuple[Probes, int]] = {}
    for probes in codesets:
        for index, identity in enumerate(_list_probe_identities(probes)):
            first_probes, first_index = first_occurrences.setdefault(identity, (probes, index))
            if _get_correction(first_probes, first_index) != _get_correction(probes, index):
                raise InputError(
                    f"two codesets give {probes.genes[index]} different background corrections",
                    "Process each codeset by itself",
                )
    rows = list(first_occurrences.values())
    corrections = tuple(_get_correction(probes, index) for probes, index in rows)
    return Probes(
        names=tuple(probes.names[index] for probes, index in rows),
        classes=tuple(probes.classes[index] for probes, index in rows),
        kinds=tuple(probes.kinds[index] for probes, index in rows),
        genes=tuple(probes.genes[index] for probes, index in rows),
        corrections=corrections if any(probes.corrections for probes in codesets) else (),
    )


def _get_correction(probes: Probes, index: int) -> float:
    return probes.corrections[index] if probes.corrections else 0.0


def _concatenate_runs(
    runs: Sequence[CountRun], probes: Probes, panel: str, *warnings: str
) -> CountRun:
    samples, sample_warnings = _disambiguate_sample_names(
        [sample for run in runs for sample in run.samples]
    )
    if duplicate_lanes := [
        f"({format_truncated_list(names, 2)})" for names in find_duplicate_lanes(samples)
    ]:
        sample_warnings.append(
            f"{len(duplicate_lanes)} lanes occur more than once with the same scanner, cartridge "
            "ID and date (a rescan, or a reused ID), and all are kept: "
            f"{format_truncated_list(duplicate_lanes, 3)}."
        )
    return CountRun(
        platform=runs[0].platform,
        panel=panel,
        samples=tuple(samples),
        probes=probes,
        counts=_concatenate_counts(runs, probes),
        files=tuple(dict.fromkeys(file for run in runs for file in run.files)),
        warnings=tuple(dict.fromkeys([*_pool_warnings(runs), *sample_warnings, *warnings])),
    )


def _concatenate_counts(runs: Sequence[CountRun], probes: Probes) -> Floats:
    """Return the counts of all samples in `runs`, with columns aligned to `probes`."""
    if all(run.probes is probes for run in runs):
        return np.concatenate([run.counts for run in runs]) if runs[1:] else runs[0].counts
    counts = np.full((sum(len(run.samples) for run in runs), len(probes.names)), np.nan)
    column_by_identity = {
        identity: index for index, identity in enumerate(_list_probe_identities(probes))
    }
    columns: dict[Probes, list[int]] = {}
    start = 0
    for run in runs:
        if run.probes not in columns:
            columns[run.probes] = [
                column_by_identity[key] for key in _list_probe_identities(run.probes)
            ]
        counts[start : start + len(run.samples), columns[run.probes]] = run.counts
        start += len(run.samples)
    return counts


def _disambiguate_sample_names(samples: list[Sample]) -> tuple[list[Sample], list[str]]:
    name_counts = Counter(sample.name for sample in samples)
    duplicate_names = [name for name, count in name_counts.items() if count > 1]
    if not duplicate_names:
        return samples, []
    renamed = [add_name_suffix(s, s.file.sha256) if name_counts[s.name] > 1 else s for s in samples]
    return renamed, [
        f"Different samples share a name, and each gets a suffix from its file: "
        f"{format_truncated_list(duplicate_names)}."
    ]


def _pool_warnings(runs: Sequence[CountRun]) -> list[str]:
    """Combine a warning that several files share into one that lists the files."""
    files_by_text: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        for warning in run.warnings:
            file = get_base_name(run.files[0].name)
            text = warning.removeprefix(f"{file}: ")
            files_by_text[text] += [file] if text != warning else []
    return [
        f"{format_truncated_list(files, 3)}: {text}" if files else text
        for text, files in files_by_text.items()
    ]
