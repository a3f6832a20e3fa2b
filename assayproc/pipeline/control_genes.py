"""Checks that a positive control's signature genes are detected and near its reference values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import msgspec
import numpy as np

from assayproc.reference.compatibility import map_to_reference_gene_names
from assayproc.reference.model import Reference
from assayproc.signatures.gene_names import GeneIndex
from assayproc.signatures.model import Signature
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Floats, Mask, Matrix
from qc.reference_range import ReferenceBaseline
from qc.rules import Finding

REPEAT_RUN = "Find the cause, and repeat the run"
# A gene deviates if it is further from the control's mean than both of these limits.
# docs/reference/assays.md gives their basis.
MAX_DEVIATION_LOG2 = 1.5
MAX_DEVIATION_SD = 3
# One gene in this many may be undetected or deviate, so none of a signature of up to 9 genes.
_GENES_PER_TOLERATED_GENE = 10


def find_signature_columns(
    genes: Sequence[str], signatures: Sequence[Signature], gene_map: Mapping[str, str]
) -> dict[str, dict[str, list[int]]]:
    """Return the indices in `genes` by signature name and gene. Absent genes are omitted."""
    if not signatures:
        return {}
    index, columns_by_signature = GeneIndex(genes, gene_map), {}
    for signature in signatures:
        columns = index.find_columns(signature.genes, exact_first=signature.origin == "trained")
        pairs = zip(signature.genes, columns, strict=True)
        columns_by_signature[signature.name] = {gene: indices for gene, indices in pairs if indices}
    return columns_by_signature


class ControlGeneChecker(msgspec.Struct, frozen=True, dict=True):
    log2: Matrix
    signatures: Sequence[Signature]
    reference: Reference | None
    gene_map: Mapping[str, str]

    def check_sample(
        self,
        sample: str,
        baselines: Mapping[str, ReferenceBaseline],
        *,
        is_positive: bool,
        optional_genes: Sequence[str],
    ) -> Iterator[Finding]:
        """Yield the findings on a control sample that contains RNA.

        `baselines` are the reference's for this control. A control without `is_positive` may be a
        tumour of one class, so half of the genes suffice. `optional_genes` may be undetected.
        """
        row = self.log2.samples.index(sample)
        detected = self._detected[row]
        is_optional = np.isin(
            [gene.casefold() for gene in self.log2.genes], [g.casefold() for g in optional_genes]
        )
        deviations = np.zeros(len(detected))
        if baselines:
            deviations = self._compute_deviations(row, baselines)
            # The reference shows what is normal for this control, undetected genes included.
            is_optional |= (deviations == 0) & ~np.isnan(self.log2.values[row])
            is_optional |= [gene not in baselines for gene in self._reference_genes]
        if not (detected.any() or is_optional.all()):
            yield Finding("control_genes", "warn", "no target was detected in it", REPEAT_RUN)
            return
        for name, gene_columns in self._columns_by_signature.items():
            undetected, deviating = [], []
            for gene, columns in gene_columns.items():
                if not (detected[columns].any() or is_optional[columns].any()):
                    undetected.append(gene)
                elif deviations[columns].all():
                    deviating.append(f"{gene} {deviations[columns].mean():+.1f}")
            gene_count = len(gene_columns)
            fault_count = len(deviating) + (len(undetected) if is_positive or baselines else 0)
            if (
                fault_count > gene_count // _GENES_PER_TOLERATED_GENE
                or 2 * len(undetected) > gene_count
            ):
                reason = _describe_faults(name, gene_count, undetected, deviating)
                action = (
                    f"{REPEAT_RUN}. If this material lacks a gene, give that gene only a `max` "
                    "under the control's `ranges` in the assay"
                )
                yield Finding("control_genes", "warn", reason, action if undetected else REPEAT_RUN)
                return

    @cached_property
    def _detected(self) -> Mask:
        return self.log2.detected

    @cached_property
    def _reference_genes(self) -> tuple[str, ...]:
        return (
            map_to_reference_gene_names(self.reference, self.log2.genes)
            if self.reference
            else self.log2.genes
        )

    @cached_property
    def _columns_by_signature(self) -> dict[str, dict[str, list[int]]]:
        return find_signature_columns(self.log2.genes, self.signatures, self.gene_map)

    def _compute_deviations(self, row: int, baselines: Mapping[str, ReferenceBaseline]) -> Floats:
        """Return each gene's log2 value minus its baseline mean, or 0 if within limits."""
        absent = ReferenceBaseline(0, np.nan, np.nan)
        known = [baselines.get(gene, absent) for gene in self._reference_genes]
        differences = self.log2.values[row] - [baseline.mean for baseline in known]
        sds = np.array([baseline.sd for baseline in known])
        limits = np.maximum(MAX_DEVIATION_SD * sds, MAX_DEVIATION_LOG2)
        return np.asarray(np.where(np.abs(differences) > limits, differences, 0))


def _describe_faults(
    signature_name: str, gene_count: int, undetected: Sequence[str], deviating: Sequence[str]
) -> str:
    parts = []
    if undetected:
        parts.append(
            f"{len(undetected)} of the {gene_count} genes of {signature_name} were not detected "
            f"({format_truncated_list(undetected, 9)})"
        )
    if deviating:
        parts.append(
            f"{len(deviating)} of the {gene_count} genes of {signature_name} are far from the "
            f"reference's values for this control ({format_truncated_list(deviating, 9)} log2)"
        )
    return ", and ".join(parts)
