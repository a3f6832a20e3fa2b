"""Human gene names, from the HUGO Gene Nomenclature Committee (genenames.org; CC0).

hgnc.tsv has the complete set of 2026-06-25, with Entrez ids from that of November 2018. A line
is a gene, in upper case: its approved symbol, then its previous symbols, aliases and ids, each
followed by a tab. `?` marks a name that another gene has too. The lines are sorted, so that a
signature's few genes are found without parsing the other 45,000.
"""

from bisect import bisect_left
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

HGNC_FILE = Path(__file__).with_name("hgnc.tsv")
_BLOCK_BYTES = 8192


class GeneNames(NamedTuple):
    """The names of one gene. An `ambiguous` name also belongs to another gene."""

    unique: tuple[str, ...]  # names of this gene only, the approved symbol first
    ambiguous: tuple[str, ...] = ()


@cache
def _read_hgnc_table() -> bytes:
    return HGNC_FILE.read_bytes()


def _get_line_at(offset: int) -> bytes:
    table = _read_hgnc_table()
    return table[table.rfind(b"\n", 0, offset) + 1 : table.find(b"\n", offset)]


@cache
def _list_block_first_lines() -> list[bytes]:
    return list(map(_get_line_at, range(0, len(_read_hgnc_table()) - 1, _BLOCK_BYTES)))


def _encode_name(name: str) -> bytes:
    return name.encode(errors="replace") + b"\t"


def _find_symbol(name: str) -> int:
    """Return an offset in the line whose approved symbol is `name`, or -1."""
    key, first_lines = _encode_name(name), _list_block_first_lines()
    block = bisect_left(first_lines, key)
    end = block * _BLOCK_BYTES
    if block < len(first_lines) and first_lines[block].startswith(key):
        return end
    offset = _read_hgnc_table().find(b"\n" + key, max(end - _BLOCK_BYTES, 0), end)
    return offset if offset < 0 else offset + 1


@lru_cache(maxsize=4096)
def lookup_gene_names(name: str) -> GeneNames:
    """Return all names of the gene with the upper-case `name`, or only `name` if unknown."""
    offset = _find_symbol(name)
    if offset < 0 and not name.isdigit():
        offset = _read_hgnc_table().find(b"\t" + _encode_name(name))
    if offset < 0:
        return GeneNames((name,))
    names = _get_line_at(offset).decode().split("\t")[:-1]
    return GeneNames(
        tuple(other for other in names if other[0] != "?"),
        tuple(other[1:] for other in names if other[0] == "?"),
    )


def is_gene_name(name: str) -> bool:
    """Return whether the upper-case `name` is a symbol, alias or id. A symbol loads no others."""
    is_loaded = load_all_gene_names.cache_info().currsize
    is_symbol = not is_loaded and "\t" not in name and _find_symbol(name) >= 0
    return is_symbol or name in load_all_gene_names()


@cache
def load_all_gene_names() -> frozenset[str]:
    """Return every symbol, alias and id in the HGNC table."""
    return frozenset(_read_hgnc_table().translate(None, b"?\r\n").decode().split("\t")[:-1])
