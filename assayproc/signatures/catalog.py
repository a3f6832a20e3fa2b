"""Load signatures from the built-in catalog (models/) or from a lab's TOML files."""

import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from os import PathLike, fspath
from pathlib import Path
lazy from difflib import get_close_matches

import msgspec
from msgspec.structs import replace

from assayproc.signatures.gene_names import GeneIndex
from assayproc.signatures.model import FORMAT_VERSION, Linear, Signature
from parsers.core.errors import InputError
from parsers.core.serialization import load_toml
from parsers.core.source import load_source

MODELS_DIRECTORY = Path(__file__).with_name("models")
# Each signature's `list_required_genes`. Every run is compared with them, and parsing the catalog
# takes longer than processing a cartridge. scripts/build_catalog_genes.py writes it.
CATALOG_GENES_FILE = Path(__file__).with_name("catalog_genes.json")
MAX_PARTS = 20
_NAME_ALIASES = {"brock-2b": "brock"}

type RequiredGenes = list[tuple[int, tuple[str, ...]]]  # for each part: how many, of which genes


@cache
def list_catalog_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in MODELS_DIRECTORY.glob("*.toml")))


def load_catalog() -> tuple[Signature, ...]:
    """Load every built-in signature, in order of name."""
    return tuple(map(_load_builtin, list_catalog_names()))


def load_signature(
    name_or_path: str | PathLike[str], base_directory: Path | None = None
) -> Signature:
    """Load a signature by catalog name or file path, and resolve its nested indices.

    A relative path is resolved against `base_directory`, by default the working directory.
    """
    return _resolve_signature(fspath(name_or_path), base_directory or Path(), [])


def list_covered_signatures(genes: Sequence[str]) -> list[str]:
    """Return the names of the catalog signatures that can make a call from `genes`."""
    return list(_find_covered_signatures(tuple(genes)))


@lru_cache(maxsize=4)  # a workspace's runs share a few panels
def _find_covered_signatures(genes: tuple[str, ...]) -> tuple[str, ...]:
    index = GeneIndex(genes)
    catalog = msgspec.json.decode(CATALOG_GENES_FILE.read_bytes(), type=dict[str, RequiredGenes])
    return tuple(name for name, required in catalog.items() if _has_genes(index, required))


def is_covered(index: GeneIndex, signature: Signature) -> bool:
    """Return whether `index` has enough genes for every part of a gene-based signature."""
    return _has_genes(index, list_required_genes(signature))


def list_required_genes(signature: Signature) -> RequiredGenes:
    parts = (part for part in signature.parts if part.model.genes)
    return [(part.required_gene_count, part.model.genes) for part in parts]


def _has_genes(index: GeneIndex, required: RequiredGenes) -> bool:
    return bool(required) and all(index.has_genes(genes, count) for count, genes in required)


@cache
def _load_builtin(name: str) -> Signature:
    # The bundled files are UTF-8, and encoding detection costs more than the rest of the load.
    table = tomllib.loads((MODELS_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))
    return _resolve_indices(msgspec.convert(table, Signature), MODELS_DIRECTORY, [])


def _resolve_signature(
    name_or_path: str, base_directory: Path, loaded_paths: list[Path]
) -> Signature:
    name = name_or_path.strip().lower()
    name = _NAME_ALIASES.get(name, name)
    if name in list_catalog_names():
        return _load_builtin(name)
    path = base_directory / name_or_path
    if path.suffix or path.is_file():
        return _read_signature_file(path, loaded_paths)
    close_matches = get_close_matches(name, list_catalog_names(), cutoff=0.5)
    raise InputError(
        f"No signature is named {name_or_path}",
        (f"Did you mean {' or '.join(close_matches)}? " if close_matches else "")
        + "`assayproc signatures` lists them; give your own as a path to its .toml file",
    )


def _read_signature_file(path: Path, loaded_paths: list[Path]) -> Signature:
    loaded_paths.append(path)
    if len(loaded_paths) > MAX_PARTS:
        raise InputError(
            f"is built on itself, or on more than {MAX_PARTS} other signatures",
            "Check the names under model.indices",
            file=str(loaded_paths[0]),
        )
    signature = load_toml(load_source(path), Signature, newest_version=FORMAT_VERSION)
    return _resolve_indices(signature, path.parent, loaded_paths)


def _resolve_indices(
    signature: Signature, base_directory: Path, loaded_paths: list[Path]
) -> Signature:
    """Return `signature` with each index's name or path replaced by the loaded signature."""
    if not isinstance(signature.model, Linear):
        return signature
    indices = tuple(
        replace(
            index,
            signature=_resolve_signature(index.signature, base_directory, loaded_paths)
            if isinstance(index.signature, str)
            else _resolve_indices(index.signature, base_directory, loaded_paths),
        )
        for index in signature.indices
    )
    return replace(signature, model=replace(signature.model, indices=indices))
