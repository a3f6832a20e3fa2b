"""Repair of gene names that a spreadsheet converted to dates, such as SEPT9 to `9-Sep`."""

import re
from collections.abc import Sequence

from parsers.core.message_format import format_truncated_list
from parsers.tabular.dates import MONTHS, parse_date

_MonthAndNumber = tuple[str, int]  # a month, and the number after it in the gene's name

# The approved symbols whose own name, previous symbol or alias reads as this month and number
# (HGNC, June 2026). `ago` is August in Spanish. The mouse-style aliases Mar1 to Mar9 are left out.
_GENES_BY_DATE: dict[_MonthAndNumber, set[str]] = {
    **{("sep", n): {f"SEPTIN{n}"} for n in (*range(3, 13), 14)},
    **{("mar", n): {f"MARCHF{n}"} for n in range(3, 12)},
    **{("mar", n): {f"MARCHF{n}", f"MTARC{n}"} for n in (1, 2)},
    **{("aug", n): {f"AGO{n}"} for n in range(1, 5)},
    ("sep", 1): {"SEPTIN1", "XRN1"},
    ("sep", 2): {"SEPTIN2", "SEPTIN6", "SEPTIN8"},
    ("sep", 13): {"SEPTIN7P2"},
    ("sep", 15): {"SELENOF"},
    ("dec", 1): {"DELEC1", "BHLHE40"},
    ("dec", 2): {"BHLHE41"},
    ("oct", 1): {"POU2F1", "SLC22A1"},
    ("oct", 2): {"POU2F2", "SLC22A2"},
    ("oct", 3): {"POU5F1", "SLC22A3"},
    ("oct", 4): {"POU5F1"},
    ("oct", 6): {"POU3F1"},
    ("oct", 7): {"POU3F2"},
    ("oct", 11): {"POU2F3"},
    ("nov", 1): {"C11orf40"},
    ("apr", 1): {"MAGEH1"},
    ("apr", 2): {"FAM215A"},
    ("apr", 3): {"ATRAID"},
    ("apr", 5): {"DDX54"},
    ("feb", 3): {"SCN1A"},
    ("feb", 4): {"ADGRV1"},
}
_MONTH = "|".join([*MONTHS, "ago", "mrz", "mär", "okt", "dez", "sept", "mars"])
_MONTH_TRANSLATIONS = {"ago": "aug", "mrz": "mar", "mär": "mar", "okt": "oct", "dez": "dec"}
# `Sep-02` is a date; `SEP-2` and `Oct-4` are names as people write them.
_DATE_NAME = re.compile(
    rf"(?P<day>\d\d?)[-. ]+(?P<month>{_MONTH})\.?(?:[-. ]+\d{{2,4}})?"
    rf"|(?P<month_first>{_MONTH})[- ](?P<year>\d\d)"
    r"|(?P<numeric>(?:\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})(?:[ T][0:]+)?|[3-5]\d{4})",
    re.IGNORECASE,
)


def is_date_name(name: str) -> bool:
    return bool(_DATE_NAME.fullmatch(name))


def repair_date_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return `names` with dates replaced where exactly one gene matches, and warnings.

    A gene that already has another row in the panel is not a candidate.
    """
    repaired = list(names)
    if 2 * sum(map(str.isdecimal, names)) >= len(names):  # Entrez ids, not counts of days
        return repaired, []
    date_indices = [index for index, match in enumerate(map(_DATE_NAME.fullmatch, names)) if match]
    if not date_indices:
        return repaired, []
    used_names = {name.upper() for name in names}
    candidates = {index: _find_candidate_genes(names[index]) for index in date_indices}
    for index in date_indices:
        if f"{names[index]} (2)".upper() in used_names:  # two genes became this date
            candidates[index] = set()
    intact = [name for name in names if not is_date_name(name)]
    is_mouse = 2 * sum(name != name.upper() and name[0].isupper() for name in intact) > len(intact)
    # One repair can resolve another: 6-Sep takes SEPTIN6, which 2-Sep might have been.
    while resolved := _resolve_unique_candidates(candidates, used_names):
        for index, gene in resolved.items():
            repaired[index] = gene.capitalize() if is_mouse else gene
            used_names.add(gene.upper())
            del candidates[index]

    warnings = []
    if repairs := [
        f"{names[index]} is {repaired[index]}" for index in date_indices if index not in candidates
    ]:
        warnings.append(
            f"A spreadsheet turned gene names into dates. Repaired: "
            f"{format_truncated_list(repairs, 30)}."
        )
    if candidates:
        unresolved = (
            names[index] + (f" ({' or '.join(sorted(genes))})" if len(genes) > 1 else "")
            for index, genes in candidates.items()
        )
        warnings.append(
            "These gene names look like dates, and are kept as they are since no one gene fits: "
            f"{format_truncated_list(unresolved, 30)}. Retype them, or use a file that no "
            f"spreadsheet has saved."
        )
    return repaired, warnings


def _resolve_unique_candidates(
    candidates: dict[int, set[str]], used_names: set[str]
) -> dict[int, str]:
    """Return the gene of each index whose only unused candidate no other index needs."""
    indices_by_gene: dict[str, list[int]] = {}
    for index, genes in candidates.items():
        unused_genes = [gene for gene in genes if gene.upper() not in used_names]
        if len(unused_genes) == 1:
            indices_by_gene.setdefault(unused_genes[0], []).append(index)
    return {rows[0]: gene for gene, rows in indices_by_gene.items() if len(rows) == 1}


def _find_candidate_genes(name: str) -> set[str]:
    return {
        gene
        for interpretation in _list_date_interpretations(name)
        for gene in _GENES_BY_DATE.get(interpretation, ())
    }


def _list_date_interpretations(name: str) -> list[_MonthAndNumber]:
    match = _DATE_NAME.fullmatch(name)
    if match and not match["numeric"]:
        month = (match["month"] or match["month_first"]).lower()[:3]
        return [(_MONTH_TRANSLATIONS.get(month, month), int(match["day"] or match["year"]))]
    interpretations = []
    for date in {parse_date(name, day_first=True), parse_date(name, day_first=False)} - {""}:
        year, month_number, day = map(int, date.split("-"))
        interpretations.append((MONTHS[month_number - 1], day))
        if day == 1:  # some locales take the gene's number for the year
            interpretations.append((MONTHS[month_number - 1], year - 2000))
    return interpretations
