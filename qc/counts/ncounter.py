"""nCounter QC: the vendor's rules, by instrument."""

from collections.abc import Mapping, Sequence
from copy import replace

import numpy as np

from parsers.core.message_format import format_truncated_list
from parsers.core.model import CountRun, Floats, Lane, Mask, ProbeKind
from parsers.counts.merge import find_duplicate_lanes
from qc.counts.checks import COUNT_RULES, CountCheckInputs, check_counts
from qc.counts.metrics import (
    MAX_ESTIMATED_BACKGROUND,
    MIN_BACKGROUND,
    MIN_PROBES_FOR_ESTIMATE,
    MIRNA_TOP_COUNT,
    POSITIVE_CONCENTRATIONS_FM,
    compute_background,
    compute_detection_limit,
    compute_row_geomeans,
    compute_row_means,
    compute_row_sds,
    divide_or_nan,
    estimate_baselines,
    find_ladder_columns,
    find_within_negative_limit,
    select_columns,
    select_top_values,
)
from qc.counts.signal import SIGNAL
from qc.rules import Checks, Finding, Limit, Metric, Rule

_VENDOR_SOURCE = "the vendor's NanoStringNCTools 1.17.2"
_SUPPORT_SOURCE = "the vendor's support pages, as NACHO 3 summarizes them"
_MORE_RNA_ACTION = "Check the RNA's amount and quality, and repeat with more input"
_NOISY_ACTION = "Usable, though weak genes are noisy; use more RNA next time"
_REHYBRIDIZE_ACTION = "Repeat the hybridization"

