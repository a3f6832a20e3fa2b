"""Signal against a sample's own background, for nCounter lanes and HTG wells.

docs/reference/qc.md gives the measurements behind each limit.
"""

from collections.abc import Sequence
from copy import replace

import numpy as np

from parsers.core.model import CountRun, Floats, Mask, ProbeKind
from qc.counts.metrics import (
    MIN_BACKGROUND,
    OUTLIER_RATIO,
    compute_background,
    compute_outlier_ratios,
    compute_row_geomeans,
    estimate_baselines,
    fill_background,
    get_analyte_mask,
    select_columns,
    subtract_probe_corrections,
)
from qc.rules import Finding, Metric, QcVerdict, Rule

type Metrics = dict[str, Sequence[Metric]]

MEASURED_SOURCE = "assayproc's own, measured on public studies"
# About 1 probe in 40 exceeds the negatives' mean + 2 SD by chance, so without RNA the top 1/40
# of the probes is near the background on a panel of any size.
_PROBES_PER_TOP_PROBE = 40

SIGNAL = Rule(
    name="signal",
    metric="top_over_background",
    label="highest probes over the background",
    min=4,
    level="fail",
    source=MEASURED_SOURCE,
    cause="no RNA was measured",
    action="Repeat with more RNA; if it is a blank, give it the role ntc in the sample sheet",
)
_SIGNAL_WITHOUT_NEGATIVES = replace(
    SIGNAL,
    cause="no RNA was measured, or only the missing negative controls could show it",
    action="Export the counts with their negative controls. If it still fails, repeat with more "
    "RNA; if it is a blank, give it the role ntc in the sample sheet",
)
NEGATIVE_OUTLIER = Rule(
    name="negative_outlier",
    metric="neg_outlier_ratio",
    label="highest negative over the others' mean + 2 SD",
    max=OUTLIER_RATIO,
    level="warn",
    source=MEASURED_SOURCE,
    cause="one negative probe cross-hybridized",
    action="Usable if the other checks pass; tell the vendor if the same probe is often high",
)
_BLANK = Rule(
    name="blank",
    metric="blank_over_background",
    label="highest probes of the blank over the background",
    max=4,
    strict=True,
    level="fail",
    source=MEASURED_SOURCE,
    cause="the blank contains RNA, from contamination or a sample mix-up",
    action="Check the sample order and the reagents, and repeat the run",
)
BLANK_RULES = (
    _BLANK,
    replace(
        _BLANK,
        name="blank_probe",
        metric="blank_max_over_background",
        label="highest single probe of the blank over the background",
        max=20,
    ),
)


def measure_signal(run: CountRun, blanks: Mask) -> tuple[Metrics, list[Rule]]:
    """Return the signal metrics, and this module's rules that apply to `run`."""
    background = compute_background(run.counts, run.probes)
    metrics: Metrics = {"background": background.tolist()}
    rules = []
    ratios = compute_outlier_ratios(
        select_columns(run.counts, run.probes.get_kind_mask(ProbeKind.NEGATIVE))
    )
    if np.isfinite(ratios).any():
        metrics[NEGATIVE_OUTLIER.metric] = ratios.tolist()
        rules.append(NEGATIVE_OUTLIER)
    if not get_analyte_mask(run.probes).any():
        return metrics, rules
    top_level, max_count = _compute_top_levels(run)
    divisor = np.maximum(fill_background(background, run.counts, run.probes), MIN_BACKGROUND)
    # Without negatives, a flat profile shows neither signal nor a clean blank, so only the
    # signal rule uses the baseline.
    baselines = estimate_baselines(background, run.counts, run.probes)
    metrics[SIGNAL.metric] = (top_level / np.fmax(divisor, baselines)).tolist()
    rules.append(_SIGNAL_WITHOUT_NEGATIVES if np.isnan(background).all() else SIGNAL)
    if blanks.any():
        for rule, level in zip(BLANK_RULES, (top_level, max_count), strict=True):
            # No rule is applied to a metric of None.
            pairs = zip((level / divisor).tolist(), blanks, strict=True)
            metrics[rule.metric] = [value if is_blank else None for value, is_blank in pairs]
            rules.append(rule)
    return metrics, rules


def _compute_top_levels(run: CountRun) -> tuple[Floats, Floats]:
    """Return the top probes' geometric mean and the highest count of each sample."""
    counts = select_columns(
        subtract_probe_corrections(run.counts, run.probes), get_analyte_mask(run.probes)
    )
    probe_counts = np.isfinite(counts).sum(axis=1)  # joined codesets differ
    top_level, max_count = np.full((2, len(counts)), np.nan)
    np.negative(counts, out=counts).sort(axis=1)  # descending, with NaN last
    for probe_count in set(probe_counts.tolist()) - {0}:  # np.unique imports numpy.ma
        rows = probe_counts == probe_count
        top_count = max(probe_count // _PROBES_PER_TOP_PROBE, min(3, probe_count // 4), 1)
        top_level[rows] = compute_row_geomeans(-counts[rows, :top_count])
        max_count[rows] = -counts[rows, 0]
    return top_level, max_count


def label_negative_outliers(run: CountRun, verdicts: Sequence[QcVerdict]) -> tuple[QcVerdict, ...]:
    """Prefix each NEGATIVE_OUTLIER finding with the probe's name and count."""
    columns = np.flatnonzero(run.probes.get_kind_mask(ProbeKind.NEGATIVE))

    def add_probe_name(finding: Finding, row: int) -> Finding:
        if finding.rule != NEGATIVE_OUTLIER.name or finding.level == "not evaluable":
            return finding
        column = columns[np.nanargmax(run.counts[row, columns])]
        name = run.probes.names[column].removesuffix("(0)")
        prefix = f"{name} has {run.counts[row, column]:.0f} counts"
        return replace(finding, reason=f"{prefix} ({finding.reason})")

    return tuple(
        replace(
            verdict, findings=tuple(add_probe_name(finding, row) for finding in verdict.findings)
        )
        if any(finding.rule == NEGATIVE_OUTLIER.name for finding in verdict.findings)
        else verdict
        for row, verdict in enumerate(verdicts)
    )
