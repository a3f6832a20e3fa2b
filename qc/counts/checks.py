"""The QC steps that all count platforms share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import replace
from typing import Literal

import msgspec
import numpy as np

from parsers.core.model import CountRun, Mask
from qc.counts.replicates import (
    REPLICATE_AGREEMENT,
    REPLICATE_NOT_EVALUABLE,
    compute_replicate_correlations,
)
from qc.counts.signal import (
    BLANK_RULES,
    NEGATIVE_OUTLIER,
    SIGNAL,
    Metrics,
    label_negative_outliers,
    measure_signal,
)
from qc.rules import (
    Checks,
    Limit,
    Overrides,
    Rule,
    apply_limits,
    evaluate_rules,
    find_passing_samples,
)

COUNT_RULES = (SIGNAL, NEGATIVE_OUTLIER, *BLANK_RULES, REPLICATE_AGREEMENT)
_NOT_EVALUABLE_REASONS = {
    SIGNAL.metric: "the sample has no target probes",
    NEGATIVE_OUTLIER.metric: "it takes four or more negative controls",
    REPLICATE_AGREEMENT.metric: REPLICATE_NOT_EVALUABLE,
}


class CountCheckInputs(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that a count platform's check function receives with the run."""

    limits: Mapping[str, Limit]  # the assay's [qc] table, by rule name
    overrides: Overrides
    blanks: Collection[str]  # the names of the samples that have the role ntc
    specimens: Mapping[str, str]  # by sample name, the key that technical replicates share
    housekeepers: Mask  # one value per probe
    is_mirna: bool  # a miRNA panel without housekeepers, which is normalized by its content
    htg_profile: Literal["htp", "ant"] | None  # the assay's `profile`


def check_counts(
    run: CountRun,
    inputs: CountCheckInputs,
    metrics: Metrics,
    rules: Sequence[Rule],
    *,
    blank_rule_names: Collection[str] = (),
    measure_against_passed: Callable[[Mask], Metrics] = lambda _passed: {},
    not_evaluable_reasons: Mapping[str, str] = {},
) -> Checks:
    """Apply a platform's `rules` and the shared ones.

    Of `rules`, only those in `blank_rule_names` apply to a blank. `measure_against_passed` gets
    the mask of passed samples without the blanks, and returns the metrics that depend on them.
    """
    samples = [sample.name for sample in run.samples]
    limits, overrides = inputs.limits, inputs.overrides
    blanks = np.array([name in inputs.blanks for name in samples], dtype=np.bool_)
    rna_rule_names = {rule.name for rule in (*rules, SIGNAL)}.difference(blank_rule_names)
    signal_metrics, signal_rules = measure_signal(run, blanks)
    metrics = metrics | signal_metrics
    rules = apply_limits((*rules, *signal_rules), limits)

    def find_passed() -> Mask:
        passes = find_passing_samples(samples, metrics, rules, overrides)
        return np.array(passes, dtype=np.bool_) & ~blanks

    passed = find_passed()
    specimens = [inputs.specimens.get(name, "") for name in samples]
    correlations = compute_replicate_correlations(run, specimens, passed.tolist())
    if any(value is not None for value in correlations):
        metrics[REPLICATE_AGREEMENT.metric] = correlations
        rules = (*rules, *apply_limits([REPLICATE_AGREEMENT], limits))
        passed = find_passed()  # an assay may set that rule's level to "fail"
    metrics |= measure_against_passed(passed)
    reasons = {**_NOT_EVALUABLE_REASONS, **not_evaluable_reasons}
    verdicts = list(evaluate_rules(samples, metrics, rules, reasons))
    for row in np.flatnonzero(blanks).tolist():
        findings = tuple(f for f in verdicts[row].findings if f.rule not in rna_rule_names)
        verdicts[row] = replace(verdicts[row], findings=findings)
    return Checks(verdicts=label_negative_outliers(run, verdicts), rules=tuple(rules))
