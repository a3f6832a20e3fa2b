"""Bias between lots, from specimens that were measured on both (Bland and Altman 1986)."""

from collections.abc import Sequence

import msgspec
import numpy as np

from assayproc.stats.distributions import compute_t_multipliers
from assayproc.study.columns import encode_levels, list_values
from assayproc.study.dataset import StudyDataset
from assayproc.study.precision_model import LotBiasRow
from assayproc.study.replicates import AnalyteValues, ReplicateSeries, average_measured
from parsers.core.model import Floats
from parsers.core.names import normalize_name


class LotPair(msgspec.Struct, frozen=True, kw_only=True):
    """Arrays are specimens x analytes, from each specimen's mean on each lot."""

    lot: str
    baseline_lot: str
    specimens: tuple[str, ...]
    means: Floats
    differences: Floats  # lot minus baseline lot
    rows: tuple[LotBiasRow, ...]  # by analyte


def measure_lot_bias(
    dataset: StudyDataset, analytes: AnalyteValues, series: Sequence[ReplicateSeries]
) -> list[LotPair]:
    """Compare each lot with the first one that shares specimens with it.

    Lots are in the order of the sheet, after the reference's base lot.
    """
    values = list_values(dataset, "lot")
    base_lots = [run.base_lot for source in dataset.sources for run in source.runs]
    first = [*base_lots, *(row.get("lot", "") for row in dataset.sheet.rows)]
    lots = encode_levels([*first, *values])
    indices, present = lots.indices[len(first) :], set(map(normalize_name, values))
    means_by_lot = {
        name: {
            item.label: average_measured(analytes.values[rows])
            for item in series
            if item.is_standard and len(rows := item.rows[indices[item.rows] == index])
        }
        for index, name in enumerate(lots.names)
        if name and normalize_name(name) in present
    }
    pairs = []
    for position, (lot, means) in enumerate(means_by_lot.items()):
        for baseline_lot, baseline_means in list(means_by_lot.items())[:position]:
            if shared := tuple(name for name in means if name in baseline_means):
                new, old = (np.array([m[name] for name in shared]) for m in (means, baseline_means))
                pairs.append(
                    LotPair(
                        lot=lot,
                        baseline_lot=baseline_lot,
                        specimens=shared,
                        means=(new + old) / 2,
                        differences=new - old,
                        rows=_summarize_differences(analytes, lot, baseline_lot, new - old),
                    )
                )
                break
    return pairs


def _summarize_differences(
    analytes: AnalyteValues, lot: str, baseline_lot: str, differences: Floats
) -> tuple[LotBiasRow, ...]:
    counts, biases = (~np.isnan(differences)).sum(axis=0), average_measured(differences)
    df = np.where(counts > 1, counts - 1, np.nan)
    sds = np.sqrt(np.nansum((differences - biases) ** 2, axis=0) / df)
    margins = compute_t_multipliers(df) * sds / np.sqrt(df + 1)
    return tuple(
        LotBiasRow(
            name, lot, baseline_lot, b, b - m, b + m, b - 1.96 * sd, b + 1.96 * sd, count, unit
        )
        for name, unit, b, m, sd, count in zip(
            analytes.names,
            analytes.units,
            *(array.tolist() for array in (biases, margins, sds, counts)),
            strict=True,
        )
    )
