"""Probe classification, by class or, in a table without classes, by full probe name."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import replace
from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Platform, ProbeKind, Probes
from parsers.core.patterns import compile_lazily
from parsers.tabular.cells import normalize_header
from parsers.tabular.gene_dates import repair_date_names

TARGET_CLASS = "Target"  # of HTG panels and bare tables, whose files name no classes

_CLASSES_BY_KIND = {
    ProbeKind.TARGET: f"Endogenous Endogenous1 Endogenous2 {TARGET_CLASS}",
    ProbeKind.HOUSEKEEPING: "Housekeeping",
    ProbeKind.POSITIVE: "Positive Positive1",
    ProbeKind.NEGATIVE: "Negative",
    ProbeKind.CONTROL: (
        "SpikeIn Ligation Positive2 Binding Purification Reserved RestrictionSite "
        "PROTEIN_NEG PROTEIN_CELL_NORM SNV_POS SNV_NEG SNV_INPUT_CTL SNV_PCR_CTL SNV_UDG_CTL "
        "GDNA ERCC ER"
    ),
    ProbeKind.UNSUPPORTED: "Invariant PROTEIN SNV_VAR SNV_REF",
}
_KIND_BY_CLASS = {name: kind for kind, names in _CLASSES_BY_KIND.items() for name in names.split()}
_CANONICAL_CLASSES = {normalize_header(name): name for name in _KIND_BY_CLASS}
# Endogenous probes beside these classes count DNA copies (CNV), or mix miRNA with mRNA (miRGE).
_UNSUPPORTED_PANEL_CLASSES = {"Invariant", "RestrictionSite", "Positive2"}

_PLEXSET_CLASS = compile_lazily(r"(Endogenous|Housekeeping)([1-8])s", re.IGNORECASE)
_PLEXSET_CONTROL = compile_lazily(r"(POS|NEG)_([1-8])", re.IGNORECASE)
_EXTERNAL_CORRECTION_MARKER = "(+++"
_MIRNA_NAME = compile_lazily(r"([^|]+)\|(\d+(?:\.\d+)?|\.\d+)", re.ASCII)
_MIRBASE_NAME = compile_lazily(r"[a-z]{3}-(?:miR|let)-")

# Whole names only: ERCC1, POSTN, ANTXR1, NCAM1, GDNF and HK2 are genes.
_CONTROL_NAME = compile_lazily(
    r"(?P<Positive>POS_[A-F](?: ?\([\d.]+\))?)|(?P<Negative>NEG_[A-H](?: ?\(0\))?)"
    r"|(?P<ERCC>ERCC[-_.]\d{5})",
    re.IGNORECASE,
)
_HTG_NAME = compile_lazily(
    r"(?P<Positive>POS[-_.]\d{3}|(?:POS_CTRL_)?POS\d|CTRL_miR_POS\d?)"
    r"|(?P<Negative>NC[-_.]\d{3}|(?:NEG_CTRL_|CTRL_)?ANT\d)|(?P<GDNA>GDNA[-_.]\d{3})"
    r"|(?P<ERCC>ERCC[-_.]\d{5})|(?P<ER>ER[-_.]\d{3})|(?P<Housekeeping>HK_\w+)",
    re.IGNORECASE,
)
_NEGATIVE_PREFIXES = ("NEG_", "NC-", "NC_", "NC.", "ANT", "CTRL_ANT")  # faster than the patterns
_MIN_NEGATIVE_COUNT = 4  # as on the smallest panel; ANT1 alone is the gene SLC25A4


class CodesetLayout(msgspec.Struct, frozen=True):
    """A codeset's probes and their file rows. A PlexSet lane has up to eight samples."""

    probes: Probes
    rows: dict[str, NDArray[np.intp]]  # by set letter ('' outside PlexSet): the row of each probe
    warnings: tuple[str, ...]


