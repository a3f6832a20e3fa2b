"""Tables of the training methods on independent cohorts, a planted signal and shuffled labels."""

from copy import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cohorts import PublicCohort, load_cohort
from formatting import (
    TableRows,
    format_c_index,
    format_count,
    format_cox_term,
    format_hazard_ratio,
    format_hazard_ratio_per_sd,
    format_patient_counts,
    format_performance,
)

from assayproc.signatures.model import Signature
from assayproc.stats.classification import estimate_auc
from assayproc.stats.cox import fit_cox
from assayproc.training.options import METHODS, ClassOptions, make_options
from assayproc.training.train import NO_BETTER_THAN_CHANCE, train_signature

SHUFFLE_COUNT = 20
# Fewer repeats, so that 105 trainings take minutes.
FAST_OPTIONS: dict[str, dict[str, int]] = {
    "centroid": {"repeats": 10},
    "svm-rfe": {"repeats": 1},
    "cox-index": {"resamples": 20},
}


def _train_on_cohort(method: str, cohort: PublicCohort, **settings: Any) -> Signature:
    options = make_options(method, **settings)
    return train_signature(cohort.matrix, cohort.rows, options, name=method).signature


@cache
def train_superpc(cohorts_directory: Path, outcome: str) -> Signature:
    return _train_on_cohort(
        "superpc", load_cohort(cohorts_directory, "gse68465_subset"), outcome=outcome
    )


def build_superpc_training_table(cohorts_directory: Path) -> TableRows:
    yield "Outcome", "Patients", "Genes with P < 0.001", "Genes used", "Cross-validation"
    for outcome in "prognosis", "response":
        signature = train_superpc(cohorts_directory, outcome)
        facts = (signature.training[key] for key in ("patients", "genes_passing"))
        yield outcome, *facts, len(signature.genes), format_performance(signature.performance[0])


def build_superpc_trial_table(cohorts_directory: Path) -> TableRows:
    trial = load_cohort(cohorts_directory, "gse14814_subset")
    treated, luad = trial.match_values("chemo", "1"), trial.match_values("histology", "LUAD")
    prognosis, response = (
        train_superpc(cohorts_directory, "prognosis"),
        train_superpc(cohorts_directory, "response"),
    )
    index, responder = trial.compute_score_array(response), ~trial.is_above_cutoff(response)
    yield "Measure", "Patients (deaths)", "gse14814_subset", "The paper"
    survival, scores, high = (
        trial.get_survival(60),
        trial.compute_score_array(prognosis),
        trial.is_above_cutoff(prognosis),
    )
    for group_label, mask, paper in (
        ("untreated LUAD", ~treated & luad, "2.23 (1.46–3.50)"),
        ("all untreated", ~treated, ""),
    ):
        n = format_patient_counts(survival, mask)
        yield f"Prognosis, {group_label}: called high risk", n, format_count(high[mask]), ""
        yield (
            f"Prognosis, {group_label}: high against low",
            n,
            format_hazard_ratio(survival, high, mask),
            paper,
        )
        yield (
            f"Prognosis, {group_label}: per SD",
            n,
            format_hazard_ratio_per_sd(survival, scores, mask),
            "",
        )
    survival, all_patients = trial.get_survival(36), np.ones(len(treated), dtype=np.bool_)
    n = format_patient_counts(survival, all_patients)
    yield "Response: on the responder side", n, format_count(responder), "70 of 109"
    for cutoff_label, side in (
        ("Frozen cut-off", responder),
        ("Trial's median", index <= np.median(index)),
    ):
        for group_label, mask, paper in (
            ("responders", side, "0.23"),
            ("non-responders", ~side, "0.55"),
        ):
            hazard_ratio_text = format_hazard_ratio(survival, treated, mask)
            yield (
                f"{cutoff_label}: chemotherapy in {group_label}",
                format_patient_counts(survival, mask),
                hazard_ratio_text,
                paper,
            )
        cox = fit_cox(*survival, np.column_stack([treated, side, treated & side]))
        p_value_text = "" if cox.unbounded[2] else f", P = {cox.p_values[2]:.2f}"
        yield (
            f"{cutoff_label}: interaction",
            n,
            format_cox_term(cox, 2) + p_value_text,
            "not reported",
        )


