"""Detection of probes that share a name but have different accessions in different files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, ProbeKind, Probes
from parsers.tabular.layout import is_missing

_VERSION_SUFFIX = re.compile(r"\.\d+$")


def find_conflicts(codesets: Iterable[Probes], *, by_version: bool = False) -> dict[str, list[str]]:
    """Return the accessions of each gene that has several. `NM_1.2` is `NM_1.3` by default."""
    distinct = dict.fromkeys(probes for probes in codesets if probes.accessions)
    accessions_by_gene: dict[str, set[str]] = defaultdict(set)
    for probes in distinct if len(distinct) > 1 else ():
        for gene, accession in _get_accessions(probes, by_version=by_version).items():
            accessions_by_gene[gene].add(accession)
    return {
        gene: sorted(gene_accessions)
        for gene, gene_accessions in accessions_by_gene.items()
        if len(gene_accessions) > 1
    }


def describe_conflicts(conflicts: Mapping[str, Sequence[str]]) -> str:
    return format_truncated_list(
        f"{gene} ({format_truncated_list(accessions, 3)})" for gene, accessions in conflicts.items()
    )


def split_by_accession(runs: list[CountRun]) -> tuple[list[list[CountRun]], list[str]]:
    """Split `runs`, whose probe names are equal, into groups whose accessions agree.

    Return the groups and warnings. Where accessions conflict, runs without any form a group.
    """
    codesets = dict.fromkeys(run.probes for run in runs)
    if not (versions := find_conflicts(codesets, by_version=True)):
        return [runs], []
    if not (conflicts := find_conflicts(codesets)):
        described = describe_conflicts(versions)
        return [runs], [f"The files give different versions of an accession: {described}."]
    keys = {probes: tuple(map(_get_accessions(probes).get, conflicts)) for probes in codesets}
    groups = defaultdict(list)
    for run in runs:
        groups[keys[run.probes]].append(run)
    return list(groups.values()), [
        "Files that give one probe name different accessions are processed separately: "
        f"{describe_conflicts(conflicts)}."
    ]


def _get_accessions(probes: Probes, *, by_version: bool = False) -> dict[str, str]:
    rows = zip(probes.genes, probes.kinds, probes.accessions, strict=False)
    return {
        gene: (accession if by_version else _VERSION_SUFFIX.sub("", accession)).upper()
        for gene, kind, accession in rows
        if kind in (ProbeKind.TARGET, ProbeKind.HOUSEKEEPING) and not is_missing(accession)
    }