_DENSITY_RULE = Rule(
    name="binding_density",
    metric="binding_density",
    label="binding density",
    min=0.1,
    max=2.25,
    level="warn",
    source=_VENDOR_SOURCE,
    cause="too much RNA crowds the lane and loses counts, too little leaves it sparse",
    action="Usable if the other checks pass; adjust the RNA input next time",
)
_HOUSEKEEPING_RULE = Rule(
    name="housekeeping",
    metric="hk_geomean",
    label="housekeeper geometric mean",
    min=32,
    level="fail",
    source=_VENDOR_SOURCE,
    cause="too little or degraded RNA",
    action=_MORE_RNA_ACTION,
)
_CONTENT_FACTOR_RULE = Rule(
    name="content_factor",
    metric="content_factor_vs_passed",
    label="content factor",
    min=0.1,
    max=10,
    level="warn",
    source=_SUPPORT_SOURCE,
    cause="its RNA input is far from that of the other lanes",
    action="Check the RNA's amount and quality",
)
_LANE_RULES = (
    Rule(
        name="imaging",
        metric="fov_fraction",
        label="share of fields of view counted",
        min=0.75,
        level="fail",
        source=_VENDOR_SOURCE,
        cause="the cartridge was dirty or badly seated",
        action="Clean the cartridge and scan it again",
    ),
    replace(_DENSITY_RULE, applies_to="max"),
    replace(_DENSITY_RULE, applies_to="pro"),
    replace(_DENSITY_RULE, applies_to="sprint", max=1.8),
    replace(_DENSITY_RULE, applies_to="unknown"),
    Rule(
        name="linearity",
        metric="pos_r2",
        label="positive-control linearity (R2)",
        min=0.95,
        level="fail",
        source=_VENDOR_SOURCE,
        cause="hybridization or the lane's preparation went wrong",
        action=_REHYBRIDIZE_ACTION,
    ),
    Rule(
        name="detection_limit",
        metric="pos_e_over_lod",
        label="POS_E over the negatives' mean + 2 SD",
        min=1,
        strict=True,
        level="warn",
        source=_VENDOR_SOURCE,
        cause="high background or weak hybridization",
        action="Usable if the other checks pass, though weak genes may be undetected",
    ),
    Rule(
        name="positive_factor",
        metric="pos_factor_vs_passed",
        label="positive-control factor",
        min=0.3,
        max=3,
        level="warn",
        source=_SUPPORT_SOURCE,
        cause="it hybridized differently from the other lanes",
        action="Check the pipetting, and the sample for inhibitors",
    ),
    Rule(
        name="detected",
        metric="detected_pct",
        label="percentage of targets detected",
        level="warn",
        source="no limit unless the assay sets one",
        cause="too little RNA, or a sample that does not suit the panel",
        action=_MORE_RNA_ACTION,
    ),
)
_LOW_HOUSEKEEPING_RULE = replace(
    _HOUSEKEEPING_RULE, name="housekeeping_low", min=100, level="warn", action=_NOISY_ACTION
)
_HOUSEKEEPER_SIGNAL = replace(
    SIGNAL,
    name="housekeeping_signal",
    metric="hk_over_background",
    label="housekeeper geometric mean over the background",
    min=1.5,
    cause="too little or degraded RNA",
)
_MRNA_RULES = (
    _HOUSEKEEPING_RULE,
    _HOUSEKEEPER_SIGNAL,
    _LOW_HOUSEKEEPING_RULE,
    Rule(
        name="housekeepers_detected",
        metric="hk_detected",
        label="number of housekeepers above background",
        min=3,
        level="warn",
        source=_SUPPORT_SOURCE,
        cause="too little RNA, or housekeepers that this tissue does not express",
        action=_MORE_RNA_ACTION,
    ),
    _CONTENT_FACTOR_RULE,
)
# A miRNA lane is scaled to its most abundant probes, so they stand in for the housekeepers.
_MIRNA_RULES = (
    replace(
        _LOW_HOUSEKEEPING_RULE,
        name="mirna_content",
        metric="top_geomean",
        label=f"geometric mean of the top {MIRNA_TOP_COUNT} miRNAs",
        min=32,
        source="borrowed from the vendor's limit for mRNA housekeepers",
        action=_MORE_RNA_ACTION,
    ),
    replace(_CONTENT_FACTOR_RULE, metric="top_factor_vs_passed"),
)
# The hybridization controls need no ligation, so they pass a miRNA lane in which it failed.
_LIGATION_RULE = Rule(
    name="ligation",
    metric="ligation_over_lod",
    label="weakest LIG_POS over the negatives' mean + 2 SD",
    min=1,
    strict=True,
    level="warn",
    source="borrowed from the vendor's limit for POS_E",
    cause="the tags were not ligated to the miRNAs",
    action="Check the RNA for inhibitors, and repeat the sample's preparation",
)
RULES = (*_LANE_RULES, *_MRNA_RULES, *_MIRNA_RULES, _LIGATION_RULE, *COUNT_RULES)
# The rules that need no RNA in the lane.
_BLANK_RULE_NAMES = ("imaging", "linearity", "detection_limit", "ligation")

_NO_LADDER_REASON = "the lane has no POS_A to POS_E series"
_MISSING_METRIC_REASONS = {
    "pos_r2": _NO_LADDER_REASON,
    "pos_e_over_lod": "it takes POS_E and two or more negative controls",
    "ligation_over_lod": "it takes two or more negative controls",
    "pos_factor_vs_passed": "it takes positive controls and two lanes that pass",
    "content_factor_vs_passed": "it takes housekeepers and two lanes that pass",
    "top_factor_vs_passed": "it takes two lanes that pass",
    "hk_geomean": "the panel marks no housekeepers",
    "hk_over_background": "it takes housekeepers, and negative controls or a large panel",
    "hk_detected": "the panel marks no housekeepers",
}


