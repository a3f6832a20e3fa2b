"""Helpers for user-typed names: splitting lists, finding duplicates and tokenizing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

from parsers.core.patterns import compile_lazily

_WORD_OR_NUMBER = compile_lazily(r"\d+|[^\W\d_]+")


def split_names(text: str) -> tuple[str, ...]:
    """Split comma-separated `text`, such as `ACTB, GAPDH`, omitting blank names."""
    return tuple(filter(None, map(str.strip, text.split(","))))


def to_name_tuple(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the distinct names of a setting that is one name or a list. Commas do not split."""
    return tuple(dict.fromkeys(filter(None, [names] if isinstance(names, str) else names or ())))


def normalize_name(name: str) -> str:
    """Return the key under which names that differ in letter case or whitespace are equal."""
    return " ".join(name.casefold().split())


def find_duplicate_names(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


# Not between two digits (`1.1` and `11`), and not a minus sign (`-RT`, `CD4-`).
_OPTIONAL_SEPARATOR = compile_lazily(r"(?<![\d\s._])[\s._]++|[\s._]++(?!\d)|(?<=[a-z])-(?=\w)")


def group_spelling_variants(names: Iterable[str]) -> list[list[str]]:
    """Return the groups of distinct `names` that differ only in case, width or separators."""
    spellings = defaultdict(list)
    for name in dict.fromkeys(names):
        spellings[_OPTIONAL_SEPARATOR.sub("", normalize("NFKC", name).casefold())].append(name)
    return [variants for variants in spellings.values() if len(variants) > 1]


# Matched against a tokenized name, in which H2O is `h 2 o`, and its misspelling H20 is `h 20`.
_BLANK_NAME = compile_lazily(
    r"(?:.* )?(?:blanks?|blanc|blanco|blk|nfw|d{0,2}h 2 o)(?: .*)?"
    r"|(?:(?:nuclease|[rd]nase) free |depc |pcr )?"
    r"(?:neg|negative|negctrl|negcontrol|ntc|no template|no rna|water|d{0,2}h 20|buffer|empty)"
    r"(?: (?:control|ctrl|ctl|con|only|\d+|[a-z]))*"
)


@lru_cache(maxsize=64)  # the lanes of a cartridge often share an ID
def is_blank_name(name: str) -> bool:
    """Return whether `name` may mean a blank, as `Blank 2`, `Neg ctrl` and `H20` do."""
    return bool(_BLANK_NAME.fullmatch(" ".join(tokenize_name(name))))


def tokenize_name(name: str) -> list[str]:
    """Split `name` into lowercase words and numbers: `Plate 07` gives `plate` and `7`."""
    return [word.lstrip("0") or "0" for word in _WORD_OR_NUMBER.findall(name.casefold())]
