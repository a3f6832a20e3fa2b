"""Transfer a revision's overrides to the next one, whose files and names may be different.

An exclusion follows both the sample's name and its measurements. An acceptance needs the same
name, file and measurements. An omission follows the well's position on the same physical plate.
"""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from assayproc.pipeline.result import Result
from assayproc.pipeline.settings import Settings
from assayproc.workspace.archived_run import map_sample_file_hashes, process_archived
from assayproc.workspace.revisions import ArchivedInput, Revision
from assayproc.workspace.stored_settings import load_stored_settings
from parsers.core.errors import InputError
from parsers.core.model import CountRun, Plate, PlateRun, Run, Well
from qc.rules import Overrides
lazy from assayproc.qpcr.omissions import resolve_wells
lazy from parsers.qpcr.positions import normalize_well_name
lazy from qc.qpcr.omissions import format_well_key


class OverriddenResult(NamedTuple):
    result: Result
    lapsed_count: int  # earlier exclusions and omissions that match no sample or well now


def process_with_overrides(
    root: Path,
    inputs: Sequence[ArchivedInput],
    settings: Settings,
    earlier_revisions: Sequence[Revision],
    decisions: Mapping[str, tuple[str, str] | None] = {},
    well_decisions: Mapping[str, str | None] = {},
) -> OverriddenResult:
    """Process `inputs` with the overrides of `earlier_revisions` and the new `decisions`.

    `decisions` maps a sample to ("excluded" or "accepted", reason), or to None to undo
    either. `well_decisions` maps a well, as `resolve_wells` takes it, to the reason for omitting
    it, or to None to undo that.
    """
    settings = replace(settings, overrides=Overrides())
    result = process_archived(root, inputs, settings)
    reasons: dict[str, dict[str, str]] = {"excluded": {}, "accepted": {}, "omitted": {}}
    warnings, lapsed_count = [], 0
    for revision in earlier_revisions:
        matcher = _RevisionMatcher(root, revision, result)
        stored = matcher.settings.overrides
        stored_decisions = {name: ("excluded", reason) for name, reason in stored.excluded.items()}
        stored_decisions |= {name: ("accepted", reason) for name, reason in stored.accepted.items()}
        for name, decision in {**stored_decisions, **decisions}.items():
            if decision is None:
                continue
            kind, reason = decision
            if kind == "excluded":
                current_names = matcher.find_excluded_samples(name)
            else:
                current_names = matcher.find_accepted_samples(name, is_new=name in decisions)
            reasons[kind] |= dict.fromkeys(current_names, reason)
            if not current_names:
                warnings.append(f"{name} is no longer {kind} by hand: its file or name changed.")
                lapsed_count += kind == "excluded"
        for key, reason in stored.omitted.items():
            if current_key := matcher.find_well(key):
                reasons["omitted"][current_key] = reason
            else:
                warnings.append(
                    f"The well {key} is no longer omitted by hand: the run has no such plate or "
                    "well now."
                )
                lapsed_count += 1
    for name in reasons["excluded"]:
        reasons["accepted"].pop(name, None)
    reasons["omitted"] = _apply_well_decisions(result.run, reasons["omitted"], well_decisions)
    if any(reasons.values()):
        result = process_archived(root, inputs, replace(settings, overrides=Overrides(**reasons)))
    result = copy.replace(result, warnings=(*result.warnings, *warnings))
    return OverriddenResult(result, lapsed_count)


def make_well_conflict_error(well: str) -> InputError:
    return InputError(
        f"the well {well} is given to both --omit-well and --restore-well", "Use only one of them"
    )


