"""In-memory extraction of zip, tar and gzip archives, within size limits."""

import io
import zlib
from collections.abc import Callable, Iterator
lazy import tarfile
lazy from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import msgspec

from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.limits import MAX_MEMBERS, MAX_UNPACKED_BYTES, check_limit
from parsers.core.source import Source, get_base_name

type ArchiveMembers = Iterator[tuple[str, bytes]]  # name and content

_GZIP_SIGNATURE = b"\x1f\x8b"
_ZIP_END_SIGNATURE = b"PK\x05\x06"
_ZIP_END_SIZE = 22
_COPY_AGAIN_FIX = "Copy the file again"
_CHUNK_BYTES = 2**16


class ExtractionBudget(msgspec.Struct):
    """The bytes and members extracted so far from one file, nested archives included."""

    file: str
    max_bytes: int = MAX_UNPACKED_BYTES
    fix: str = "Unpack it first, or split it"
    max_member_bytes: int = MAX_UNPACKED_BYTES  # of a zip member that is extracted
    size: int = 0
    member_count: int = 0

    def record_usage(self, size: int = 0, member_count: int = 0) -> None:
        """Add `size` bytes and `member_count` members; raise TooLargeError past a limit."""
        self.size += size
        self.member_count += member_count
        check_limit(self.size, self.max_bytes, "bytes when unpacked", self.fix, self.file)
        check_limit(self.member_count, MAX_MEMBERS, "files in an archive", self.fix, self.file)


def find_archive_reader(
    source: Source,
) -> Callable[[Source, ExtractionBudget], ArchiveMembers] | None:
    """Return the function that extracts `source`, or None if it is not an archive."""
    data, name = source.data, source.name.lower()
    if data.startswith(_GZIP_SIGNATURE):
        return _iter_gzip_members
    if data[257:262] == b"ustar" and b"\0" in data[:512]:
        return _iter_tar_members
    if data.startswith((b"PK\x03\x04", _ZIP_END_SIGNATURE)):
        return iter_zip_members
    if name.endswith((".zip", ".gz", ".tgz", ".tar")) and len(data.rstrip(b"\0")) < 262:
        raise make_truncation_error(source)
    return None


def open_zip(source: Source) -> ZipFile:
    """Open `source` as a zip, checking that it is complete and within the member limit."""
    data = source.data
    # zipfile looks for an end record anywhere in the last 64 kB, and may find a member's.
    end_offset = data.rfind(_ZIP_END_SIGNATURE)
    comment_length = int.from_bytes(
        data[end_offset + _ZIP_END_SIZE - 2 : end_offset + _ZIP_END_SIZE], "little"
    )
    length = end_offset + _ZIP_END_SIZE + comment_length
    if end_offset < 0 or length > len(data) or data[length:].strip(b"\r\n"):
        raise make_truncation_error(source)
    # zipfile reads only the central directory, whose size is in the end record. A Zip64 record,
    # which would override that size, is announced by a locator just before it.
    directory_size = int.from_bytes(data[end_offset + 12 : end_offset + 16], "little")
    is_zip64 = data.startswith(b"PK\x06\x07", max(0, end_offset - 20))
    start = 0 if is_zip64 else max(0, end_offset - directory_size)
    ExtractionBudget(source.name).record_usage(member_count=data.count(b"PK\x01\x02", start))
    try:
        archive = ZipFile(io.BytesIO(data))
    except (BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        raise (
            make_truncation_error(source)
            if data.endswith(bytes(6))
            else _make_corruption_error(source, error)
        ) from None
    header_offsets = [member.header_offset for member in archive.infolist()]
    if min(header_offsets, default=end_offset) != 0:
        raise make_truncation_error(source)
    return archive


def iter_zip_members(
    source: Source, budget: ExtractionBudget, should_extract: Callable[[str], bool] = bool
) -> ArchiveMembers:
    """Yield the name and content of each zip member whose name passes `should_extract`."""
    archive = open_zip(source)
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    budget.record_usage(sum(member.file_size for member in members), len(members))
    for member in members:
        if not should_extract(name := member.filename.replace("\\", "/")):
            continue
        unit = "bytes in one member"
        check_limit(member.file_size, budget.max_member_bytes, unit, budget.fix, budget.file)
        # zipfile sets no bound on what bzip2 and LZMA members expand to.
        if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise InputError(
                "has a password, or a kind of compression that we do not read",
                "Unpack it first",
                file=source.name,
            )
        # Read one extra byte to detect a member that is longer than its declared size.
        declared_size = member.file_size
        member.file_size += 1
        try:
            with archive.open(member) as stream:
                data = stream.read(member.file_size)
        except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise _make_corruption_error(source, error) from error
        if len(data) != declared_size:
            raise _make_corruption_error(source, f"{member.filename} is not of its stated size")
        yield name, data


def _iter_tar_members(source: Source, budget: ExtractionBudget) -> ArchiveMembers:
    members = []
    try:
        with tarfile.open(fileobj=io.BytesIO(source.data), mode="r:", errors="replace") as archive:
            for member in archive:
                budget.record_usage(member_count=1)
                if member.isfile():
                    budget.record_usage(max(member.size, 0))
                    members.append(member)
            # tarfile stops silently at a truncation between members, or at a damaged header.
            trailer = source.data[archive.offset :]
            if len(trailer) < tarfile.BLOCKSIZE:
                raise make_truncation_error(source)
            if trailer.strip(b"\0"):
                raise _make_corruption_error(source, "a member's header is unreadable")
            for member in members:
                if stream := archive.extractfile(member):
                    yield member.name, stream.read()
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        is_truncated = "end of data" in str(error) or "truncated" in str(error)
        raise (
            make_truncation_error(source) if is_truncated else _make_corruption_error(source, error)
        ) from error


def _iter_gzip_members(source: Source, budget: ExtractionBudget) -> ArchiveMembers:
    # In chunks, since `gzip.decompress` takes no limit. Tools such as bgzip write many streams.
    data, content, offset = source.data, io.BytesIO(), 0
    try:
        while data.startswith(_GZIP_SIGNATURE, offset):
            budget.record_usage(member_count=int(offset > 0))
            stream = zlib.decompressobj(wbits=31)
            while not stream.eof:
                if not (chunk := data[offset : offset + _CHUNK_BYTES]):
                    raise make_truncation_error(source)
                budget.record_usage(content.write(stream.decompress(chunk)))
                offset += len(chunk) - len(stream.unused_data)
    except zlib.error as error:
        raise (
            make_truncation_error(source)
            if data.endswith(bytes(4))
            else _make_corruption_error(source, error)
        ) from None
    if data[offset:].strip(b"\0\r\n"):
        raise _make_corruption_error(source, "other data follows its end")
    name = get_base_name(source.name)
    yield (name[:-3] if name.lower().endswith(".gz") else name), content.getvalue()


def make_truncation_error(source: Source) -> IncompleteFileError:
    return IncompleteFileError(
        "ends early: it was cut short or is still being written", _COPY_AGAIN_FIX, file=source.name
    )


def _make_corruption_error(source: Source, cause: object) -> InputError:
    return InputError(f"is damaged ({cause})", _COPY_AGAIN_FIX, file=source.name)
