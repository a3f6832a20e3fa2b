"""Detection limits from the negative control probes that another program left in a matrix."""

from copy import replace

import numpy as np

from parsers.core.model import Matrix
from parsers.counts.probes import find_negative_names
from qc.counts.metrics import compute_negative_background, select_columns


def apply_negative_controls(matrix: Matrix) -> Matrix:
    """Remove the negative controls from `matrix`, and mark values within them as undetected."""
    negative_names = find_negative_names(matrix.genes)
    if matrix.scale == "ct" or not negative_names:
        return matrix
    is_negative = np.array([gene in negative_names for gene in matrix.genes])
    negatives, values = (select_columns(matrix.values, m) for m in (is_negative, ~is_negative))
    with np.errstate(all="ignore"):  # values on another scale, which the scale check reports
        limits = (
            np.log2(compute_negative_background(np.exp2(negatives)))
            if matrix.scale == "log2"
            else compute_negative_background(negatives)
        )
    return replace(
        matrix,
        genes=tuple(gene for gene in matrix.genes if gene not in negative_names),
        values=values,
        bounds=np.where(values <= limits[:, None], values, np.nan),
    )
