"""Each biological group's fold change, with intervals over its biological replicates.

A specimen's ddCt is the mean of its samples'. A group's is the mean of its n specimens', and
RQ = 2^-ddCt.

    rq_min, rq_max = 2^-(ddCt +- t SD / sqrt(n))              df = n - 1
    low, high      = 2^-(ddCt +- t s sqrt(1/n + 1/nC))        df = n + nC - 2

where nC counts the calibrator group's specimens, and s is the pooled SD of the two groups.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from assayproc.qpcr.model import DdctRow, FoldChange, PlateAnalysis
from assayproc.qpcr.relative_quantity import compute_rq_interval
from assayproc.stats.distributions import compute_t_quantile
from parsers.core.message_format import format_truncated_list
from qc.qpcr.replicates import compute_mean_and_sd

# Returns why a row's own dCt may not be used, and why its calibrators' may not. Empty if they may.
type BlockLookup = Callable[[DdctRow], tuple[str, str]]


@dataclass
class _GroupValues:
    """One target's ddCt in one group."""

    ddcts: dict[tuple[str, ...], float] = field(default_factory=dict)  # by a specimen's samples
    calibrators: set[tuple[str, ...]] = field(default_factory=set)  # the baselines that they use
    notes: list[str] = field(default_factory=list)
    is_withheld: bool = False

    @property
    def sum_of_squares(self) -> float:
        return (compute_mean_and_sd([*self.ddcts.values()])[1] or 0) ** 2 * (len(self.ddcts) - 1)


def compute_fold_changes(analysis: PlateAnalysis, find_blocks: BlockLookup) -> Iterator[FoldChange]:
    """Yield a row for each target and group, the calibrator group first."""
    design = analysis.design
    if not (design.is_requested or analysis.rq_calibrators):
        return
    order = dict.fromkeys(filter(None, (design.calibrator, *design.groups.values())))
    rows: dict[str, dict[str, list[DdctRow]]] = defaultdict(lambda: defaultdict(list))
    for row in analysis.rows:
        if row.group and row.target not in analysis.reference_genes:
            rows[row.target][row.group].append(row)
    contaminated = analysis.contaminated
    for target, rows_by_group in rows.items():
        values = {
            group: _collect_values(rows_by_group[group], analysis, find_blocks, contaminated)
            for group in order
            if group in rows_by_group
        }
        for group, group_values in values.items():
            yield _summarize_group(
                group, target, group_values, values.get(design.calibrator), analysis
            )


def _collect_values(
    rows: Sequence[DdctRow],
    analysis: PlateAnalysis,
    find_blocks: BlockLookup,
    contaminated: set[tuple[str, str]],
) -> _GroupValues:
    """Leave out samples with a technical fault. One with a level too low to measure withholds
    the group's value, since the mean of the rest would overstate it.
    """
    values, ddcts = _GroupValues(), {}
    samples_by_note: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        own_block, calibrator_block = find_blocks(row)
        is_undetected = row.dct is None and row.dct_above is not None
        if own_block:
            samples_by_note[f"left out ({own_block})"].append(row.sample)
        elif is_undetected or (row.sample, row.target) in contaminated:
            values.is_withheld = True
            state = "undetected" if is_undetected else "too close to a blank"
            samples_by_note[f"no RQ, as it is {state} in"].append(row.sample)
        elif row.ddct is None or calibrator_block:
            cause = calibrator_block or row.note or "no calibrator"
            samples_by_note[f"left out ({cause})"].append(row.sample)
        else:
            ddcts[row.sample] = row.ddct
            values.calibrators.add(analysis.rq_calibrators[row.sample])
            if row.dct_above is not None:
                samples_by_note["undetected and imputed"].append(row.sample)
    values.ddcts = analysis.design.average_by_specimen(ddcts)
    values.notes = [
        f"{note}: {format_truncated_list(samples)}" for note, samples in samples_by_note.items()
    ]
    return values


def _summarize_group(
    group: str,
    target: str,
    values: _GroupValues,
    calibrator: _GroupValues | None,
    analysis: PlateAnalysis,
) -> FoldChange:
    n, notes = len(values.ddcts), values.notes
    baseline_name = analysis.design.calibrator or format_truncated_list(
        sorted({name for names in values.calibrators for name in names})
    )
    if values.is_withheld or not n:
        return FoldChange(group, target, baseline_name, n, note="; ".join(notes))
    ddct, sd = compute_mean_and_sd([*values.ddcts.values()])
    rq_min = rq_max = low = high = None
    # Each plate's own calibrator mean is subtracted, which uses one degree of freedom.
    df = n - (len(values.calibrators) if values is calibrator else 1)
    if df > 0:
        se = math.sqrt(values.sum_of_squares / df / n)
        rq_min, rq_max = compute_rq_interval(ddct, compute_t_quantile(analysis.confidence, df) * se)
    else:
        notes = [*notes, "too few biological replicates for an interval"]
    if calibrator and values is not calibrator and calibrator.ddcts:
        calibrator_count = len(calibrator.ddcts)
        if len(values.calibrators | calibrator.calibrators) > 1:
            notes = [*notes, "no low and high, as the plates have separate calibrators"]
        elif (df := n + calibrator_count - 2) > 0:
            variance = (values.sum_of_squares + calibrator.sum_of_squares) / df
            se = math.sqrt(variance * (1 / n + 1 / calibrator_count))
            low, high = compute_rq_interval(ddct, compute_t_quantile(analysis.confidence, df) * se)
    if values is calibrator and abs(ddct) < 1e-12:
        ddct = 0.0  # rounding error
    return FoldChange(
        group=group,
        target=target,
        calibrator=baseline_name,
        n=n,
        ddct=ddct,
        ddct_sd=sd,
        rq=2.0**-ddct,
        rq_min=rq_min,
        rq_max=rq_max,
        low=low,
        high=high,
        note="; ".join(notes),
        replicates=tuple((" + ".join(names), 2.0**-ddct) for names, ddct in values.ddcts.items()),
    )
