"""HTG EdgeSeq QC, by panel profile. No limit here is confirmed against a vendor's document."""

import re
from copy import replace
from typing import Literal

import numpy as np

from parsers.core.model import CountRun, Floats, Mask, ProbeKind
from qc.counts.checks import COUNT_RULES, CountCheckInputs, check_counts
from qc.counts.metrics import (
    MIN_PROBES_FOR_ESTIMATE,
    compute_row_means,
    compute_row_sums,
    divide_or_nan,
    get_analyte_mask,
    select_columns,
)
from qc.counts.signal import MEASURED_SOURCE, NEGATIVE_OUTLIER, Metrics
from qc.rules import Checks, Limit, Rule

type HtgProfile = Literal["htp", "ant"]

_HTGANALYZER_SOURCE = "HTGAnalyzer's defaults (doi:10.1016/j.compbiomed.2025.110772)"
_HTGQC_SOURCE = "the R package HTGQC"
_REPEAT_ACTION = "Repeat from new tissue or lysate"

_POSITIVE_SHARE_RULE = Rule(
    name="positive_share",
    metric="pos_pct",
    label="positive-control share (%)",
    max=4,
    strict=True,
    level="fail",
    source=_HTGANALYZER_SOURCE,
    cause="too little or poor RNA",
    action="Repeat with more tissue",
)
_NEGATIVE_SHARE_RULE = replace(
    _POSITIVE_SHARE_RULE,
    name="negative_share",
    metric="neg_pct",
    label="negative-control share (%)",
    max=0.045,
    cause="high background, as when the nuclease digestion is incomplete",
    action=_REPEAT_ACTION,
)
_DEPTH_RULE = replace(
    _POSITIVE_SHARE_RULE,
    name="depth",
    metric="target_reads",
    label="number of target reads",
    min=7_000_000,
    max=None,
    cause="the library was sequenced too shallowly",
    action="Sequence the library again",
)
_MEDIAN_RULE = replace(
    _DEPTH_RULE,
    name="median_count",
    metric="target_median",
    label="median target count",
    min=5,
    cause="too little or poor RNA",
    action=_REPEAT_ACTION,
)
# A sequenced background can be sparse: mostly zeros, and thousands of reads on a few probes.
_MEDIAN_WITHOUT_NEGATIVES = replace(
    _MEDIAN_RULE,
    cause="too little RNA to show a signal without the missing negative controls",
    action="Export the counts with their negative controls",
)
# Its `min` is set for each run, in proportion to the panel's size.
_PANEL_DEPTH = replace(_DEPTH_RULE, min=None, strict=False, source=MEASURED_SOURCE)
_MIN_READS_PER_TARGET = 100
PROFILES: dict[str, tuple[Rule, ...]] = {
    "htp": (
        _POSITIVE_SHARE_RULE,
        _DEPTH_RULE,
        _NEGATIVE_SHARE_RULE,
        replace(
            _NEGATIVE_SHARE_RULE,
            name="gdna_share",
            metric="gdna_pct",
            label="genomic DNA share (%)",
            max=0.02,
            cause="genomic DNA was not removed",
            action="Repeat with a new DNase treatment",
        ),
        replace(
            _NEGATIVE_SHARE_RULE,
            name="ercc_share",
            metric="ercc_pct",
            label="ERCC share (%)",
            max=0.025,
        ),
        _MEDIAN_RULE,
    ),
    "ant": (
        replace(_POSITIVE_SHARE_RULE, max=40, strict=False, source=_HTGQC_SOURCE),
        replace(
            _POSITIVE_SHARE_RULE,
            name="positive_share_high",
            max=10,
            strict=False,
            level="warn",
            source=_HTGQC_SOURCE,
        ),
        replace(_NEGATIVE_SHARE_RULE, max=10, strict=False, level="warn", source=_HTGQC_SOURCE),
        Rule(
            name="negative_deviation",
            metric="neg_z_vs_passed",
            label="negative controls' distance from the plate's mean (SD)",
            min=-2,
            max=2,
            level="warn",
            source=_HTGQC_SOURCE,
            cause="its background differs from that of the other samples",
            action="Look at its negative-control share: if that is low, the sample is usable",
        ),
        _PANEL_DEPTH,
    ),
}
# For a panel with no profile.
_RULES_WITHOUT_LIMITS = (
    *(
        replace(rule, max=None, strict=False, source="no limit unless the assay sets one")
        for rule in (_POSITIVE_SHARE_RULE, _NEGATIVE_SHARE_RULE)
    ),
    _PANEL_DEPTH,
)
# A well with no target reads has no CPM, whatever its panel.
_EMPTY_WELL_RULE = replace(
    _DEPTH_RULE, name="empty", min=0, source="arithmetic", cause="the well is empty"
)
RULES = (*PROFILES["htp"], *PROFILES["ant"], _EMPTY_WELL_RULE, *COUNT_RULES)

