"""Writing of tables as CSV, Parquet and xlsx files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from assayproc.tables.csv_format import iter_csv_lines
from assayproc.tables.model import Table
from parsers.core.errors import InputError
from parsers.core.offload import offload_tasks
lazy from assayproc.tables.parquet import write_parquet
lazy from assayproc.tables.workbook import write_workbook

FORMATS = ("csv", "parquet", "xlsx")
WORKBOOK = "results.xlsx"


def write_tables(
    tables: Mapping[str, Table],
    output_directory: Path,
    formats: Sequence[str],
    concurrent_task: Callable[[], None] | None = None,
) -> None:
    """Write one file per table, or one workbook for xlsx. An existing file is an error.

    `concurrent_task` is called first, while a second process, if there is one, starts writing.
    """
    if unknown := [file_format for file_format in formats if file_format not in FORMATS]:
        raise InputError(f"there is no format named {unknown[0]}", f"Use {', '.join(FORMATS)}")
    tasks = [
        (table, output_directory / f"{name}.csv")
        for name, table in tables.items()
        if "csv" in formats
    ]
    offloaded_paths = offload_tasks(_write_csv, tasks)
    if concurrent_task:
        concurrent_task()
    for name, table in tables.items() if "parquet" in formats else ():
        write_parquet(table, output_directory / f"{name}.parquet")
    if "xlsx" in formats:
        write_workbook(tables, output_directory / WORKBOOK)
    for task, offloaded_path in zip(tasks, offloaded_paths, strict=True):
        if offloaded_path is None:
            _write_csv(*task)


def list_table_files(table_names: Iterable[str], formats: Sequence[str]) -> set[str]:
    """Return the names of the files that `write_tables` creates."""
    return {
        WORKBOOK if file_format == "xlsx" else f"{name}.{file_format}"
        for name in table_names
        for file_format in formats
    }


def _write_csv(table: Table, path: Path) -> Path:
    file = path.open("xb", buffering=2**20)
    try:
        with file:
            file.writelines(iter_csv_lines(table))
    except OSError:
        path.unlink()  # so that a second attempt reports the cause, and not this partial file
        raise
    return path