@lru_cache(maxsize=64)
def build_codeset(
    classes: tuple[str, ...], names: tuple[str, ...], accessions: tuple[str, ...] = ()
) -> CodesetLayout:
    """The codeset of these rows, which must not repeat. Its errors do not name the file."""
    if any(map(_PLEXSET_CLASS.fullmatch, set(classes))):
        sets = _group_plexset_rows(classes, names)
        order = list(next(iter(sets.values())))
        rows = {
            letter: np.array([set_rows[key] for key in order]) for letter, set_rows in sets.items()
        }
        classes, names = tuple(key[0] for key in order), tuple(key[1] for key in order)
    else:
        rows = {"": np.arange(len(names))}
    probes, warnings = _build_probes(classes, names)
    if any(accessions):
        first_set = next(iter(rows.values())).tolist()
        probes = replace(probes, accessions=tuple(accessions[row] for row in first_set))
    return CodesetLayout(probes, rows, tuple(warnings))


def is_probe_class(cell: str) -> bool:
    return normalize_header(cell) in _CANONICAL_CLASSES or bool(_PLEXSET_CLASS.fullmatch(cell))


def is_control_class(cell: str) -> bool:
    kind = _KIND_BY_CLASS.get(_CANONICAL_CLASSES.get(normalize_header(cell), ""))
    return kind in (ProbeKind.POSITIVE, ProbeKind.NEGATIVE, ProbeKind.CONTROL)


def has_htg_controls(names: Sequence[str]) -> bool:
    """Return whether `names` include HTG control probes.

    ANT1 alone is not enough, since it is also an alias of the gene SLC25A4.
    """
    class_counts = Counter(match.lastgroup for match in map(_HTG_NAME.fullmatch, names) if match)
    return (
        bool(class_counts["Negative"] and class_counts["Positive"])
        or class_counts["Negative"] + class_counts["GDNA"] >= 4
    )


def has_control_probes(names: Sequence[str]) -> bool:
    return has_htg_controls(names) or any(map(_CONTROL_NAME.fullmatch, names))


def find_negative_names(names: Sequence[str]) -> set[str]:
    """Return the negative control probes in `names`; none if they are too few for a panel."""
    negative_names = {
        name
        for name in names
        if name.startswith(_NEGATIVE_PREFIXES)
        and (match := _CONTROL_NAME.fullmatch(name) or _HTG_NAME.fullmatch(name))
        and match.lastgroup == "Negative"
    }
    return negative_names if len(negative_names) >= _MIN_NEGATIVE_COUNT else set()


def infer_classes_from_names(names: Sequence[str], *, htg: bool) -> tuple[str, ...]:
    matches = map((_HTG_NAME if htg else _CONTROL_NAME).fullmatch, names)
    return tuple(str(match.lastgroup) if match else TARGET_CLASS for match in matches)


def infer_platform_from_classes(classes: Sequence[str]) -> Platform | None:
    distinct = {name.casefold() for name in set(classes)}
    is_ncounter = TARGET_CLASS.casefold() not in distinct and any(map(is_probe_class, distinct))
    return "ncounter" if is_ncounter else None


