"""Convert a matrix to log2, and check each sample's values against the declared scale."""

from collections.abc import Sequence
from copy import replace
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from assayproc.signatures.gene_names import GeneIndex
from assayproc.signatures.reasons import Reason
from assayproc.stats.row_statistics import correlate_rows
from parsers.core.model import Floats, Mask, Matrix

type InputScale = Literal["log2", "linear", "ct", "dct"]  # dct is negated to log2 on loading

LAST_CYCLE = 40.0  # what exports write for a well that never amplified
FAINT_CYCLE = 35.0  # a few copies at most: chance decides which gene comes up first
LOG2_LIMIT = 30.0  # a billion counts of one gene
_MIN_GENES_AT_FLOOR = 10
_UNDETERMINED_CT_CODES = (99, 100, 999)  # what some exports write instead of 40
LUNG_LEVELS_FILE = Path(__file__).with_name("lung_levels.json")  # by gene: mean log2 in LUAD, LUSC

# Thresholds of the scale checks. A share is a fraction of one sample's values.
_MAX_CHECKED_GENES = 400
_OUTLIER_SHARE, _MINORITY_SHARE, _MAJORITY_SHARE = 0.01, 0.1, 0.5
_BULK_SHARE, _NEARLY_ALL_SHARE = 0.85, 0.9
_MIN_TYPICAL_CT, _MAX_TYPICAL_CT, _MAX_CT = 15, 45, 60
_MAX_TYPICAL_LOG2, _MAX_LOG2 = 18, 25
_MAX_TYPICAL_DCT = 24  # against 18S rRNA, a ΔCt of 20 is common
_MIN_LINEAR_LEVEL = 50  # above any cycle number
_SMALL_VALUE, _TINY_VALUE = 2, 0.01  # 2^-ΔCt is mostly small, and often tiny
_MIN_GENES_FOR_SMALL = 20
_MIN_RATIO, _MAX_RATIO = 0.1, 10
_MAX_TYPICAL_Z, _MAX_Z = 3.5, 4
_MIN_LUNG_GENES = 6
_MIN_COHORT_SIZE = 5
_COHORT_FISHER_Z, _SINGLE_FISHER_Z = 2.0, 3.5  # a few samples can be inverted by chance
_MAX_INVERTED_R_SUM = -0.25


def to_log2(matrix: Matrix, columns: Sequence[int] | None = None) -> Matrix:
    """Convert a matrix to log2, where a higher value means more RNA.

    A linear value becomes log2(value). One of 0 or less is undetected, and is set to 1 or to
    the sample's smallest positive value, whichever is lower. A Ct becomes -Ct. A Ct of 40 or
    more is undetected, and one of 0 or less is unmeasured.

    Parameters
    ----------
    matrix
        Values on the scale `matrix.scale`.
    columns
        Indices of the genes to return; by default all.

    Returns
    -------
    Matrix
        Log2 values, with the upper limits of undetected genes in `bounds`.
    """
    all_values = matrix.values
    if columns is not None:
        matrix = replace(
            matrix,
            genes=tuple(matrix.genes[column] for column in columns),
            values=all_values[:, columns],
            bounds=None if matrix.bounds is None else matrix.bounds[:, columns],
        )
    if matrix.scale == "log2":
        return matrix
    values = matrix.values
    bounds = np.full(values.shape, np.nan) if matrix.bounds is None else matrix.bounds
    if matrix.scale == "ct":
        bounds = np.where(values >= LAST_CYCLE, LAST_CYCLE, bounds)
        values = np.where((values >= LAST_CYCLE) | (values <= 0), np.nan, values)
        values, bounds = -values, -bounds
    else:
        floor = all_values.min(axis=1, where=all_values > 0, initial=1.0, keepdims=True)
        bounds = np.log2(np.where(values <= 0, floor, bounds), order="C")
        values = np.log2(np.maximum(values, floor, order="C"))
    return replace(
        matrix, values=values, scale="log2", bounds=None if np.isnan(bounds).all() else bounds
    )


def find_detection_floors(matrix: Matrix) -> Floats:
    """Return each sample's lowest log2 value if many genes share it, else NaN.

    Without detected.csv, this is the only limit of detection that a matrix shows.
    """
    if matrix.scale != "log2":
        return np.full(len(matrix.samples), np.nan)
    lowest = np.fmin.reduce(matrix.values, axis=1, initial=np.inf)
    counts = (matrix.values == lowest[:, None]).sum(axis=1, dtype=np.int32)
    return np.where(counts >= _MIN_GENES_AT_FLOOR, lowest, np.nan)