class _RevisionMatcher:
    """Finds the samples and wells of an earlier `revision` in the `current` result."""

    def __init__(self, root: Path, revision: Revision, current: Result) -> None:
        self._root, self._revision, self._current = root, revision, current
        self._file_hashes = map_sample_file_hashes(current)
        self.settings = load_stored_settings(root, revision.settings)

    def find_excluded_samples(self, name: str) -> list[str]:
        """Return the samples that have the name, or that consist mainly of its measurements."""
        measurements = self._previous_measurements.get(name, set())
        renamed = [
            current_name
            for current_name, current in self._current_measurements.items()
            if 2 * len(current & measurements) >= len(current)
        ]
        return list(dict.fromkeys((*self._find_by_name(name, require_same_file=False), *renamed)))

    def find_accepted_samples(self, name: str, *, is_new: bool) -> list[str]:
        """`is_new` means that a person accepts it now, together with any new plate map."""
        return [
            current_name
            for current_name in self._find_by_name(name, require_same_file=True)
            if is_new
            or self._current_measurements.get(current_name) == self._previous_measurements.get(name)
        ]

    def find_well(self, key: str) -> str | None:
        """Return the current key of the well that had `key`, or None if it is gone."""
        previous = next(
            (well for well in _list_wells(self._previous.run) if format_well_key(well) == key), None
        )
        if previous is None:
            return None
        plate_name = self._plate_names.get(previous.plate)
        for well in _list_wells(self._current.run):
            if well.plate == plate_name and self._locate_well(well) == self._locate_well(previous):
                return format_well_key(well)
        return None

    @cached_property
    def _previous(self) -> Result:
        """The revision's run without its overrides, so that an omitted well has its Cq."""
        settings = replace(self.settings, overrides=Overrides())
        has_same_files = {file.sha256 for file in self._revision.inputs} == {
            file.sha256 for file in self._current.run.files
        }
        if has_same_files and settings == self._current.settings:
            return self._current
        try:
            return process_archived(self._root, self._revision.inputs, settings)
        except InputError:  # an upgrade refuses its settings: match by name, so they can be fixed
            return self._current

    @cached_property
    def _plate_names(self) -> dict[str, str]:
        previous, current = self._previous.run, self._current.run
        if isinstance(previous, PlateRun) and isinstance(current, PlateRun):
            return _match_plates(previous, current)
        return {}

    @cached_property
    def _has_positions(self) -> bool:
        runs = (self._previous.run, self._current.run)
        return all(well.position for run in runs for well in _list_wells(run))

    @cached_property
    def _previous_measurements(self) -> dict[str, set[Hashable]]:
        return self._collect_measurements(self._previous, self._plate_names)

    @cached_property
    def _current_measurements(self) -> dict[str, set[Hashable]]:
        names = {well.plate: well.plate for well in _list_wells(self._current.run)}
        return self._collect_measurements(self._current, names)

    def _locate_well(self, well: Well) -> Hashable:
        """One file may number the wells that another names by row and column."""
        return well.position if self._has_positions else normalize_well_name(well.well)

    def _collect_measurements(
        self, result: Result, plate_names: Mapping[str, str]
    ) -> dict[str, set[Hashable]]:
        """Return what identifies each sample without its name: its counts, or its wells."""
        if isinstance(result.run, CountRun):
            return {
                sample.name: {tuple(sorted(counts[counts >= 0].tolist()))}  # without NaN
                for sample, counts in zip(result.run.samples, result.run.counts, strict=True)
            }
        wells: dict[str, set[Hashable]] = defaultdict(set)
        for group in result.plates.groups if result.plates else ():
            for well in group.wells:
                wells[group.sample].add((plate_names.get(well.plate), self._locate_well(well)))
        return dict(wells)

    def _find_by_name(self, name: str, *, require_same_file: bool) -> list[str]:
        """Return the samples that are called `name`, with any suffix that makes it unique."""
        previous_hashes = {sample.name: sample.file for sample in self._revision.samples}
        suffixed = re.compile(re.escape(name) + r"[\W_].+")
        candidates = [
            current_name
            for current_name in self._file_hashes
            if current_name == name
            or (suffixed.match(current_name) and current_name not in previous_hashes)
        ]
        matches = [
            current_name
            for current_name in candidates
            if self._file_hashes[current_name] == previous_hashes.get(name)
        ] or ([] if require_same_file else candidates)
        return [name] if name in matches else matches


def _list_wells(run: Run) -> Sequence[Well]:
    return run.wells if isinstance(run, PlateRun) else ()


def _match_plates(previous: PlateRun, current: PlateRun) -> dict[str, str]:
    """Return each previous plate's current name. Another file of the plate may have replaced it."""

    def collect_hashes(plate: Plate) -> set[str]:
        return {file.sha256 for file in plate.all_files}

    def has_shared_file(old: Plate, new: Plate) -> bool:
        return not collect_hashes(old).isdisjoint(collect_hashes(new))

    def has_shared_cqs(old: Plate, new: Plate) -> bool:
        old_cqs, new_cqs = (
            Counter(round(w.stored_cq, 2) for w in run.wells if w.plate == p.name and w.stored_cq)
            for run, p in ((previous, old), (current, new))
        )
        return 2 * (old_cqs & new_cqs).total() > min(old_cqs.total(), new_cqs.total())

    # In descending order of evidence. A name gains a part of the file's hash when another plate
    # of the same name joins the run.
    predicates = (
        lambda old, new: has_shared_file(old, new) and old.name == new.name,
        lambda old, new: has_shared_file(old, new) and new.name.startswith(f"{old.name}-"),
        has_shared_file,
        lambda old, new: old.name == new.name,
        has_shared_cqs,
        lambda old, new: len(previous.plates) == len(current.plates) == 1,
    )
    names: dict[str, str] = {}
    for predicate in predicates:
        for old in (plate for plate in previous.plates if plate.name not in names):
            unmatched = (plate for plate in current.plates if plate.name not in names.values())
            matches = [new.name for new in unmatched if predicate(old, new)]
            if len(matches) == 1:
                names[old.name] = matches[0]
    return names


def _apply_well_decisions(
    run: Run, reasons: Mapping[str, str], decisions: Mapping[str, str | None]
) -> dict[str, str]:
    """Return the reason for each omitted well of `run`, given the earlier `reasons`."""
    decided: dict[str, str | None] = {}
    for argument, decision in decisions.items():
        for key in resolve_wells([argument], [run]):
            if decided.setdefault(key, decision) != decision:
                raise make_well_conflict_error(key)
            if decision is None and key not in reasons:
                raise InputError(
                    f"the well {key} is not omitted by hand",
                    "If a plate map or the export omits it, change that file",
                )
    return {key: reason for key, reason in {**reasons, **decided}.items() if reason is not None}
