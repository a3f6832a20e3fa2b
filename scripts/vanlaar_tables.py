"""Tables of the indices that were re-derived after Van Laar 2012, beside the published figures."""

from pathlib import Path

import numpy as np
import vanlaar2012
from cohorts import label_cohort, load_cohort
from formatting import TableRows, format_count, format_performance, format_statistic
from msgspec import structs
from trainer_tables import train_superpc

from assayproc.signatures.catalog import load_signature
from assayproc.signatures.formulas import compute_gene_scores
from assayproc.signatures.gene_names import GeneIndex
from assayproc.signatures.model import Population
from assayproc.training.cross_validation import classify_with_gene_subsets
from assayproc.training.dataset import FitResult
from assayproc.training.loading import prepare_training_input
from assayproc.training.options import SuperpcOptions
from assayproc.validation.dataset import ValidationOptions

_HIGH_AGAINST_LOW = "hazard ratio, high risk against low risk"


def build_vanlaar_table(cohorts_directory: Path) -> TableRows:
    shipped = load_signature(vanlaar2012.NAME)
    first = vanlaar2012.train_on_tcga(cohorts_directory, ("beer2002",), ("stage=I,II,III",))
    trials = [*((name, shipped) for name in vanlaar2012.TEST_COHORTS), ("beer2002", first)]
    options = ValidationOptions(
        censor_at=vanlaar2012.HORIZON_MONTHS, adjust=("age", "sex", "stage"), subgroups=("stage=I",)
    )
    results, statistics = [], []
    for name, signature in trials:
        cohort = vanlaar2012.load_test_cohort(cohorts_directory, name)
        results.append(vanlaar2012.evaluate_prognosis(signature, cohort))
        statistics.append(cohort.validate_signatures([signature], options)[signature.name])
    labels = map(label_cohort, vanlaar2012.TEST_COHORTS)
    yield "Measure", *labels, "First candidate, on beer2002", "The paper"
    yield "Genes", *(len(signature.genes) for _, signature in trials), 160
    yield "Cross-validation in TCGA", *(format_performance(s.performance[0]) for _, s in trials), ""
    yield "Called high risk", *(format_count(each.high_risk) for each in results), "90 of 264"
    yield (
        "**Criterion met**",
        *("yes" if each.meets_criterion else "**no**" for each in results),
        "",
    )
    for label, subgroup, measure, paper in (
        ("Hazard ratio, high against low", "", _HIGH_AGAINST_LOW, "2.23 (1.46–3.50)"),
        ("The same, adjusted", "", f"adjusted {_HIGH_AGAINST_LOW}", "2.80 (1.83–4.28)"),
        ("Hazard ratio per SD", "", "hazard ratio per SD", ""),
        ("C-index", "", "C-index", ""),
        ("AUC at 24 months", "", "AUC at 24", "0.74 (0.67–0.80)"),
        ("AUC at 36 months", "", "AUC at 36", "0.66 (0.59–0.71)"),
        ("Stage I, AUC at 24 months", "stage=I", "AUC at 24", "0.74"),
        ("Stage I, AUC at 60 months", "stage=I", "AUC at 60", "0.66"),
    ):
        yield label, *(format_statistic(s.get((subgroup, measure))) for s in statistics), paper


def build_vanlaar_genes_table(cohorts_directory: Path) -> TableRows:
    signature, tcga = load_signature(vanlaar2012.NAME), load_cohort(cohorts_directory, "tcga_luad")
    assert signature.calls
    options = SuperpcOptions(genes=signature.genes)
    dataset = prepare_training_input(tcga.matrix, tcga.rows, options).dataset
    values, minimum = dataset.get_gene_values(signature.genes), signature.required_gene_count
    fitted = FitResult(model=signature.model, cutoff=signature.calls.cutoff)
    expected = np.sign(compute_gene_scores(fitted.model, values) - fitted.cutoff)
    yield "Genes kept", "Count", "Same side of the cut-off", "Gets a call"
    for count in 400, minimum, 200, 100, 50:
        sides = classify_with_gene_subsets(values, fitted, count, np.random.default_rng(0))
        agreement = np.quantile((sides == expected).mean(axis=1), 0.05)
        yield "At random", count, f"{agreement:.1%}", "yes" if count >= minimum else "no"
    for name in "gse10072", "beer2002", "htg_gse162520":
        index = GeneIndex(load_cohort(cohorts_directory, name).matrix.genes)
        is_kept = np.array(list(map(bool, index.find_columns(signature.genes))))
        scores = compute_gene_scores(fitted.model, np.where(is_kept, values, np.nan))
        agreement = (np.sign(scores - fitted.cutoff) == expected).mean()
        count = int(is_kept.sum())
        yield f"Those of {name}", count, f"{agreement:.1%}", "yes" if count >= minimum else "no"


def build_response_table(cohorts_directory: Path) -> TableRows:
    """Apply the criterion of vanlaar2012.py to all of the trial, whatever the histology."""
    trial = load_cohort(cohorts_directory, "gse14814_subset")
    signature = train_superpc(cohorts_directory, "response")
    options = ValidationOptions(censor_at=36, adjust=("age", "sex", "stage", "histology"))
    unrestricted = structs.replace(signature, population=Population())
    statistics = trial.validate_signatures([unrestricted], options)[signature.name]
    in_responders, in_others, inverse_interaction = (
        statistics.get(("", f"adjusted {measure}"))
        for measure in (
            "hazard ratio of chemo, responder",
            "hazard ratio of chemo, non-responder",
            "interaction of chemo with non-responder",
        )
    )
    is_responder = ~trial.is_above_cutoff(signature)
    meets_criterion = (
        vanlaar2012.has_two_groups(is_responder)
        and in_responders
        and (in_responders.high or 1) < 1
        and inverse_interaction
        and (inverse_interaction.low or 1) > 1
    )
    yield "Measure", "Trained on gse68465_subset", "The paper"
    yield "Called responder", format_count(is_responder), "70 of 109"
    yield "Chemotherapy in responders, adjusted", format_statistic(in_responders), "0.23"
    yield "Chemotherapy in non-responders, adjusted", format_statistic(in_others), "0.55"
    yield "Interaction, adjusted", format_statistic(inverse_interaction), "not reported"
    yield "**Criterion met**", "yes" if meets_criterion else "**no**", ""