def check_lanes(run: CountRun, inputs: CountCheckInputs) -> Checks:
    housekeepers, mirna = inputs.housekeepers, inputs.is_mirna
    lanes = [sample.lane or Lane() for sample in run.samples]
    measured = _compute_control_metrics(run)
    measured |= _compute_content_metrics(run, housekeepers, mirna=mirna)
    metrics = _compute_lane_metrics(lanes)
    metrics |= {name: column.tolist() for name, column in measured.items()}
    instruments = {"", *(lane.instrument for lane in lanes)}
    content_rules = _MIRNA_RULES if mirna else _MRNA_RULES
    ligation_rules = [_LIGATION_RULE] if _LIGATION_RULE.metric in measured else []
    rules = [
        # A panel with two housekeepers cannot show three.
        replace(rule, min=min(3, int(housekeepers.sum()) or 3))
        if rule.metric == "hk_detected"
        else rule
        for rule in (*_LANE_RULES, *content_rules, *ligation_rules)
        if rule.applies_to in instruments
    ]
    checks = check_counts(
        run,
        replace(inputs, limits=_inherit_housekeeping_level(inputs.limits)),
        metrics,
        rules,
        blank_rule_names=_BLANK_RULE_NAMES,
        measure_against_passed=lambda passed: _compute_scaling_factors(measured, passed),
        not_evaluable_reasons=_MISSING_METRIC_REASONS,
    )
    duplicate_findings = {
        name: _make_duplicate_lane_finding(name, names)
        for names in find_duplicate_lanes(run.samples)
        for name in names
    }
    verdicts = tuple(
        verdict.add_findings(
            *map(_make_scanner_finding, lane.messages), duplicate_findings.get(verdict.sample)
        )
        for verdict, lane in zip(checks.verdicts, lanes, strict=True)
    )
    return replace(checks, verdicts=verdicts)


def _inherit_housekeeping_level(limits: Mapping[str, Limit]) -> dict[str, Limit]:
    """Default the signal rules to `warn` if the housekeeper rule is `warn` or `off`."""
    inherited = dict(limits)
    if limits.get(_HOUSEKEEPING_RULE.name, Limit()).level in ("warn", "off"):
        for name in (SIGNAL.name, _HOUSEKEEPER_SIGNAL.name):
            limit = limits.get(name, Limit())
            inherited[name] = Limit(min=limit.min, max=limit.max, level=limit.level or "warn")
    return inherited


def _make_duplicate_lane_finding(name: str, names: Sequence[str]) -> Finding:
    return Finding(
        "same_lane",
        "warn",
        f"it claims the same cartridge and lane as "
        f"{format_truncated_list((other for other in names if other != name), 2)}: "
        "a rescan, or a reused cartridge ID",
        "If it is a rescan, exclude one of them",
    )


def _make_scanner_finding(message: str) -> Finding:
    text = " ".join(message.lstrip(";").split()).rstrip(".")
    action = "Usable if the other checks pass; heed the scanner's message next time"
    return Finding("scanner_message", "warn", f"the scanner says: {text}", action)


def _compute_lane_metrics(lanes: Sequence[Lane]) -> dict[str, Sequence[Metric]]:
    fov_counted, fov_count, density = np.array(
        [(lane.fov_counted, lane.fov_count, lane.binding_density) for lane in lanes], dtype=float
    ).T
    return {
        "cartridge": [lane.cartridge for lane in lanes],
        "lane": [lane.number for lane in lanes],
        "instrument": [lane.instrument for lane in lanes],
        "fov_fraction": np.where(fov_count == 0, 0, divide_or_nan(fov_counted, fov_count)).tolist(),
        "binding_density": density.tolist(),
    }


def _compute_control_metrics(run: CountRun) -> dict[str, Floats]:
    """Compute the positive, negative and ligation control metrics of each lane."""
    negatives = select_columns(run.counts, run.probes.get_kind_mask(ProbeKind.NEGATIVE))
    positives = compute_row_geomeans(
        select_columns(run.counts, run.probes.get_kind_mask(ProbeKind.POSITIVE))
    )
    ladder = find_ladder_columns(run.probes)
    nan_column = np.full(len(run.samples), np.nan)
    ladder_counts = np.column_stack(
        [run.counts[:, ladder[letter]] if letter in ladder else nan_column for letter in "ABCDE"]
    )
    lod = compute_detection_limit(negatives)
    divisor = np.where(lod == 0, 0.5, lod)  # negatives can all be zero
    metrics = {
        "pos_r2": _compute_linearity(ladder_counts),
        "pos_e": ladder_counts[:, -1],
        "neg_mean": compute_row_means(negatives),
        "neg_sd": compute_row_sds(negatives),
        "lod": lod,
        "pos_e_over_lod": ladder_counts[:, -1] / divisor,
        "pos_geomean": positives,
    }
    if ligation_columns := [
        index for index, name in enumerate(run.probes.names) if name.startswith("LIG_POS")
    ]:
        metrics[_LIGATION_RULE.metric] = run.counts[:, ligation_columns].min(axis=1) / divisor
    return metrics