def detect_scale_mismatches(matrix: Matrix, *, is_negated_dct: bool = False) -> dict[str, Reason]:
    """Return a reason for each sample whose values cannot be on `matrix.scale`.

    Each sample's range is checked on its own values, at genes spread evenly over the matrix.
    `is_negated_dct` means that the log2 values were declared as ΔCt, and then negated.
    """
    values = matrix.values[:, :: len(matrix.genes) // _MAX_CHECKED_GENES + 1].copy(order="K")
    values = -values if is_negated_dct else values
    gene_counts = (~np.isnan(values)).sum(axis=1)

    def share(mask: Mask) -> Floats:
        shares: Floats = mask.sum(axis=1, dtype=np.int32) / np.maximum(gene_counts, 1)
        return shares

    has_negatives = share(values < 0) > _MINORITY_SHARE
    if matrix.scale == "ct":
        checks = {
            "looks_linear": share((values > _MAX_CT) & ~np.isin(values, _UNDETERMINED_CT_CODES))
            > _OUTLIER_SHARE,
            "too_low_for_ct": share(values < _MIN_TYPICAL_CT) >= _MAJORITY_SHARE,
        }
    elif matrix.scale == "linear":
        is_cycle = (values > _MIN_TYPICAL_CT) & (values <= _MAX_TYPICAL_CT)
        is_ratio = (values > _MIN_RATIO) & (values < _MAX_RATIO)
        checks = {
            "looks_ct": share(is_cycle) > _BULK_SHARE,
            "looks_log2": (share(values > _MAX_LOG2) == 0)
            & (share(values > _SMALL_VALUE) >= _MAJORITY_SHARE),
            "looks_centered": has_negatives | (share(is_ratio) > _NEARLY_ALL_SHARE),
        }
    else:
        # A transcriptome in log2(FPKM + 1) is mostly small too, but has zeros and no negatives.
        is_small = (share(values <= 0) == 0) & (share(values < _SMALL_VALUE) >= _MAJORITY_SHARE)
        is_small &= (gene_counts >= _MIN_GENES_FOR_SMALL) | (share(values < _TINY_VALUE) > 0)
        max_typical = _MAX_TYPICAL_DCT if is_negated_dct else _MAX_TYPICAL_LOG2
        inverted_code = "looks_negated_dct" if is_negated_dct else "looks_dct"
        checks = {
            "looks_ct": (share(values > max_typical) > _MAJORITY_SHARE)
            & (share(values > _MIN_LINEAR_LEVEL) < _MINORITY_SHARE),
            "looks_linear": (share(values > LOG2_LIMIT) > _OUTLIER_SHARE) | is_small,
            "looks_centered": (share(np.abs(values) < _MAX_TYPICAL_Z) > _BULK_SHARE)
            & (has_negatives | (share(values > _MAX_Z) == 0)),
            inverted_code: np.full(len(values), _is_sign_inverted(matrix)),
        }
    codes: list[str] = np.select(list(checks.values()), list(checks), "").tolist()
    return {name: Reason(code) for name, code in zip(matrix.samples, codes, strict=True) if code}


def _is_sign_inverted(matrix: Matrix) -> bool:
    """Whether most samples correlate negatively with lung tumors, as ΔCt read as log2 does."""
    levels = msgspec.json.decode(LUNG_LEVELS_FILE.read_bytes())
    matches = zip(levels, GeneIndex(matrix.genes).find_columns(tuple(levels)), strict=True)
    columns = {gene: columns[0] for gene, columns in matches if columns}
    if len(columns) < _MIN_LUNG_GENES:
        return False
    values = matrix.values[:, list(columns.values())]
    luad, lusc = (correlate_rows(values, [levels[gene][i] for gene in columns]) for i in (0, 1))
    gene_counts = (~np.isnan(values)).sum(axis=1)
    z = _COHORT_FISHER_Z if len(values) >= _MIN_COHORT_SIZE else _SINGLE_FISHER_Z
    is_negative = np.minimum(luad, lusc) < -np.tanh(z / np.sqrt(np.maximum(gene_counts - 3, 1)))
    # A tumor of one type correlates negatively with the other type, but not with their sum.
    return bool((is_negative & (luad + lusc < _MAX_INVERTED_R_SUM)).sum() > len(values) / 2)
