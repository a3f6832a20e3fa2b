"""Detection of a text table that an interrupted copy or a full disk has truncated.

Both end a file at a storage block's boundary, so its size is evidence even if its content is valid.
"""

from parsers.companions import detect_result_table, has_raw_table_header
from parsers.core.errors import IncompleteFileError
from parsers.core.source import Source

_SECTOR_BYTES = 512
_BLOCK_BYTES = 4096  # a stricter test, since most complete files end with a line break


def check_block_boundary(source: Source, *, has_footer: bool = False) -> None:
    """Raise IncompleteFileError if the text `source` ends at a storage block's boundary.

    `has_footer` means that a totals row or footer shows that no row is missing.
    """
    size = len(source.data)
    if size % _SECTOR_BYTES or source.is_archived or source.is_generated:
        return
    line_break = "\n" if "\r\n" in source.head else ("\n", "\r")  # a CR alone is half of a CRLF
    if not source.text.endswith(line_break):
        evidence = f"has no final line break, and its size is a multiple of {_SECTOR_BYTES} bytes"
    elif size % _BLOCK_BYTES or has_footer:
        return
    elif detect_result_table(source) or has_raw_table_header(source):
        return  # an edit would make it differ from the stored result
    else:
        evidence = f"has a size that is a multiple of {_BLOCK_BYTES:,} bytes"
    raise IncompleteFileError(
        f"{evidence}, so an interrupted copy or a full disk may have truncated it",
        "Copy or export the file again. If it is complete, add an empty line at its end",
        file=source.name,
    )
