"""Assignment of wells to samples and targets.

An NTC that names no target applies to each target of its dye that has no NTC. Wells with a Cq and
no sample name form one failed sample. In a multiplex plate that names no targets, each dye stands
for a target.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from assayproc.qpcr.model import QpcrSettings
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Plate, PlateRun, Well, WellRole
from parsers.core.names import group_spelling_variants, to_name_tuple
from parsers.qpcr.keywords import has_placeholder_names, match_known_name, parse_role
from parsers.qpcr.specimens import format_specimen_name
from qc.qpcr.replicates import PlateSample

type _AssignedWell = tuple[WellRole, str, Well]  # a well with its role and target

_ROLE_NAMES: Mapping[WellRole, str] = {
    "unknown": "(no name)",
    "ntc": "NTC",
    "nrt": "no-RT",
    "standard": "Standard",
    "positive": "Positive control",
    "negative": "Negative control",
}


class TiedPlates(PlateRun, frozen=True, kw_only=True):
    """Plates that a sample sheet ties together."""


class RunLayout(msgspec.Struct, frozen=True):
    """The samples and targets of a qPCR run, and the wells of each."""

    samples: dict[str, PlateSample]
    # By sample, target and plate; a standard's also by quantity.
    wells: dict[tuple[str, str, str, float | None], list[Well]]
    ties: dict[str, tuple[str, ...]]  # by plate: the plates on which one name is one sample
    targets: tuple[str, ...]
    warnings: tuple[str, ...]


def build_run_layout(run: PlateRun, settings: QpcrSettings) -> RunLayout:
    """Group the wells of `run` by sample, target and plate, giving samples unique names."""
    warnings: list[str] = []
    wells_by_plate = {
        plate: _assign_wells(plate_wells, warnings)
        for plate, plate_wells in run.group_wells_by_plate().items()
    }
    tied_sets = _group_tied_plates(run, settings, wells_by_plate)
    samples_by_set = [_group_wells_by_sample(tied, wells_by_plate) for tied in tied_sets]
    label_counts = Counter(label for samples in samples_by_set for label in samples)

    samples: dict[str, PlateSample] = {}
    wells: dict[tuple[str, str, str, float | None], list[Well]] = defaultdict(list)
    plates = {plate.name: plate for plate in run.plates}
    ties: dict[str, tuple[str, ...]] = {}
    for tied, labelled in zip(tied_sets, samples_by_set, strict=True):
        names = tuple(plate.name for plate in tied)
        ties.update(dict.fromkeys(names, names))
        for label, members in labelled.items():
            name = label if label_counts[label] == 1 else f"{label} ({tied[0].name})"
            while name in samples or (name != label and name in label_counts):
                name += "+"
            role, _, first_well = members[0]
            plate = plates[first_well.plate]
            samples[name] = PlateSample(
                name=name,
                original_name=first_well.sample,
                role=role,
                plates=tuple(dict.fromkeys(well.plate for _, _, well in members)),
                file=plate.file,
                paired_files=plate.all_files[1:],
                date=plate.date,
            )
            for _, target, well in members:
                quantity = well.quantity if role == "standard" else None
                wells[name, target, well.plate, quantity].append(well)
    targets = tuple(dict.fromkeys(target for _, target, _, _ in wells if target))
    if spelling_variants := group_spelling_variants(label_counts) + group_spelling_variants(
        targets
    ):
        warnings.append(
            f"Names that differ only in letter case or punctuation are kept apart: "
            f"{format_truncated_list(map(' / '.join, spelling_variants))}. "
            "If that is a typing error, correct it in a plate map, or export again."
        )
    return RunLayout(
        samples=samples,
        wells=wells,
        ties=ties,
        targets=targets,
        warnings=tuple(dict.fromkeys(warnings)),
    )


def warn_of_untied_samples(
    samples: Mapping[str, PlateSample],
    annotations: Mapping[str, Mapping[str, str]],
    calibrator: str | Sequence[str],
) -> list[str]:
    """Return a warning if patients share a name on untied plates. Controls are exempt."""
    names = dict.fromkeys(
        sample.original_name
        for name, sample in samples.items()
        if sample.role == "unknown"
        and sample.original_name
        and name != sample.original_name
        and not match_known_name(sample.original_name, to_name_tuple(calibrator))
        if parse_role(annotations[name].get("role", "sample")) == "unknown"
    )
    warning = (
        "Samples of one name on several plates are kept apart, with the plate's name added: "
        f"{format_truncated_list(names)}. If each is one sample, set tie_plates = true under the "
        f"assay's [qpcr]."
    )
    return [warning] if names else []


def _assign_wells(wells: Sequence[Well], warnings: list[str]) -> list[_AssignedWell]:
    """Return the role and target of each used well of a plate, appending to `warnings`."""
    if any("@" in target for target in {well.target for well in wells}):
        wells = [replace(w, sample="", target="") if has_placeholder_names(w) else w for w in wells]
    multiplex = len({(w.well, w.dye) for w in wells}) > len({w.well for w in wells})
    has_targets = any(well.target for well in wells)
    # Beside other dyes in a well, a dye is one probe. Alone, as SYBR is, it may be any gene.
    by_dye = multiplex and not has_targets
    target_counts = Counter((well.well, well.target) for well in wells) if multiplex else {}
    repeated_targets = {target for (_, target), count in target_counts.items() if count > 1}
    well_roles = {well.well: well.role for well in wells if well.role != "ipc"}
    assigned: list[_AssignedWell] = []
    unnamed_empty_wells = []
    for well in wells:
        role, target = well.role, well.target or well.page
        if by_dye:
            target = target or well.dye
        elif target in repeated_targets and target and well.dye:
            target = f"{target} ({well.dye})"
        if role == "ipc":
            # It is spiked into the blanks too, where its signal is no contamination.
            role = well_roles.get(well.well, "unknown")
            if role != "unknown":
                continue
        unnamed = not well.sample or (has_targets and not target)
        if unnamed and role == "unknown" and well.cq is None:  # an unused well or channel
            if target and not by_dye:
                unnamed_empty_wells.append(well.well)
            continue
        name = format_specimen_name(well.sample, well.specimen)
        assigned.append((role, target, replace(well, sample=name) if well.specimen else well))
    if by_dye and (
        dyes := dict.fromkeys(dye for _, dye, well in assigned if dye and not well.page)
    ):
        warnings.append(
            f"The export names no targets, so each dye stands for one: "
            f"{format_truncated_list(dyes)}. "
            "If a dye reports different genes in different wells, give a plate map."
        )
    if unnamed_empty_wells:
        warnings.append(
            f"Wells with no sample name and no Cq are left out: "
            f"{format_truncated_list(dict.fromkeys(unnamed_empty_wells))}. "
            "If they are no-template controls, name them NTC in a plate map."
        )
    return assigned


def _group_tied_plates(
    run: PlateRun,
    settings: QpcrSettings,
    wells_by_plate: Mapping[str, Sequence[_AssignedWell]],
) -> list[Sequence[Plate]]:
    if settings.tie_plates or isinstance(run, TiedPlates):
        return [run.plates]
    exports = defaultdict(list)
    for plate in run.plates:
        exports[plate.file].append(plate)
    sets: list[Sequence[Plate]] = []
    for plates in exports.values():
        panels = {
            frozenset(target for _, target, _ in wells_by_plate[plate.name]) for plate in plates
        }
        sets += [plates] if _is_split_panel(panels) else [[plate] for plate in plates]
    return sets


def _is_split_panel(panels: Collection[frozenset[str]]) -> bool:
    """Whether a study spreads its targets over plates, so that none holds all of them."""
    return frozenset().union(*panels) not in panels


def _group_wells_by_sample(
    plates: Iterable[Plate], wells_by_plate: Mapping[str, Sequence[_AssignedWell]]
) -> dict[str, list[_AssignedWell]]:
    """Group wells by a unique sample label. One name with two roles gives two samples."""
    members = defaultdict(list)
    for plate in plates:
        for member in wells_by_plate[plate.name]:
            role, _, well = member
            quantity = well.quantity if role == "standard" and not well.sample else None
            members[well.sample, role, quantity].append(member)
    label_by_key: dict[tuple[str, WellRole, float | None], str] = {}
    used_labels = set()
    # A sample retains its name; a control with the same name gets a suffix.
    for key in sorted(members, key=lambda key: (not key[0], key[1] != "unknown")):
        original_name, role, quantity = key
        label = original_name or _ROLE_NAMES[role] + (
            "" if quantity is None else f" {quantity:.10g}"
        )
        while label in used_labels:
            label += f" ({_ROLE_NAMES[role] if original_name else 'unnamed'})"
        label_by_key[key] = label
        used_labels.add(label)
    return {label_by_key[key]: wells for key, wells in members.items()}
