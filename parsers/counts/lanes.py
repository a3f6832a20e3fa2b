"""nCounter lane attributes, from an RCC file or nSolver's Collector export."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

import msgspec

from parsers.core.errors import InputError
from parsers.core.message_format import quote_cell
from parsers.core.model import Lane, Sample
from parsers.counts.probes import CodesetLayout
from parsers.tabular.dates import parse_date
from parsers.tabular.numbers import choose_decimal_separator, parse_number


def attach_lane_attributes(
    sample: Sample, attributes: Mapping[str, str], messages: tuple[str, ...]
) -> tuple[Sample, list[str]]:
    """Return `sample` with its lane and date set from `attributes`, and warnings.

    The keys are those of an RCC file, except that its two `ID` keys are `SampleID` and
    `LaneID`.
    """

    def get_number(key: str) -> float | None:
        text = attributes.get(key, "")
        if not text:
            return None
        value = _parse_attribute_number(text)
        if value is None or value < 0 or (key != "BindingDensity" and not value.is_integer()):
            raise InputError(
                f"{key} is {quote_cell(text)}, which is not a number that a scanner reports",
                "Export the lane again",
                file=sample.file.name,
                location=f"lane {sample.name}",
            )
        return value

    def get_integer(key: str) -> int | None:
        return None if (value := get_number(key)) is None else int(value)

    scanner = attributes.get("ScannerID", "")
    lane_id = attributes.get("LaneID", "")
    lane = Lane(
        number=int(lane_id) if lane_id.isdecimal() and len(lane_id) < 4 else None,
        sample_id=attributes.get("SampleID", ""),
        cartridge=attributes.get("CartridgeID", ""),
        scanner=scanner,
        instrument=_detect_instrument(scanner, attributes.get("SystemType", "")),
        fov_count=get_integer("FovCount"),
        fov_counted=get_integer("FovCounted"),
        binding_density=get_number("BindingDensity"),
        messages=messages,
    )
    warnings = []
    date_text = attributes.get("Date", "")
    date = parse_date(date_text)
    if not date:
        warnings.append(
            f"The date is {quote_cell(date_text)}, which gives no certain day; none is kept."
        )
    if lane.instrument == "unknown":
        warnings.append(f"The scanner ID is {quote_cell(scanner)}, of no instrument that we know.")
    return msgspec.structs.replace(sample, date=date, lane=lane), warnings


def split_plexset_samples(sample: Sample, codeset: CodesetLayout) -> list[Sample]:
    """Return one sample per PlexSet set, or `sample` alone for any other codeset."""
    if "" in codeset.rows:
        return [sample]
    return [
        msgspec.structs.replace(
            sample,
            name=f"{sample.name}_{letter}",
            lane=msgspec.structs.replace(sample.lane or Lane(), plexset=letter),
        )
        for letter in codeset.rows
    ]


@lru_cache(maxsize=1024)  # lanes repeat these values
def _parse_attribute_number(text: str) -> float | None:
    return parse_number(text, choose_decimal_separator([text]))


@lru_cache(maxsize=64)
def _detect_instrument(
    scanner: str, system_type: str
) -> Literal["max", "sprint", "pro", "unknown"]:
    # The fifth character of a serial number such as 1906C0614 is the model. FileVersion is not:
    # MAX and FLEX write 2.0 too.
    model = scanner[4].upper() if re.match(r"\d{4}[A-Za-z]\d", scanner) else ""
    if system_type.casefold() == "gen3" or model == "P":
        return "sprint"
    if model == "E":
        return "pro"
    first_generation = re.fullmatch(r"DA\d+", scanner)
    return "max" if first_generation or (model and model in "ABCDGH") else "unknown"