def _compute_content_metrics(
    run: CountRun, housekeepers: Mask, *, mirna: bool
) -> dict[str, Floats]:
    """Compute each lane's RNA content metrics: housekeeper level and detection rates."""
    targets = run.probes.get_kind_mask(ProbeKind.TARGET)
    measured = ~np.isnan(run.counts)
    detected = measured & ~find_within_negative_limit(run.counts, run.probes)
    housekeeping_geomean = compute_row_geomeans(select_columns(run.counts, housekeepers))
    background = compute_background(run.counts, run.probes)
    if targets.sum() >= MIN_PROBES_FOR_ESTIMATE:  # a smaller panel's lowest genes may be expressed
        baselines = estimate_baselines(background, run.counts, run.probes)
        background = np.fmax(background, np.minimum(baselines, MAX_ESTIMATED_BACKGROUND))
    metrics = {
        "hk_geomean": housekeeping_geomean,
        "hk_over_background": housekeeping_geomean / np.maximum(background, MIN_BACKGROUND),
        "hk_detected": np.where(
            np.isnan(housekeeping_geomean), np.nan, detected[:, housekeepers].sum(axis=1)
        ),
        "detected_pct": 100
        * divide_or_nan((detected & targets).sum(1), (measured & targets).sum(1)),
    }
    if mirna:
        metrics["top_geomean"] = compute_row_geomeans(
            select_top_values(select_columns(run.counts, targets), MIRNA_TOP_COUNT)
        )
    return metrics


def _compute_linearity(ladder_counts: Floats) -> Floats:
    """Compute R² of log2 count against log2 concentration for POS_A to POS_E.

    Parameters
    ----------
    ladder_counts : Floats
        Counts of POS_A to POS_E (128 to 0.5 fM), one row per lane. A count of 0 is taken as
        0.5.

    Returns
    -------
    Floats
        The squared Pearson correlation; 0 for a constant series, NaN if a control is
        absent.
    """
    x = np.log2([POSITIVE_CONCENTRATIONS_FM[letter] for letter in "ABCDE"])
    x -= x.mean()
    y = np.log2(np.maximum(ladder_counts, 0.5))
    y -= y.mean(axis=1, keepdims=True)
    variance_product = (y**2).sum(axis=1) * (x**2).sum()
    return np.where(
        variance_product < 1e-12, 0, divide_or_nan((y * x).sum(axis=1) ** 2, variance_product)
    )


def _compute_scaling_factors(
    measured: Mapping[str, Floats], passed: Mask
) -> dict[str, Sequence[Metric]]:
    """Compute nSolver's scaling factors: the mean level over lanes / this lane's level.

    The level is the positive controls' geometric mean, or for content the housekeepers' (or
    top miRNAs') geometric mean divided by it. The vendor's mean includes failed lanes. The
    rules use the `_vs_passed` factors, whose mean covers only `passed` lanes, so that a
    failed lane changes no other lane's verdict. A factor needs at least two lanes.
    """
    positives = np.nan_to_num(measured["pos_geomean"], nan=1)
    levels = {
        "pos_factor": measured["pos_geomean"],
        "content_factor": measured["hk_geomean"] / positives,
    }
    if "top_geomean" in measured:
        levels["top_factor"] = measured["top_geomean"] / positives
    factors: dict[str, Sequence[Metric]] = {}
    for name, level in levels.items():
        for column, lane_levels in ((name, level), (f"{name}_vs_passed", level[passed])):
            finite_levels = lane_levels[np.isfinite(lane_levels)]
            factors[column] = divide_or_nan(
                finite_levels.mean() if len(finite_levels) > 1 else np.nan, level
            ).tolist()
    return factors
