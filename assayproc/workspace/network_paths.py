"""Detect network shares, on which file locks and change events are unreliable."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
lazy import subprocess

_NETWORK_TYPES = re.compile(
    r"nfs\d?|cifs|smb\w*|afs|afpfs|webdav|ceph|lustre|gpfs|beegfs|davfs|vboxsf"
    r"|fuse\.(sshfs|rclone|s3fs|gcsfuse|glusterfs|gvfsd-fuse)"
)
_MOUNTS = Path("/proc/self/mounts")
_DRIVE_REMOTE = 4


def is_share(path: Path) -> bool:
    # The path as written is tried first, since following links on a hung share would hang too.
    return _is_remote(str(path.absolute())) or _is_remote(os.path.realpath(path))


def _is_remote(path: str) -> bool:
    if sys.platform == "win32":
        import ctypes

        drive = os.path.splitdrive(path)[0]
        letter = re.fullmatch(r"(?:\\\\[?.]\\)?(\w:)", drive)
        if letter is None:
            return not drive.startswith("\\\\?\\Volume{")
        return bool(ctypes.windll.kernel32.GetDriveTypeW(letter[1] + "\\") == _DRIVE_REMOTE)
    if sys.platform == "darwin":
        mounts = parse_macos_mounts(os.fsdecode(subprocess.check_output(["/sbin/mount"])))
    else:
        mounts = parse_linux_mounts(os.fsdecode(_MOUNTS.read_bytes())) if _MOUNTS.exists() else {}
    return is_on_network_mount(path, mounts)


def is_on_network_mount(path: str, mounts: Mapping[str, str]) -> bool:
    """`mounts` has the filesystem type of each mount point. The deepest mount applies."""
    ancestors = map(str, (PurePosixPath(path), *PurePosixPath(path).parents))
    return bool(_NETWORK_TYPES.fullmatch(next((mounts[f] for f in ancestors if f in mounts), "")))


def parse_linux_mounts(table: str) -> dict[str, str]:
    """Return the filesystem type of each mount point's latest mount."""
    rows = (line.split(" ") for line in table.splitlines())
    return {
        re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), mount_point): filesystem_type
        for _, mount_point, filesystem_type, *_ in rows
    }


def parse_macos_mounts(output: str) -> dict[str, str]:
    """Parse lines of the form `DEVICE on MOUNT_POINT (TYPE, OPTIONS)`."""
    return dict(re.findall(r"(?m) on (/.*) \((\w+)[^()]*\)$", output))
