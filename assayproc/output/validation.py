"""Write the output directory of `validate`."""

from collections.abc import Sequence
from pathlib import Path

from assayproc.output.results import create_file, require_no_results
from assayproc.tables.writers import write_tables
from assayproc.validation.model import Validation
from assayproc.validation.validate import TABLE_NAMES, build_validation_tables
lazy from assayproc.report.validation_page import render_validation_page


def require_no_validation_output(output_directory: Path) -> None:
    require_no_results(output_directory, TABLE_NAMES)


def write_validation(
    validation: Validation, output_directory: Path, formats: Sequence[str] = ("csv",)
) -> None:
    """Write the validation report and tables. Existing files are never overwritten."""
    require_no_validation_output(output_directory)
    create_file(output_directory / "report.html", render_validation_page(validation))
    write_tables(build_validation_tables(validation), output_directory, formats)
