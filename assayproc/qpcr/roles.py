"""The roles of a qPCR run's samples, from the plate and the sample sheet."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from assayproc.qpcr.samples import RunLayout
from parsers.core.model import WellRole
from parsers.qpcr.keywords import infer_role_from_name, match_known_name, parse_role
from parsers.tabular.cells import normalize_header
from qc.qpcr.replicates import BLANK_ROLES, PlateSample

_WORD_BREAK = re.compile(r"[\W_]+")


def assign_roles(
    layout: RunLayout, annotations: Mapping[str, Mapping[str, str]], calibrators: Collection[str]
) -> dict[str, PlateSample]:
    """Return the samples with the sheet's roles, linking no-RT controls to their samples."""
    calibrators = {name.casefold() for name in calibrators if name}
    samples = {}
    # Sample names, by each name or specimen that a no-RT control can refer to.
    owners: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, sample in layout.samples.items():
        row = annotations[name]
        sheet_role = row.get(
            "role", "sample" if sample.original_name.casefold() in calibrators else ""
        )
        samples[name] = sample = replace(sample, role=_resolve_role(sample, sheet_role))
        for key in (sample.original_name, row.get("specimen")):
            if key and sample.is_quantified:
                owners[layout.ties[sample.plates[0]][0], key.casefold()].append(name)
    for name, sample in samples.items():
        if sample.role == "nrt":
            tie = layout.ties[sample.plates[0]][0]
            keys = (
                sample.original_name,
                *_strip_no_rt_marker(sample.original_name),
                annotations[name].get("specimen", ""),
            )
            owner_names = {owner for key in keys for owner in owners.get((tie, key.casefold()), ())}
            samples[name] = replace(sample, control_for=tuple(sorted(owner_names)))
    return samples


def build_annotation(
    sample: PlateSample, row: Mapping[str, str], inter_run_calibrators: Collection[str]
) -> dict[str, str]:
    """Return the sheet's `row`, with the name and role that the plate gives `sample`."""
    merged = dict(row)
    if sample.original_name and sample.original_name != sample.name:
        merged.setdefault("name", sample.original_name)
    if sample.role in BLANK_ROLES or sample.role == "standard":
        merged["role"] = sample.role
    elif sample.role == "positive" or match_known_name(sample.original_name, inter_run_calibrators):
        merged.setdefault("role", "control")
    return merged


def _resolve_role(sample: PlateSample, sheet_role: str) -> WellRole:
    role = "ntc" if normalize_header(sheet_role) == "blank" else parse_role(sheet_role)
    if sample.role in ("unknown", "negative") and role in ("ntc", "nrt", "standard"):
        return role
    # A negative control may be a tissue, and NTC may stand for non-targeting control. But operators
    # often name a whole row, its NTC wells too, and those stay NTCs whatever the sheet says.
    is_ambiguous = sample.role == "negative" or sample.role == infer_role_from_name(
        sample.original_name
    )
    if sample.original_name and is_ambiguous and role == "unknown":
        return "unknown"
    if (
        sample.original_name
        and sample.role == "negative"
        and normalize_header(sheet_role) == "control"
    ):
        return "unknown"
    return sample.role


def _strip_no_rt_marker(name: str) -> Iterator[str]:
    """Yield `name` without its no-RT marker: `P1` for `P1 -RT` or `noRT_P1`."""
    for separator in _WORD_BREAK.finditer(name):
        sides = name[: separator.start()], name[separator.end() :]
        for word, remainder in (sides, sides[::-1]):
            if parse_role(word) == "nrt" or normalize_header(word) == "rt":
                yield remainder
