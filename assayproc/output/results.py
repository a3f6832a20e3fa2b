"""Writing of results. Files are only created, never overwritten."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from assayproc.signatures.model import RESEARCH_USE, compute_signature_hash
from assayproc.tables.writers import FORMATS, list_table_files, write_tables
from assayproc.timestamps import get_utc_timestamp
from assayproc.version import VERSION
from parsers.core.errors import InputError
lazy from assayproc.file_names import sanitize_file_name
lazy from assayproc.pipeline.result import Result
lazy from assayproc.pipeline.sample_metadata import MANIFEST_VERSION
lazy from assayproc.report.page import WorkspaceLinks
lazy from assayproc.report.plotly_script import start_packing_plotly_script
lazy from assayproc.report.run_page import render_run_report

MANIFEST = "manifest.json"
_TABLES = "raw qc normalized expression detected ddct fold_changes quantities scores".split()
_RESULT_FILE_NAMES = frozenset({MANIFEST, "report.html", *list_table_files(_TABLES, FORMATS)})
_LIBRARIES = ("numpy", "scipy", "lxml", "python_calamine")


def require_no_results(output_directory: Path, other_tables: Iterable[str] = ()) -> None:
    """Raise InputError if `output_directory` or a subdirectory already holds results.

    `other_tables` are the names of the tables that the caller will write, besides a run's.
    """
    if not output_directory.exists():
        return
    result_files = [
        output_directory / name
        for name in sorted(_RESULT_FILE_NAMES)
        if (output_directory / name).exists()
    ]
    if existing := result_files or sorted(output_directory.glob(f"*/{MANIFEST}")):
        raise InputError(
            f"already holds results ({existing[0].relative_to(output_directory)}), which are "
            f"never overwritten",
            "Name a new directory",
            file=str(output_directory),
        )
    for table, file_format in product(other_tables, FORMATS):
        require_new_file(output_directory / f"{table}.{file_format}")


def write_results(
    results: Sequence[Result],
    out: str | PathLike[str],
    *,
    formats: Sequence[str] = ("csv",),
    report: bool = True,
    provenance: Mapping[str, str] = {},
) -> list[Path]:
    """Write one result into `out`, or several into a subdirectory each; return those paths."""
    out = Path(out)
    require_no_results(out)
    directories = [out] if len(results) == 1 else _choose_subdirectories(out, results)
    for result, directory in zip(results, directories, strict=True):
        directory.mkdir(parents=True, exist_ok=True)
        write_result(result, directory, formats=formats, report=report, provenance=provenance)
    return directories


def write_result(
    result: Result,
    output_directory: Path,
    *,
    formats: Sequence[str] = ("csv",),
    report: bool = True,
    script: str | None = None,
    workspace: WorkspaceLinks | None = None,
    provenance: Mapping[str, str] = {},
) -> None:
    """Write the tables, report and manifest of `result` into `output_directory`.

    The manifest is written last, so a directory that has one is complete.
    """
    if report and script is None:
        start_packing_plotly_script()
    tables = result.tables

    def write_report() -> None:
        page = render_run_report(
            result,
            script=script,
            workspace=workspace,
            provenance=provenance,
            files=[*sorted(list_table_files(tables, formats)), MANIFEST],
        )
        create_file(output_directory / "report.html", page)

    write_tables(tables, output_directory, formats, write_report if report else None)
    write_manifest(output_directory, _build_manifest(result, provenance))


def write_manifest(output_directory: Path, manifest: Mapping[str, object]) -> None:
    data = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
    create_file(output_directory / MANIFEST, data + b"\n")


def require_new_file(path: Path) -> None:
    if path.exists():
        raise InputError("already exists, and is never overwritten", "Name a new file", str(path))


def create_file(path: Path, data: bytes) -> None:
    """Write `data` to a new file at `path`, creating parent directories as needed."""
    require_new_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(data)


def _choose_subdirectories(output_directory: Path, results: Sequence[Result]) -> list[Path]:
    used_names = {path.name.casefold() for path in output_directory.glob("*")}
    directories = []
    for result in results:
        stem = name = sanitize_file_name("_".join(result.name.split()))
        number = 1
        while name.casefold() in used_names:
            number += 1
            name = f"{stem}-{number}"
        used_names.add(name.casefold())
        directories.append(output_directory / name)
    return directories


def _build_manifest(result: Result, provenance: Mapping[str, str]) -> dict[str, Any]:
    settings = result.settings

    def describe_errors(errors: Sequence[InputError]) -> list[dict[str, str]]:
        return [{"file": error.file, "reason": error.reason} for error in errors]

    def describe_file(input_file: Any) -> dict[str, str] | None:
        return {"name": input_file.file, "sha256": input_file.sha256} if input_file else None

    modules = {name: sys.modules.get(name) for name in _LIBRARIES}
    return {
        "version": MANIFEST_VERSION,
        "name": result.name,
        "platform": result.assay.platform,
        "use": RESEARCH_USE,
        "created": get_utc_timestamp(),
        "provenance": dict(provenance),
        "problem": str(result.problem) if result.problem else None,
        "warnings": result.warnings,
        "advice": result.advice,
        "rejected": describe_errors(result.rejected),
        "passed_over": describe_errors(result.passed_over),
        "versions": {
            "assayproc": VERSION,
            "python": sys.version.split()[0],
            **{
                n: module.__version__
                for n, module in modules.items()
                if module and hasattr(module, "__version__")
            },
        },
        "assay": result.assay,
        "assay_file": settings.files.get("assay"),
        "reference": settings.files.get("reference"),
        "sample_sheet": describe_file(settings.sheet),
        "plate_map": describe_file(settings.plate_map),
        "lot": settings.lot or None,
        "overrides": settings.overrides,
        "signatures": [
            {"name": signature.name, "sha256": compute_signature_hash(signature)}
            for signature in result.signatures
        ],
        "qc_profile": result.checks.profile or None,
        "qc_rules": [
            {
                key: getattr(rule, key)
                for key in ("name", "applies_to", "min", "max", "level", "source")
            }
            for rule in result.checks.rules
        ],
        "genorm": result.stability,
        "steps": result.steps,
        "inputs": result.run.files,
        "matrix_notes": result.run_metadata,
    }