# Among n samples none can lie more than (n - 1) / sqrt(n) SD from their mean: under 2 up to n = 5.
_MIN_SAMPLES_FOR_Z = 6
_MISSING_METRIC_REASONS = {
    "pos_pct": "there are no positive controls, or no reads",
    "neg_pct": "there are no negative controls, or no reads",
    "gdna_pct": "there are no GDNA controls, or no reads",
    "ercc_pct": "there are no ERCC controls, or no reads",
    "neg_z_vs_passed": f"it takes {_MIN_SAMPLES_FOR_Z} samples of the plate that pass, and "
    "negatives that are not all zero",
}


def check_htg_samples(run: CountRun, inputs: CountCheckInputs) -> Checks:
    profile, profile_description = _resolve_profile(run, inputs.htg_profile)
    measured = _compute_metrics(run, profile)
    metrics: Metrics = {"well": [sample.well for sample in run.samples]}
    metrics |= {name: column.tolist() for name, column in measured.items()}
    target_count = int(get_analyte_mask(run.probes).sum())
    min_reads = _MIN_READS_PER_TARGET * target_count
    rules = [
        replace(rule, min=min_reads) if rule is _PANEL_DEPTH else rule
        for rule in (*PROFILES.get(profile, _RULES_WITHOUT_LIMITS), _EMPTY_WELL_RULE)
    ]
    has_negatives = run.probes.get_kind_mask(ProbeKind.NEGATIVE).any()
    if not has_negatives and profile != "htp" and target_count >= MIN_PROBES_FOR_ESTIMATE:
        rules.append(_MEDIAN_WITHOUT_NEGATIVES)

    def measure_deviations(passed: Mask) -> Metrics:
        if profile != "ant":
            return {}
        # HTGQC's z includes failed samples. The rule's excludes them, so they affect no verdict.
        total_reads = measured["total_reads"]
        return {
            "neg_z": _compute_negative_z_scores(run, total_reads, total_reads > 0).tolist(),
            "neg_z_vs_passed": _compute_negative_z_scores(
                run, total_reads, (total_reads > 0) & passed
            ).tolist(),
        }

    # Four ANT probes vary too much for a warning; the background still omits an outlier.
    limits = {NEGATIVE_OUTLIER.name: Limit(level="off"), **inputs.limits}
    checks = check_counts(
        run,
        replace(inputs, limits=limits),
        metrics,
        rules,
        measure_against_passed=measure_deviations,
        not_evaluable_reasons=_MISSING_METRIC_REASONS,
    )
    verdicts = checks.verdicts
    if not profile:
        reason = "no QC profile fits this panel's controls; an assay can name one (`profile`)"
        unchecked = [
            r.make_not_evaluable_finding(reason)
            for r in checks.rules
            if r.min is None and r.max is None
        ]
        verdicts = tuple(verdict.add_findings(*unchecked) for verdict in verdicts)
    return replace(checks, verdicts=verdicts, profile=profile_description)