def _build_probes(classes: Sequence[str], names: Sequence[str]) -> tuple[Probes, list[str]]:
    # The R package NanoStringNorm takes `Control` for housekeepers. So many sample sheets hold
    # that word that it cannot count as a class in `is_probe_class`.
    spellings = _CANONICAL_CLASSES | {"control": "Housekeeping"}
    canonical_classes = {name: spellings.get(normalize_header(name), name) for name in set(classes)}
    classes = tuple(canonical_classes[name] for name in classes)
    kind_by_class = {
        name: _KIND_BY_CLASS.get(name, ProbeKind.UNSUPPORTED) for name in canonical_classes.values()
    }
    if _UNSUPPORTED_PANEL_CLASSES.intersection(kind_by_class):
        kind_by_class.update(
            (name, ProbeKind.UNSUPPORTED) for name in kind_by_class if "Endogenous" in name
        )

    mirna_matches = [_MIRNA_NAME.fullmatch(name) if "|" in name else None for name in names]
    genes = [
        match[1].strip() if match else name
        for match, name in zip(mirna_matches, names, strict=True)
    ]
    genes, warnings = repair_date_names(genes)
    if len(set(genes)) < len(genes):
        warnings.append(_disambiguate_genes(genes, names, classes))
    if unknown := sorted(set(kind_by_class) - set(_KIND_BY_CLASS)):
        warnings.append(
            f"Probes of an unknown class are read but not normalized: "
            f"{format_truncated_list(unknown)}."
        )
    # Before 2012 a miRNA probe's correction came on paper, and its name only points there.
    if flagged := [name for name in names if _EXTERNAL_CORRECTION_MARKER in name]:
        warnings.append(
            "These probes need a correction that the file lacks, and are not normalized: "
            f"{format_truncated_list(flagged)}."
        )
    corrections: tuple[float, ...] = ()
    if any(mirna_matches) or "Endogenous1" in kind_by_class or _is_mirna_panel(classes, genes):
        corrections = tuple(float(match[2]) if match else 0.0 for match in mirna_matches)
    probes = Probes(
        names=tuple(names),
        classes=classes,
        kinds=tuple(
            ProbeKind.UNSUPPORTED
            if _EXTERNAL_CORRECTION_MARKER in name
            else kind_by_class[code_class]
            for code_class, name in zip(classes, names, strict=True)
        ),
        genes=tuple(genes),
        corrections=corrections,
    )
    return probes, warnings


def lacks_mirna_corrections(probes: Probes) -> bool:
    """Return whether `probes` are a miRNA panel whose names have lost their corrections."""
    return set(probes.corrections) == {0} and not any(
        "|" in name or _EXTERNAL_CORRECTION_MARKER in name for name in probes.names
    )


def _is_mirna_panel(classes: Sequence[str], genes: Sequence[str]) -> bool:
    """Detect a miRNA panel by its names: a table can give its probes the mRNA class."""
    endogenous = [gene for gene, name in zip(genes, classes, strict=True) if name == "Endogenous"]
    return 2 * sum(map(bool, map(_MIRBASE_NAME.match, endogenous))) > len(endogenous)


def _disambiguate_genes(genes: list[str], names: Sequence[str], classes: Sequence[str]) -> str:
    """Rename duplicates in `genes` in place, and return a warning.

    A matrix has one row per gene. The target probe retains the name, whatever the row
    order.
    """
    used_names, renamed = set(), []
    ranks = [(_KIND_BY_CLASS.get(name) is not ProbeKind.TARGET, name) for name in classes]
    for index in sorted(range(len(genes)), key=lambda index: (ranks[index], names[index])):
        if genes[index] in used_names:
            genes[index] = f"{names[index]} ({classes[index]})"
            renamed.append(genes[index])
        used_names.add(genes[index])
    return (
        f"Probes that share a name with another are told apart by class: "
        f"{format_truncated_list(renamed)}."
    )


def _group_plexset_rows(
    classes: Sequence[str], names: Sequence[str]
) -> dict[str, dict[tuple[str, str], int]]:
    """Return each set's row indices by class and name. Set 1 is A, with POS_1 and NEG_1."""
    sets: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    controls: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    shared_rows = {}
    for row, (code_class, name) in enumerate(zip(classes, names, strict=True)):
        if match := _PLEXSET_CLASS.fullmatch(code_class):
            sets[match[2]][match[1], name] = row
        elif match := _PLEXSET_CONTROL.fullmatch(name):
            controls[match[2]][code_class, match[1]] = row
        else:
            shared_rows[code_class, name] = row
    rows_by_set = {
        "ABCDEFGH"[int(number) - 1]: sets[number] | controls[number] | shared_rows
        for number in sorted(sets)
    }
    first_letter, *other_letters = rows_by_set
    for letter in other_letters:
        if unshared := rows_by_set[first_letter].keys() ^ rows_by_set[letter].keys():
            raise InputError(
                f"PlexSet sets {first_letter} and {letter} do not have the same probes "
                f"({format_truncated_list(sorted(name for _, name in unshared))})",
                "Use the file as the instrument wrote it",
            )
    return rows_by_set
