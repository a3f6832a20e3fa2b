"""Conversion of the DataFrame that `assayproc.read` returns back to a run."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
lazy import pandas as pd

from assayproc.platforms import PLATFORMS
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, Plate, PlateRun, Run
from parsers.core.source import Source
from parsers.registry import ReadResult, read_source

_FILE_NAME = "frame"


def read_frame(frame: pd.DataFrame) -> ReadResult:
    """Read `frame` as raw.csv, so that an edited frame passes the same checks as a file."""
    if frame.attrs.get("scale"):
        raise InputError(
            f"the DataFrame holds {frame.attrs['scale']} expression values, not raw data",
            "Pass it to assayproc.score",
        )
    if frame.empty:
        raise InputError("the DataFrame is empty", "Pass the result of assayproc.read")
    is_wells = {"well", "cq"} <= set(frame.columns)
    text = frame.to_csv(index=False) if is_wells else _format_counts(frame)
    run = read_source(Source(_FILE_NAME, text.encode(), is_generated=True), is_explicit=True)
    return ReadResult(runs=[_restore_attributes(run, frame)])


def _format_counts(frame: pd.DataFrame) -> str:
    table = frame.T.rename_axis(index="gene", columns=None)
    if classes := _get_classes(frame):
        table.insert(0, "class", classes, allow_duplicates=True)
    return str(table.to_csv())


def _get_classes(frame: pd.DataFrame) -> Sequence[str]:
    """Return each column's probe class, by name: the caller may have reordered the columns."""
    probes, classes = (tuple(frame.attrs.get(key, ())) for key in ("probes", "classes"))
    if not probes or probes == tuple(frame.columns):
        return classes if probes else ()
    class_by_probe = {}
    for probe, probe_class in zip(probes, classes, strict=True):
        class_by_probe[probe] = "" if probe in class_by_probe else probe_class
    if unknown := [str(name) for name in frame.columns if not class_by_probe.get(name)]:
        raise InputError(
            f"the DataFrame's attrs give no single probe class for the columns "
            f"{format_truncated_list(unknown)}",
            "Keep the column names that assayproc.read returned",
        )
    return [class_by_probe[name] for name in frame.columns]


def _convert_plate(values: Mapping[str, Any]) -> Plate:
    """Convert field by field: a frame has no `curve_source`, whose type msgspec cannot convert."""
    return Plate(
        **{
            field.name: msgspec.convert(values[field.name], field.type)
            for field in msgspec.structs.fields(Plate)
            if values.get(field.name) is not None
        }
    )


def _restore_attributes(run: Run, frame: pd.DataFrame) -> Run:
    attributes = frame.attrs
    platform = (isinstance(run, CountRun) and attributes.get("platform")) or run.platform
    if platform and platform not in PLATFORMS:
        raise InputError(
            f"the DataFrame's attrs name an unknown platform, {platform}",
            f"Use {format_truncated_list(PLATFORMS)}",
        )
    warning = PLATFORMS[platform].frame_warning if platform else ""
    warnings = (*run.warnings, warning) if warning else run.warnings
    if isinstance(run, CountRun):
        panel = attributes.get("panel", run.panel)
        return copy.replace(run, platform=platform, panel=panel, warnings=warnings)
    assert isinstance(run, PlateRun)
    originals = {p.name: p for p in map(_convert_plate, attributes.get("plates", []))}
    plates = tuple(
        msgspec.structs.replace(originals.get(plate.name, plate), file=plate.file)
        for plate in run.plates
    )
    return copy.replace(run, plates=plates, warnings=warnings)
