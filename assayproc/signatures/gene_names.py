"""Match a signature's genes to the columns of a matrix."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from assayproc.signatures.hgnc import is_gene_name, lookup_gene_names
from parsers.core.message_format import format_truncated_list
from parsers.core.patterns import compile_lazily
from parsers.tabular.dates import MONTHS

# A name with a suffix: ENSG00000186081.12, KRT5|3852, ABCB1 (MDR1), KRT5-Hs00361185_m1.
_SUFFIXED_NAME = compile_lazily(
    r"(ENSG\d{11})(?:\.\d+)?(?:\|.+)?|(.+?)(?:\|\d+|\|ENSG[\d.]+| \(.+\)|[-_ ]HS\d{8}_[A-Z][1H])"
)
_MONTH = f"(?:{'|'.join(MONTHS)})"
_DATE = compile_lazily(rf"\d\d?[-. ]+{_MONTH}|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d.*|[34]\d{{4}}", re.I)
_MOUSE_GENE = compile_lazily(r"Trp[567]3|H2-[A-Z][a-z]?\d|\w+Rik")
# Probe and transcript ids that HGNC lacks, but that still distinguish genes from samples.
_PROBE_ID = compile_lazily(r"(?:HSA|MMU)-(?:MIR|LET)-.+|ENS[A-Z]*G\d{11}|\d+(?:_[A-Z])?_AT")
# 7157, T1 and SEX are all names of genes.
_AMBIGUOUS_NAME = compile_lazily(r"[A-Z]?\d*|SEX|RACE|TYPE|OS|END")


def _normalize_gene_name(name: str) -> str:
    key = name.strip().upper()
    match = None if key.isalnum() else _SUFFIXED_NAME.fullmatch(key)
    return (match[1] or match[2]) if match else key


def is_gene(name: str) -> bool:
    """Return whether `name` is a gene or probe, and not as likely a sample or clinical column."""
    key = _normalize_gene_name(name)
    return not _AMBIGUOUS_NAME.fullmatch(key) and (
        bool(_PROBE_ID.fullmatch(key)) or is_gene_name(key)
    )


@lru_cache(maxsize=1)  # the scale check and the scorer index the same matrix
def _index_names(names: tuple[str, ...]) -> tuple[Sequence[str], Mapping[str, Sequence[int]]]:
    """Return the normalized `names`, and the indices of each."""
    keys = list(map(_normalize_gene_name, names))
    columns: dict[str, list[int]] = {}
    for column, key in enumerate(keys):
        columns.setdefault(key, []).append(column)
    return keys, columns


class GeneIndex:
    """An index of a matrix's columns by the gene that each one measures.

    `gene_map` (column name to gene) takes precedence. Otherwise a column matches a gene by
    its Ensembl id, its approved symbol, or an alias that HGNC gives to no other gene. Numbers
    count as Entrez ids only if nearly all names are numeric, because a spreadsheet turns
    SEPT9 into 42622.
    """

    def __init__(self, names: Sequence[str], gene_map: Mapping[str, str] = {}) -> None:
        self.names = names
        normalized_map = {name.strip().upper(): gene for name, gene in gene_map.items()}
        mapped_names = (
            [normalized_map.get(name.strip().upper(), name) for name in names]
            if normalized_map
            else names
        )
        self._keys, self._columns = _index_names(tuple(mapped_names))
        self._has_entrez_ids = sum(map(str.isdigit, names)) > 0.9 * len(names)

    def find_columns(self, genes: Sequence[str], *, exact_first: bool = False) -> list[list[int]]:
        """Return the column indices of each gene: none, one, or several probes.

        With `exact_first`, a column with exactly the gene's name excludes all aliases, so
        that a trained model reads the column that it was fitted on.
        """
        return list(self._iter_columns(genes, exact_first=exact_first))

    def has_genes(self, genes: Sequence[str], min_count: int) -> bool:
        """Return whether at least `min_count` of `genes` have a column, with the fewest lookups."""
        max_missing_count = len(genes) - min_count
        if min_count > len(self.names) or max_missing_count < 0:
            return False
        missing = (columns for columns in self._iter_columns(genes) if not columns)
        return next(islice(missing, max_missing_count, None), None) is None

    def _iter_columns(
        self, genes: Sequence[str], *, exact_first: bool = False
    ) -> Iterator[list[int]]:
        keys = list(map(_normalize_gene_name, genes))
        requested_keys = set(keys)
        for gene, key in zip(genes, keys, strict=True):
            exact = [column for column in self._columns.get(key, ()) if self.names[column] == gene]
            if exact and exact_first:
                yield exact
                continue
            unique_names = lookup_gene_names(key).unique
            # R writes NKX2-1 as NKX2.1.
            aliases = {
                *unique_names,
                unique_names[0].replace("-", "."),
                key.replace("-", "."),
            } - requested_keys
            names = [name for name in aliases if self._has_entrez_ids or not name.isdigit()]
            yield sorted(c for name in (key, *names) for c in self._columns.get(name, ()))

    def describe_aliases(
        self, genes: Sequence[str], columns: Sequence[Sequence[int]], rule: str
    ) -> list[str]:
        """Return a note for each gene that was read under an alias or from several probes."""
        notes = []
        for gene, gene_columns in zip(genes, columns, strict=True):
            names = [self.names[column] for column in gene_columns]
            if len(names) > 1:
                notes.append(f"{gene} is the {rule} of {format_truncated_list(names)}")
            elif names and names[0] != gene:
                notes.append(f"{names[0]} read as {gene}")
        return notes

    def describe_near_matches(self, missing: Sequence[str]) -> list[str]:
        """Return a note for each column that resembles a `missing` gene but was not used."""
        notes = []
        for gene in missing:
            unique_names, ambiguous_names = lookup_gene_names(_normalize_gene_name(gene))
            # TTF-1 is NKX2-1, and TTF1 is another gene.
            similar_names = dict.fromkeys(
                [*ambiguous_names, *(name.replace("-", "") for name in unique_names if "-" in name)]
            )
            notes += [
                f"{self.names[column]} was not taken for {gene}, as it can mean another gene"
                for name in similar_names
                for column in self._columns.get(name, ())
            ]
            notes += [
                f"{probe} was not taken for {gene}, as it may measure several genes"
                for probe in self._multi_gene_probes.get(unique_names[0], ())
            ]
            if (
                re.match(r"SEPTIN|MARCHF|MTARC|SELENOF|DELEC1|AGO\d", unique_names[0])
                and self._date_like_names
            ):
                notes.append(
                    f"{gene} may be a name that became a date "
                    f"({format_truncated_list(self._date_like_names, 3)})"
                )
        return notes

    def find_mouse_genes(self, genes: Sequence[str]) -> list[str]:
        """Return the panel's mouse-only names, if any of `genes` appears in mouse case (Krt5).

        Letter case alone is not evidence: users also type human genes that way.
        """
        mouse_case_names = {gene.capitalize() for gene in genes} - set(genes)
        return (
            []
            if mouse_case_names.isdisjoint(self.names)
            else list(filter(_MOUSE_GENE.fullmatch, self.names))
        )

    @cached_property
    def _multi_gene_probes(self) -> dict[str, list[str]]:
        probes = defaultdict(list)
        for name, key in zip(self.names, self._keys, strict=True):
            if not key.isalnum() and len(parts := re.split(r" *[_/+,;]+ *", key)) > 1:
                for part in parts:
                    probes[part].append(name)
        return probes

    @cached_property
    def _date_like_names(self) -> list[str]:
        return [] if self._has_entrez_ids else list(filter(_DATE.fullmatch, self.names))
