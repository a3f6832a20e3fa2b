"""Detection of companion files, which accompany exports but hold no measurements."""

import re
from pathlib import Path

from parsers.core.errors import CompanionFileError
from parsers.core.patterns import compile_lazily
from parsers.core.source import Source, get_base_name, load_source
from parsers.tabular.cells import TabularFile, clean_text


class SampleSheetFile(CompanionFileError):
    """The file is a sample sheet."""


class PlateMapFile(CompanionFileError):
    """The file is a plate map."""


class AssayprocResultFile(CompanionFileError):
    """The file was written by assayproc."""


class UnknownFile(CompanionFileError):
    """The file is not an export of a supported instrument: a README, a PDF, an image."""


# Matched by name alone, so that gigabytes of reads or pictures beside an export are never loaded.
_NON_TABLE_SUFFIX = compile_lazily(
    r"\.(?:(?:fastq|fq)(?:\.gz)?|bam|bai|bcl|pdf|docx?|pptx?|rtf|odt|msg|png|jpe?g|gif|bmp|tiff?"
    r"|svg|md|html?|json|toml|ya?ml|js|css|py|r|rmd|rds|rdata|ipynb|sqlite3?|exe|dll|lnk)$",
    re.IGNORECASE,
)
# The start of each of our result tables. Rows of integers under `gene` are a lab's own counts.
_NORMALIZED = compile_lazily(r"gene\b(?!,.*\n(?:[^,\n]*(?:,\d+)+\r?\n){2,}.*\Z)")
STUDY_TABLE_HEADERS = {  # of `compare` and `precision`
    "comparison": "gene,group,baseline",
    "excluded": "kind,name,reason",
    "precision": "analyte,specimen,component",
    "agreement": "signature,specimen,n",
    "blanks": "analyte,limit_of_blank",
    "linearity": "analyte,specimen,slope",
    "dilution": "signature,specimen,input_ng",
    "lot_bias": "analyte,lot,baseline_lot",
    "acceptance": "measure,analyte,specimen",
}
_RESULT_TABLE_PREFIXES = {
    **{name: compile_lazily(rf"{header}\b") for name, header in STUDY_TABLE_HEADERS.items()},
    "raw": compile_lazily(r"gene,class\b|plate,well,sample,target,role,cq,status\b"),
    "qc": compile_lazily(r"sample,status,reasons\b"),
    "normalized": _NORMALIZED,
    "expression": _NORMALIZED,
    "detected": compile_lazily(r"gene\b"),
    "ddct": compile_lazily(r"sample,target\b"),
    "quantities": compile_lazily(r"sample,target,n,quantity\b"),
    "fold_changes": compile_lazily(r"group,target,calibrator\b"),
    "scores": compile_lazily(r"sample,signature\b"),
}
# People give their own tables these names.
_POSSIBLE_INPUT_TABLES = ("raw", "normalized", "expression")
_OTHER_RESULT_FILES = {"manifest.json", "report.html"}
_GIVE_BY_NAME_FIX = "To read it, give this file by name"


def check_file_name(name: str) -> None:
    """Raise CompanionFileError if `name` alone shows that the file holds no measurements."""
    file_name = get_base_name(name).lower()
    stem, _, suffix = file_name.rpartition(".")
    if file_name in _OTHER_RESULT_FILES or (stem in _RESULT_TABLE_PREFIXES and suffix == "parquet"):
        fix = "To process the run again, give the instrument's files, raw.csv or results.xlsx"
        raise _make_result_file_error(name, fix if stem == "raw" else "")
    if _NON_TABLE_SUFFIX.search(file_name):
        raise make_unknown_file_error(name)


def check_content(book: TabularFile, *, is_explicit: bool) -> None:
    """Raise CompanionFileError for a codeset definition or an assayproc result file."""
    source = book.source
    if source.name.lower().endswith(".rlf"):
        raise CompanionFileError("is a codeset's definition (RLF), which is not needed")
    table = detect_result_table(source)
    if table and not (is_explicit and table in _POSSIBLE_INPUT_TABLES):
        raise _make_result_file_error(source.name, _GIVE_BY_NAME_FIX if table == "raw" else "")
    # A renamed copy was put there to be read.
    if get_base_name(source.name).lower() == "results.xlsx" and is_own_workbook(book):
        has_raw = "raw" in book.sheet_names
        if not (is_explicit and has_raw):
            raise _make_result_file_error(source.name, _GIVE_BY_NAME_FIX if has_raw else "")


def detect_result_table(source: Source) -> str:
    """Return the result table, such as `raw`, that `source` is by name and content, or ""."""
    stem, _, suffix = get_base_name(source.name).lower().partition(".")
    if stem not in _RESULT_TABLE_PREFIXES:
        return ""
    is_own = suffix == "parquet" or (
        suffix == "csv" and _RESULT_TABLE_PREFIXES[stem].match(source.head)
    )
    return stem if is_own else ""


def has_raw_table_header(source: Source) -> bool:
    """Whether `source` starts as raw.csv does. `assayproc read` prints it for any file name."""
    return bool(_RESULT_TABLE_PREFIXES["raw"].match(source.head))


def is_own_workbook(book: TabularFile) -> bool:
    """Whether a worksheet such as `qc` has our headers. The file name is not used."""
    sheets = book.visible_sheet_names
    return len(sheets) > 1 and any(
        _RESULT_TABLE_PREFIXES[sheet].match(",".join(header))
        for sheet in ("qc", "scores", "comparison", "precision")
        if sheet in sheets
        for header in book.get_rows(sheet)[:1]
    )


def has_own_matrix_format(source: Source) -> bool:
    """Whether the bytes are laid out as we write a matrix: Parquet, or CSV with no empty line."""
    data = source.data
    return data.startswith(b"PAR1") or (
        data.startswith(b"gene,")
        and b"\n\n" not in data[-4096:]
        and data.endswith(b"\n")
        and not data.endswith(b"\r\n")
    )


def list_result_samples(directory: Path) -> list[str]:
    """Return the sample names in the qc.csv that we wrote to `directory`, if there is one."""
    path = directory / "qc.csv"
    if not path.is_file() or not detect_result_table(source := load_source(path)):
        return []
    return [clean_text(row[0]) for row in TabularFile(source).get_rows()[1:] if row]


def make_unknown_file_error(name: str) -> UnknownFile:
    return UnknownFile("is not an nCounter, HTG or qPCR export, nor a table of counts", file=name)


def _make_result_file_error(name: str, fix: str = "") -> AssayprocResultFile:
    return AssayprocResultFile("is an earlier result of assayproc", fix, file=name)
