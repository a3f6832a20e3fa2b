"""Writing of a study's tables, report and manifest. Files are never overwritten."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from assayproc.output.results import create_file, require_no_results, write_manifest
from assayproc.signatures.model import RESEARCH_USE
from assayproc.study.dataset import StudyDataset
from assayproc.tables.model import Table
from assayproc.tables.writers import write_tables
from assayproc.timestamps import get_utc_timestamp
from assayproc.version import VERSION
from parsers.companions import STUDY_TABLE_HEADERS
lazy from assayproc.report.comparison_page import render_comparison_page
lazy from assayproc.report.precision_page import render_precision_page
lazy from assayproc.study.comparison import GroupComparison
lazy from assayproc.study.precision import PrecisionStudy


def require_no_study_output(output_directory: Path) -> None:
    require_no_results(output_directory, STUDY_TABLE_HEADERS)


def write_comparison(
    comparison: GroupComparison, output_directory: Path, formats: Sequence[str], *, report: bool
) -> None:
    details = {
        "analysis": "compare",
        "group": comparison.column,
        "baseline": comparison.baseline,
        "covariates": comparison.design.covariates,
        "method": comparison.method,
        "warnings": (*comparison.confounding, *comparison.warnings),
    }
    page = render_comparison_page(comparison) if report else None
    _write_study(comparison.dataset, comparison.tables, page, details, output_directory, formats)


def write_precision(
    study: PrecisionStudy,
    assay_name: str,
    output_directory: Path,
    formats: Sequence[str],
    *,
    report: bool,
) -> None:
    details = {
        "analysis": "precision",
        "assay": assay_name or None,
        "factors": study.factors.descriptions,
        "signatures": study.signature_hashes,
        "not_estimated": study.describe_missing_estimates(),
        "warnings": study.warnings,
    }
    page = render_precision_page(study, assay_name) if report else None
    _write_study(study.dataset, study.tables, page, details, output_directory, formats)


def _write_study(
    dataset: StudyDataset,
    tables: Mapping[str, Table],
    page: bytes | None,
    details: Mapping[str, object],
    output_directory: Path,
    formats: Sequence[str],
) -> None:
    """The manifest is written last, so a directory that has one is complete."""
    require_no_study_output(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    write_tables(tables, output_directory, formats)
    if page:
        create_file(output_directory / "report.html", page)
    manifest = {
        **details,
        "use": RESEARCH_USE,
        "created": get_utc_timestamp(),
        "assayproc": VERSION,
        "scale": dataset.matrix.scale,
        "normalization": dataset.normalization,
        "inputs": dataset.files,
    }
    write_manifest(output_directory, manifest)
