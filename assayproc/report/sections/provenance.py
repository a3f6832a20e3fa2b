"""Report provenance: the header facts, and the closing record of settings and input files."""

from collections.abc import Mapping, Sequence

from assayproc.platforms import get_platform_label
from assayproc.report.page import (
    KeyValueBlock,
    ReportBlock,
    TableBlock,
    build_notice,
    capitalize_sentence,
    format_distinct,
)
from assayproc.version import VERSION
from parsers.core.errors import InputError
from parsers.core.message_format import format_count
from parsers.core.model import CountRun, InputFile
lazy from assayproc.pipeline.result import Result

_MAX_EXPANDED_FILES = 12
_SUMMARY_ONLY_KEYS = ("hold_commands", "released_by", "samples_to_repeat")


def list_run_facts(result: Result, provenance: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the labelled values of the report header."""
    run = result.run
    if isinstance(run, CountRun):
        dates = [sample.date for sample in run.samples]
        cartridges = [sample.lane.cartridge for sample in run.samples if sample.lane]
        platform_facts = [("Panel", run.panel), ("Cartridge", format_distinct(cartridges, 1))]
    else:
        dates = [plate.date for plate in run.plates]
        platform_facts = [
            ("Instrument", format_distinct((p.instrument or p.dialect for p in run.plates), 2))
        ]
    reference = result.settings.files.get("reference")
    dates = sorted(set(filter(None, dates)))
    return [
        ("Platform", get_platform_label(result.assay.platform)),
        *platform_facts,
        ("Date", " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))),
        ("Lot", format_distinct((row.get("lot", "") for row in result.annotations.values()), 3)),
        ("Assay", result.assay.name),
        ("Reference", reference.name if reference else ""),
        ("Revision", provenance.get("revision", "")),
    ]


def list_settings_facts(result: Result, provenance: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the labelled program version and settings files, with their hashes."""
    settings = result.settings
    sheet, plate_map = settings.sheet, settings.plate_map
    return [
        *(
            (capitalize_sentence(key.replace("_", " ")), str(value))
            for key, value in provenance.items()
            if key not in _SUMMARY_ONLY_KEYS
        ),
        ("Program", f"assayproc {VERSION}"),
        ("Assay", _describe_settings_file(result, "assay") or result.assay.name),
        ("Reference", _describe_reference(result)),
        ("Sample sheet", f"{sheet.file}, SHA-256 {sheet.sha256}" if sheet else "none"),
        ("Plate map", f"{plate_map.file}, SHA-256 {plate_map.sha256}" if plate_map else ""),
        ("QC profile", result.checks.profile),
    ]


def build_provenance_blocks(
    result: Result, provenance: Mapping[str, str]
) -> list[ReportBlock | None]:
    overrides = result.settings.overrides
    decisions = [
        [sample, decision, reason]
        for decision, reasons in (
            ("excluded", overrides.excluded),
            ("accepted", overrides.accepted),
            ("omitted", overrides.omitted),
        )
        for sample, reason in reasons.items()
    ]
    return [
        KeyValueBlock(pairs=list_settings_facts(result, provenance)),
        TableBlock(
            title="Decisions by hand",
            headings=["Sample or well" if overrides.omitted else "Sample", "Decision", "Reason"],
            rows=decisions,
        ),
        build_notice("", "Warnings", result.warnings),
        build_files_table(result.run.files),
        _build_unread_files_table("Files that were refused", result.rejected, collapsed=False),
        _build_unread_files_table("Files passed over", result.passed_over, collapsed=True),
    ]


def build_files_table(files: Sequence[InputFile]) -> TableBlock:
    return TableBlock(
        title=f"Input files ({len(files):,})",
        headings=["File", "SHA-256"],
        rows=[[file.name, file.sha256] for file in files],
        collapsed=len(files) > _MAX_EXPANDED_FILES,
    )


def _build_unread_files_table(
    title: str, errors: Sequence[InputError], *, collapsed: bool
) -> TableBlock:
    rows = [[error.file, error.reason] for error in errors]
    return TableBlock(
        title=f"{title} ({len(rows):,})", headings=["File", "Why"], rows=rows, collapsed=collapsed
    )


def _describe_settings_file(result: Result, role: str) -> str:
    file = result.settings.files.get(role)
    return f"{file.name}, SHA-256 {file.sha256}" if file else ""


def _describe_reference(result: Result) -> str:
    if (reference := result.settings.reference) is None:
        return "none"
    sample_count = sum(len(fit.samples) for fit in reference.fitted_on)
    fit_summary = (
        f"Fitted {reference.fitted_on[0].time[:10]} on {format_count(sample_count, 'sample')}."
    )
    return f"{fit_summary} {_describe_settings_file(result, 'reference')}"