def build_transfer_table(cohorts_directory: Path) -> TableRows:
    yield (
        *("Method", "Trained on", "Genes", "Cross-validation"),
        *("Tested on", "Ranking", "By the cut-off", "Calls made"),
    )
    for methods, sources, target in (
        (("centroid", "balanced", "svm-rfe"), ("gse30219_subset",), "gse14814_subset"),
        (("centroid", "balanced", "svm-rfe"), ("tcga_luad", "tcga_lusc"), "gse33532"),
        (("cox-index", "superpc"), ("gse68465_subset",), "gse31210_subset"),
        (("cox-index",), ("tcga_luad",), "beer2002"),
    ):
        source, test = (
            load_cohort(cohorts_directory, *sources),
            load_cohort(cohorts_directory, target).filter_samples(histology="LUAD,LUSC"),
        )
        for method in methods:
            signature = _train_on_cohort(method, source, genes=test.matrix.genes)
            scores, above = test.compute_score_array(signature), test.is_above_cutoff(signature)
            if issubclass(METHODS[method], ClassOptions):
                luad = test.match_values("histology", "LUAD")
                results = (
                    f"AUC {estimate_auc(scores, luad).value:.2f}",
                    f"{format_count(above == luad)} right",
                )
            else:
                c = format_c_index(test.get_survival(), scores, np.isfinite(test.get_survival()[0]))
                results = f"C-index {c}", f"{format_count(above)} high risk"
            cross_validation = format_performance(signature.performance[0])
            called = np.array([bool(row.call) for row in test.score_signature(signature)])
            yield (
                *(f"`{method}`", " + ".join(sources), len(signature.genes), cross_validation),
                *(target, *results, format_count(called)),
            )


def build_planted_signal_table(cohorts_directory: Path) -> TableRows:
    yield (
        *("Method", "Planted: genes used", "Of them planted", "Planted: cross-validation"),
        *("Shuffled: mean (SD)", "Shuffled: said to be chance"),
    )
    for method in METHODS:
        has_classes = issubclass(METHODS[method], ClassOptions)
        real = (
            load_cohort(cohorts_directory, "gse14814_subset").filter_samples(histology="LUAD,LUSC")
            if has_classes
            else load_cohort(cohorts_directory, "gse31210_subset")
        )
        shuffled = [_shuffle_samples(real, seed) for seed in range(SHUFFLE_COUNT)]
        nulls = [
            _train_on_cohort(method, cohort, **FAST_OPTIONS.get(method, {})) for cohort in shuffled
        ]
        values = np.array([signature.performance[0].value for signature in nulls])
        warned = np.array([NO_BETTER_THAN_CHANCE in signature.notes for signature in nulls])

        base = shuffled[0]
        marked = (
            base.match_values("histology", "LUAD")
            if has_classes
            else base.match_values("os_event", "1")
        )
        signal = base.matrix.values.copy()
        signal[:, :8] += 1.5 * signal[:, :8].std(axis=0) * np.outer(marked, [1, -1] * 4)
        cohort = PublicCohort(replace(base.matrix, values=signal), base.rows)
        planted_signature = _train_on_cohort(method, cohort, **FAST_OPTIONS.get(method, {}))
        yield (
            *(
                f"`{method}`",
                len(planted_signature.genes),
                len({*planted_signature.genes} & {*base.matrix.genes[:8]}),
            ),
            *(
                format_performance(planted_signature.performance[0]),
                f"{values.mean():.3f} ({values.std(ddof=1):.3f})",
            ),
            format_count(warned),
        )


def _shuffle_samples(cohort: PublicCohort, seed: int) -> PublicCohort:
    values = np.random.default_rng(seed).permutation(cohort.matrix.values)
    return PublicCohort(replace(cohort.matrix, values=values), cohort.rows)
