"""plotly.js, taken from the plotly package without importing it."""

import base64
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path

lazy from isal import isal_zlib

_PACKING_LOCK = threading.Lock()


def read_plotly_script() -> bytes:
    """Return plotly.min.js, for pages that share one copy."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'", name="plotly")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_bytes()


def start_packing_plotly_script() -> None:
    """Call `pack_plotly_script` in a thread. It takes 50 ms, and compression releases the GIL."""
    threading.Thread(target=pack_plotly_script).start()


def pack_plotly_script() -> str:
    with _PACKING_LOCK:  # wait for a call that is under way
        return _pack_plotly_script_once()


@cache
def _pack_plotly_script_once() -> str:
    return pack_bytes(read_plotly_script())


def pack_bytes(data: bytes) -> str:
    """Deflate and base64-encode `data`. ISA-L takes half of zlib's time for the same size."""
    return base64.b64encode(isal_zlib.compress(data, 3)).decode("ascii")
