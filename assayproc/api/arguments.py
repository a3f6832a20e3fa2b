"""Conversion of the Python API's arguments to the records that the commands use."""

import hashlib
import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from msgspec import structs
lazy import pandas as pd

from assayproc.pipeline.settings import AnyPath, Settings, load_settings
from assayproc.reference.model import Reference, serialize_reference
from assayproc.signatures.model import Signature
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import InputFile, Matrix, Platform
from parsers.core.names import split_names
from parsers.core.reader_options import NO_OPTIONS, ColumnsArgument, ReaderOptions
from parsers.core.source import Source
from parsers.sample_sheet.reader import read_sample_sheet
lazy from assayproc.pipeline.matrix_loading import (
    load_frame_matrix,
    load_matrix,
    load_result_matrix,
)
lazy from assayproc.pipeline.result import Result
lazy from assayproc.signatures.scales import InputScale

type Paths = AnyPath | Iterable[AnyPath]
type TableArgument = pd.DataFrame | AnyPath
type SignaturesArgument = Signature | AnyPath | Iterable[Signature | AnyPath]


def to_settings(
    *,
    reference: Reference | AnyPath | None = None,
    samples: Any = None,
    signatures: SignaturesArgument = (),
    housekeeping: str | Iterable[str] = (),
    assay: AnyPath | None = None,
    plate_map: AnyPath | None = None,
    calibrator: str | Iterable[str] | None = None,
    calibrator_group: str | None = None,
    worksheet: str | Iterable[str] | None = None,
    columns: ColumnsArgument | None = None,
    use_file: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    accept: str | Iterable[str] | None = None,
    omit_wells: str | Iterable[str] | None = None,
    reason: str = "",
) -> Settings:
    """Load the settings. `samples` may be a DataFrame, and `reference` a fitted Reference."""
    for name, value, other_types in (
        ("assay", assay, ""),
        ("plate_map", plate_map, ""),
        ("reference", None if isinstance(reference, Reference) else reference, " or a Reference"),
        ("samples", None if is_frame(samples) else samples, " or a DataFrame"),
    ):
        if value is not None:
            _require_path(name, value, other_types)
    settings = load_settings(
        assay=assay,
        reference=None if isinstance(reference, Reference) else reference,
        samples=None if is_frame(samples) else samples,
        plate_map=plate_map,
        signatures=_to_list(signatures),
        housekeeping=to_names(housekeeping),
        calibrator=calibrator,
        calibrator_group=calibrator_group,
        worksheet=worksheet,
        columns=columns,
        use_file=use_file,
        exclude=exclude,
        accept=accept,
        omit_wells=omit_wells,
        reason=reason,
    )
    if isinstance(reference, Reference):
        file = InputFile("in memory", hashlib.sha256(serialize_reference(reference)).hexdigest())
        files = {**settings.files, "reference": file}
        settings = structs.replace(settings, reference=reference, files=files)
    if is_frame(samples):
        headers = {str(column).casefold() for column in samples.columns}
        # Beside a `file` or `lane` column, an unnamed index of integers holds row numbers.
        is_numbered = samples.index.name is None and samples.index.dtype.kind == "i"
        has_keys = "sample" in headers or (is_numbered and not headers.isdisjoint(("file", "lane")))
        text = samples.convert_dtypes().to_csv(index=not has_keys, index_label="sample", sep="\t")
        sheet = read_sample_sheet(Source("the samples frame", text.encode(), is_generated=True))
        settings = structs.replace(settings, sheet=sheet)
    return settings


def to_matrix(
    data: Any,
    scale: InputScale | None,
    platform: Platform | None,
    options: ReaderOptions = NO_OPTIONS,
) -> Matrix:
    if isinstance(data, Result):
        if scale not in (None, "log2"):
            raise InputError(f"a Result is on the log2 scale, not {scale}", "Leave out scale")
        return load_result_matrix(data)
    if not is_frame(data):
        _require_path("matrix", data, ", a DataFrame or a Result")
    attributes = data.attrs if is_frame(data) else {}
    scale, platform = scale or attributes.get("scale"), platform or attributes.get("platform")
    if scale is None or scale not in get_args(InputScale.__value__):
        raise InputError(
            "the matrix's scale is not given", 'Pass scale="log2", "linear", "ct" or "dct"'
        )
    if platform not in (None, *get_args(Platform.__value__)):
        raise InputError(
            f"there is no platform {platform}",
            f"Use {format_truncated_list(get_args(Platform.__value__))}",
        )
    if is_frame(data):
        return load_frame_matrix(data, scale, platform)
    return load_matrix(data, scale, platform, options)


def to_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return `names` as a tuple. A single string is split at commas."""
    return split_names(names) if isinstance(names, str) else tuple(names)


def emit_warnings(messages: Iterable[str]) -> None:
    """Issue each message as a UserWarning, attributed to the caller of the public function."""
    for message in messages:
        warnings.warn(message, stacklevel=3)


def is_frame(data: object) -> bool:
    return hasattr(data, "columns")


def _to_list(items: Any) -> list[Any]:
    if items is None:
        return []
    is_single = isinstance(items, str | PathLike) or not isinstance(items, Iterable)
    return [items] if is_single else list(items)


def to_paths(paths: Any) -> list[Path]:
    # Iterating over a DataFrame, a mapping or bytes would yield labels or integers, not paths.
    items = [paths] if is_frame(paths) or isinstance(paths, Mapping | bytes | None) else paths
    checked = [_require_path("paths", item, " or a list of paths") for item in _to_list(items)]
    if not checked:
        raise InputError("paths is empty", "Pass at least one file or directory")
    return checked


def _require_path(parameter: str, value: object, other_types: str = "") -> Path:
    if not isinstance(value, str | PathLike):
        raise TypeError(
            f"{parameter} must be a path (str or PathLike){other_types}, not {type(value).__name__}"
        )
    return Path(value)


def raise_first_error(errors: list[InputError]) -> None:
    if errors:
        for other in errors[1:]:
            errors[0].add_note(str(other))
        raise errors[0]