def _resolve_profile(run: CountRun, assay_profile: HtgProfile | None) -> tuple[str, str]:
    """Return the assay's profile or else that of the negatives' names, and its description."""
    if assay_profile:
        return assay_profile, f"{assay_profile}, set by the assay"
    columns = np.flatnonzero(run.probes.get_kind_mask(ProbeKind.NEGATIVE))
    negatives = " ".join(run.probes.names[i] for i in columns).upper()
    if re.search(r"\bNC.\d", negatives):
        return "htp", "htp"
    if re.search(r"ANT\d", negatives):
        if re.search(r"immuno.?onc|\bpio\b", run.panel, re.IGNORECASE):
            return "ant", "ant"
        return "ant", "ant, borrowed from the Precision Immuno-Oncology panel"
    return "", "none"


def _compute_metrics(run: CountRun, profile: str) -> dict[str, Floats]:
    """Compute each sample's read totals, median target count and control shares.

    A share is 100 * control reads / target reads for profile `htp`, and 100 * control reads
    / total reads otherwise.
    """
    targets = select_columns(run.counts, get_analyte_mask(run.probes))
    total_reads, target_reads = compute_row_sums(run.counts), compute_row_sums(targets)
    negatives = run.probes.get_kind_mask(ProbeKind.NEGATIVE)

    def compute_share(controls: Mask) -> Floats:
        reads = compute_row_sums(select_columns(run.counts, controls)) if controls.any() else np.nan
        # Each profile's limits were set on its own denominator.
        return 100 * divide_or_nan(reads, target_reads if profile == "htp" else total_reads)

    metrics = {
        "total_reads": total_reads,
        "target_reads": target_reads,
        "target_median": np.nanmedian(targets, axis=1) if targets.size else total_reads * np.nan,
        "pos_pct": compute_share(run.probes.get_kind_mask(ProbeKind.POSITIVE)),
        "neg_pct": compute_share(negatives),
    }
    if profile == "htp":
        classes = np.array([name.upper() for name in run.probes.classes])
        metrics |= {
            "gdna_pct": compute_share(classes == "GDNA"),
            "ercc_pct": compute_share(classes == "ERCC"),
        }
    return metrics


def _compute_negative_z_scores(run: CountRun, total_reads: Floats, is_reference: Mask) -> Floats:
    """Compute the z-score of each sample's mean negative control log2 CPM, per plate.

    As in edgeR, log2 CPM = log2(1e6 * (count + p) / (reads + 2 p)), with the prior p = 2 *
    reads / mean reads of the reference samples. A plate is one input file.

    Parameters
    ----------
    run : CountRun
        Raw read counts.
    total_reads : Floats
        Each sample's total reads.
    is_reference : Mask
        The samples that define the plate's mean and SD.

    Returns
    -------
    Floats
        z-scores; NaN for a sample without reads, and for a plate with fewer than 6
        reference samples or no negative control reads among them.
    """
    negatives = select_columns(run.counts, run.probes.get_kind_mask(ProbeKind.NEGATIVE))
    plates = np.array([sample.file.sha256 for sample in run.samples])
    z = np.full(len(total_reads), np.nan)
    for plate in np.unique(plates):
        rows = (plates == plate) & (total_reads > 0)
        counts, reads, reference_mask = negatives[rows], total_reads[rows, None], is_reference[rows]
        if reference_mask.sum() >= _MIN_SAMPLES_FOR_Z and np.nansum(counts[reference_mask]):
            prior = 2 * reads / reads[reference_mask].mean()
            mean_log_cpm = compute_row_means(np.log2(1e6 * (counts + prior) / (reads + 2 * prior)))
            sd = np.full(len(mean_log_cpm), mean_log_cpm[reference_mask].std(ddof=1))
            z[rows] = divide_or_nan(mean_log_cpm - mean_log_cpm[reference_mask].mean(), sd)
    return z
