"""Input size limits. Each is far above real use, and is checked before parsing."""

from parsers.core.errors import InputError

MB = 2**20
MAX_FILE_BYTES = 512 * MB
MAX_RCC_BYTES = 2 * MB  # the largest real lane is under 0.1 MB
MAX_UNPACKED_BYTES = 512 * MB  # of one archive, with the archives inside it
MAX_MEMBERS = 30_000
MAX_NESTING = 5  # a tar.gz of RCC.gz files is 3
MAX_TABLE_BYTES = 256 * MB  # delimited text, or a workbook unpacked
MAX_ROWS = 2**20  # a spreadsheet's
MAX_COLUMNS = 2**18  # every human transcript
MAX_SHEETS = 1000
MAX_CELLS = 12_000_000  # 600 Transcriptome samples, or 15,000 lanes
MAX_MATRIX_VALUES = 60_000_000  # from text or Parquet
MAX_TOML_BYTES = 8 * MB  # a signature of 20,000 genes is under 2 MB
MAX_JSON_BYTES = 64 * MB
MAX_EDS_MEMBER_BYTES = 64 * MB  # the results of 210 wells are under 1 MB


SPLIT_FILE_FIX = "Split it into files of fewer samples"


class TooLargeError(InputError):
    """The input is past one of these limits."""


def check_limit(amount: int, limit: int, unit: str, fix: str, file: str = "") -> None:
    """Raise TooLargeError if `amount` exceeds `limit`; `unit` names what is counted."""
    if amount > limit:
        raise TooLargeError(f"is past the limit of {limit:,} {unit}", fix, file=file)
