"""Values and samples that no call may use, and the matrix without them."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from assayproc.normalize.state import select_samples
from assayproc.pipeline.controls import should_amplify
from assayproc.qpcr.model import DdctRow, PlateAnalysis
from assayproc.signatures.clinical import SampleSheetRow
from assayproc.signatures.reasons import Reason, create_reason
from assayproc.signatures.sample_state import SampleMatrix, SampleState
from assayproc.tables.model import Table, build_table_from_matrix
from parsers.core.model import Matrix

MAX_REPLICATE_SD = 2.0  # cycles. Above it, one bad well determines the mean

type BlockedGenes = defaultdict[str, dict[str, Reason]]  # by sample and gene


def find_blocked_genes(
    plates: PlateAnalysis,
    log2: Matrix,
    annotations: Mapping[str, SampleSheetRow],
    batches: Mapping[str, tuple[str, ...]],
) -> BlockedGenes:
    """Find the qPCR values that are unreliable. `batches` has each sample's plates."""
    blocked = _find_unverified_primers(log2, annotations, batches)
    shifted_samples = {row.sample for row in plates.rows if row.plate_shift is not None}
    for row in plates.rows:
        if not (row.ct_sd and row.ct_sd > MAX_REPLICATE_SD):
            continue
        genes = log2.genes if row.target in plates.reference_genes else (row.target,)
        reason = create_reason("replicates_disagree", gene=row.target, sd=row.ct_sd)
        blocked[row.sample] |= dict.fromkeys(genes, reason)
        if row.sample in plates.inter_run_calibrators:  # it shifts every value of its plate
            reason = create_reason("calibrator_blocked", calibrator=row.sample, detail=reason.text)
            for sample in shifted_samples:
                if not set(batches[sample]).isdisjoint(batches[row.sample]):
                    blocked[sample] = dict.fromkeys(genes, reason) | blocked[sample]
    return blocked


def _find_unverified_primers(
    log2: Matrix, annotations: Mapping[str, SampleSheetRow], batches: Mapping[str, tuple[str, ...]]
) -> BlockedGenes:
    """Find undetected targets that did not amplify in the plate's positive controls either."""
    blocked: BlockedGenes = defaultdict(dict)
    if log2.bounds is None:
        return blocked
    undetected = np.isfinite(log2.bounds)
    control_rows = defaultdict(list)
    for row, sample in enumerate(log2.samples):
        if should_amplify(annotations[sample]):
            for plate in batches[sample]:
                control_rows[plate].append(row)
    for row, sample in enumerate(log2.samples):
        controls = [control for plate in batches[sample] for control in control_rows[plate]]
        is_unverified = undetected[controls].any(axis=0) & np.isnan(log2.values[controls]).all(0)
        for column in np.flatnonzero(undetected[row] & is_unverified):
            gene = log2.genes[column]
            blocked[sample][gene] = create_reason("primers_unverified", gene=gene)
    return blocked


def find_quantity_reasons(
    row: DdctRow, plates: PlateAnalysis, states: Mapping[str, SampleState]
) -> tuple[list[Reason], list[Reason]]:
    """Return why the row's dCt is no final result, and why its RQ is none."""

    def list_reasons(sample: str) -> list[Reason]:
        state = states.get(sample) or SampleState()
        return [*state.exclusions, *filter(None, [state.blocked_genes.get(row.target)])]

    reasons = list_reasons(row.sample)
    calibrator_reasons = [
        create_reason("calibrator_blocked", calibrator=name, detail=reason.text)
        for name in plates.rq_calibrators.get(row.sample, ())
        for reason in list_reasons(name)
    ]
    return reasons, reasons or calibrator_reasons


def mask_blocked_values[M: SampleMatrix](matrix: M) -> M:
    """Replace the values of each sample's `blocked_genes` with NaN, meaning not measured."""
    blocked = [matrix.states[sample].blocked_genes for sample in matrix.samples]
    if not any(blocked):
        return matrix
    mask = np.zeros(matrix.values.shape, np.bool_)
    for row, genes in enumerate(blocked):
        if genes:
            mask[row] = [gene in genes for gene in matrix.genes]
    bounds = None if matrix.bounds is None else np.where(mask, np.nan, matrix.bounds)
    return replace(matrix, values=np.where(mask, np.nan, matrix.values), bounds=bounds)


def select_callable(matrix: SampleMatrix) -> SampleMatrix:
    """Return the content of expression.csv: no excluded sample, and no blocked value."""
    samples = {sample for sample in matrix.samples if not matrix.states[sample].exclusions}
    return mask_blocked_values(select_samples(matrix, samples))


def create_detection_matrix(matrix: Matrix) -> Matrix:
    """Return 1 where a gene is detected, 0 where it is not, and NaN where it was not measured."""
    flags = np.where(np.isnan(matrix.values), np.nan, 1.0)
    if matrix.bounds is not None:
        flags[np.isfinite(matrix.bounds)] = 0
    return replace(matrix, values=flags, bounds=None)


def create_expression_tables(matrix: SampleMatrix) -> dict[str, Table]:
    """Return the tables `expression` and `detected`, which have the same rows and columns."""
    expression = select_callable(matrix)
    detected = build_table_from_matrix(create_detection_matrix(expression))
    return {
        "expression": build_table_from_matrix(expression),
        "detected": replace(detected, is_binary=True),
    }
