"""Properties that every training method must have."""

from copy import replace
from functools import cache

import numpy as np
import pytest

from assayproc.signatures.catalog import load_signature
from assayproc.signatures.model import format_signature_toml
from assayproc.signatures.scoring import score_samples
from assayproc.stats.survival import compute_concordance
from assayproc.training.options import METHODS
from assayproc.training.train import NO_BETTER_THAN_CHANCE
from assayproc.validation.outcomes import parse_follow_up
from tests.training.builders import (
    PLANTED_GENES,
    compute_score_array,
    simulate_cohort,
    simulate_two_classes,
    train_quickly,
)

every_method = pytest.mark.parametrize("method", METHODS)


@cache
def train_cached(method):
    return train_quickly(method, *simulate_cohort(method))


@every_method
def test_planted_signature_is_recovered_and_generalizes(method):
    signature = train_cached(method)
    model = signature.model
    weights = model.weights or {gene: a - b for gene, (a, b) in model.centroids.items()}
    total = sum(map(abs, weights.values()))
    # Even genes were planted up, and odd ones down.
    assert (
        sum(w * (-1) ** int(g[1:]) for g, w in weights.items() if g in PLANTED_GENES) > 0.7 * total
    )
    assert NO_BETTER_THAN_CHANCE not in signature.notes

    matrix, rows = simulate_cohort(method, seed=1)
    if signature.calls.positive == "LUAD":
        is_luad = [row["histology"] == "LUAD" for row in rows.values()]
        assert (
            np.mean((compute_score_array(signature, matrix) > signature.calls.cutoff) == is_luad)
            > 0.85
        )
    else:
        months, died = parse_follow_up(rows, "os_months", "os_event")
        assert (
            compute_concordance(months, died == 1, compute_score_array(signature, matrix))[0] > 0.7
        )


@every_method
def test_shuffled_labels_give_chance_performance(method):
    matrix, rows = simulate_cohort(method, genes=400)
    orders = (np.random.default_rng(seed).permutation(matrix.samples) for seed in range(3))
    shuffled = [
        train_quickly(method, matrix, dict(zip(o, rows.values(), strict=True))) for o in orders
    ]
    assert np.mean([s.performance[0].value for s in shuffled]) == pytest.approx(0.5, abs=0.1)
    assert sum(NO_BETTER_THAN_CHANCE in s.notes for s in shuffled) >= 2


def test_patient_replicates_do_not_leak_across_folds():
    matrix, rows = simulate_two_classes(30, genes=300, effect=0)
    copies = {f"{s}-{k}": {**row, "patient": s} for s, row in rows.items() for k in range(4)}
    matrix = replace(matrix, samples=tuple(copies), values=matrix.values.repeat(4, axis=0))
    rows_without_patient = {
        sample: {"histology": row["histology"]} for sample, row in copies.items()
    }
    assert train_quickly("centroid", matrix, rows_without_patient).performance[0].value > 0.95

    auc = train_quickly("centroid", matrix, copies).performance[0]
    assert auc.value < 0.7
    assert auc.n == 30


@every_method
def test_signature_round_trips_and_scores_single_sample_identically(method, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(format_signature_toml(train_cached(method)), encoding="utf-8")
    signature = load_signature(path)
    assert (signature.model, signature.calls) == (
        train_cached(method).model,
        train_cached(method).calls,
    )
    assert signature.origin == "trained"
    assert signature.citation.startswith("Not a published model")

    matrix, _ = simulate_cohort(method, seed=1)
    (single_score,) = score_samples(
        replace(matrix, samples=matrix.samples[:1], values=matrix.values[:1]), [signature]
    )
    assert single_score.call
    assert single_score == score_samples(matrix, [signature])[0]


@every_method
def test_training_is_independent_of_sample_order(method):
    matrix, rows = simulate_cohort(method)
    reversed_matrix = replace(matrix, samples=matrix.samples[::-1], values=matrix.values[::-1])
    assert train_quickly(method, reversed_matrix, rows) == train_cached(method)


def test_seed_determines_folds():
    matrix, rows = simulate_two_classes(effect=0.7)
    first, second = (train_quickly("centroid", matrix, rows, seed=seed) for seed in (1, 2))
    assert first.performance != second.performance


def test_trained_model_makes_no_call_on_other_platform():
    matrix, rows = simulate_two_classes()
    signature = train_quickly("centroid", replace(matrix, platform="htg"), rows)
    assert not any(r.call for r in score_samples(replace(matrix, platform="qpcr"), [signature]))


def test_model_trained_on_centered_data_accepts_centered_data():
    matrix, rows = simulate_two_classes()
    matrix = replace(matrix, values=matrix.values - matrix.values.mean(axis=0))
    assert all(row.call for row in score_samples(matrix, [train_quickly("balanced", matrix, rows)]))


def test_histology_absent_from_training_gets_no_call():
    matrix, _ = simulate_two_classes()
    rows = {"S000": {"histology": "SCLC"}, "S001": {"histology": "NSCLC"}}
    calls = [
        row.call for row in score_samples(matrix, [train_cached("centroid")], annotations=rows)
    ]
    assert calls[:2] == ["", "LUSC"]
