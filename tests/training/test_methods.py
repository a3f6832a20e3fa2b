"""Check each method's steps against plain loops, scipy, scikit-learn or its paper."""

import itertools
from copy import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.svm import SVC

from assayproc.signatures.catalog import load_signature
from assayproc.signatures.model import format_signature_toml
from assayproc.signatures.scoring import score_samples
from assayproc.stats.cox import fit_cox
from assayproc.training import lasso, t_test
from assayproc.training.housekeepers import choose_housekeepers
from assayproc.training.methods import balanced, cox_index, svm_rfe
from assayproc.training.train import RESPONSE_CAVEAT
from assayproc.validation.outcomes import parse_follow_up
from parsers.core.errors import InputError
from tests.training.builders import (
    compute_score_array,
    simulate_survival,
    simulate_two_classes,
    train_quickly,
)


def test_t_statistics_and_p_values_match_scipy():
    values = simulate_two_classes()[0].values
    positive, held_out = np.arange(60) % 2 == 0, np.arange(60) % 7 == 0
    expected = stats.ttest_ind(values[positive & ~held_out], values[~positive & ~held_out])
    ((_, t),) = t_test.compute_t_statistics(values, positive, [held_out])
    assert_allclose(t, expected.statistic)
    assert_allclose(t_test.compute_minus_log10_p(t, 49), -np.log10(expected.pvalue), atol=1e-4)


def test_log_p_is_finite_beyond_underflow():
    # R: -(pt(-80, 1000, log.p = TRUE) + log(2)) / log(10)
    assert t_test.compute_minus_log10_p(np.array([80.0]), 1000)[0] == pytest.approx(
        436.18257, rel=1e-5
    )


def test_centroids_are_class_means_and_band_is_sd_of_absolute_scores():
    matrix, rows = simulate_two_classes()
    signature = train_quickly("centroid", matrix, rows)
    first = matrix.values[:, 0]
    assert_allclose(signature.model.centroids["G0"], [first[::2].mean(), first[1::2].mean()])
    band = np.abs(compute_score_array(signature, matrix)).std(ddof=1)
    assert_allclose(signature.calls.indeterminate, [-band, band])


def search_exhaustively(values, positive, is_up, size):
    """The paper's steps 4 to 6, one candidate at a time."""

    def to_unit_vector(vector):
        return (vector - vector.mean()) / np.linalg.norm(vector - vector.mean())

    candidates = []
    for free_genes in itertools.combinations(range(size, len(is_up)), size):
        genes = [*range(size), *free_genes]
        if is_up[genes].sum() == size:
            x = values[:, genes]
            weights = to_unit_vector(x[positive].mean(axis=0)) - to_unit_vector(
                x[~positive].mean(axis=0)
            )
            correct = (np.array([np.corrcoef(row, weights)[0, 1] for row in x]) >= 0) == positive
            rates = [Fraction(int(correct[c].sum()), int(c.sum())) for c in (positive, ~positive)]
            candidates.append(
                (int((~correct).sum()), abs(rates[0] - rates[1]), sum(genes), tuple(genes))
            )
    return candidates


@pytest.mark.parametrize(("size", "seed"), [(2, 0), (2, 1), (3, 2), (3, 3), (4, 4)])
def test_balanced_search_matches_exhaustive_loop(size, seed, monkeypatch):
    monkeypatch.setattr(balanced, "_BATCH_SIZE", 4)  # so that later batches are pruned
    rng = np.random.default_rng(seed)
    positive, is_up = np.arange(70) < 45, rng.permutation(12) < 6
    values = 8 + rng.normal(size=(70, 12)) + 1.3 * np.outer(positive - 0.5, np.where(is_up, 1, -1))
    candidates = search_exhaustively(values, positive, is_up, size)
    best = balanced.GeneSetSearch(values, positive, is_up).find_best(size, depth=12)
    assert balanced.count_candidates(is_up, size, depth=12) == len(candidates)
    assert (best.errors, best.rank_sum) == (min(candidates)[0], min(candidates)[2])
    assert best.genes in [
        genes for *merit, genes in candidates if tuple(merit) == min(candidates)[:3]
    ]


def test_search_depth_is_largest_within_candidate_cap():
    is_up = np.arange(200) % 2 == 0
    # Two of the top four go each way, which leaves C(depth - 2, 2) squared.
    assert balanced.count_candidates(is_up, 4, 12) == 45**2
    assert balanced.find_max_depth(is_up, 4, 45**2) == 12
    assert balanced.find_max_depth(is_up, 4, 45**2 - 1) == 11


def test_balanced_weights_sum_to_zero_and_ties_prefer_fewer_genes():
    signature = train_quickly("balanced", *simulate_two_classes(effect=9))
    assert sorted(signature.model.weights.values()) == pytest.approx([-(2**0.5), 2**0.5])


def test_balanced_search_rejects_gene_pair_with_equal_order_in_both_classes():
    rng, positive = np.random.default_rng(0), np.arange(100) < 95
    for _ in range(20):
        values = rng.normal([12, 5], size=(100, 2)) + np.outer(positive, [1, -1])
        search = balanced.GeneSetSearch(values, positive, is_up=np.array([True, False]))
        assert search.find_best(1, depth=1).errors == 100


def test_lasso_satisfies_optimality_conditions():
    matrix, rows = simulate_survival()
    months, died = parse_follow_up(rows, "os_months", "os_event")
    z = stats.zscore(matrix.values[:, 4:16])
    sparse, unpenalized = lasso.compute_lasso_path(months, died == 1, z, np.array([0.08, 0]))
    assert_allclose(unpenalized, fit_cox(months, died == 1, z).coefficients, atol=1e-4)

    risk_sets = lasso.RiskSets(months, died == 1)
    slope = risk_sets.compute_derivatives(z[risk_sets.order] @ sparse, z[risk_sets.order].T)[
        1
    ] / len(z)
    assert 0 < np.count_nonzero(sparse) < 12
    assert_allclose(slope[sparse != 0], 0.08 * np.sign(sparse[sparse != 0]), atol=1e-4)
    assert (np.abs(slope[sparse == 0]) < 0.08).all()


def test_clustering_recovers_correlated_blocks():
    rng = np.random.default_rng(0)
    block = np.repeat(np.arange(6), [20, 15, 10, 8, 1, 1])
    values = rng.normal(size=(200, 6))[:, block] + 0.4 * rng.normal(size=(200, 55))
    clusters = [cluster.tolist() for cluster in cox_index.find_largest_clusters(values, 4)]
    assert [sorted(set(block[c]) - {4, 5}) for c in clusters] == [[0], [1], [2], [3]]


def test_clinical_index_matches_cox_fit_of_age_sex_and_stage():
    matrix, rows = simulate_survival()
    age, sex, stage = train_quickly("cox-index", matrix, rows, index="clinical").model.covariates
    months, died = parse_follow_up(rows, "os_months", "os_event")
    terms = [
        [float(r["age"]), r["sex"] == "M", r["stage"] == "IB", r["stage"] == "IIIA"]
        for r in rows.values()
    ]
    assert_allclose(
        [age.weight, sex.levels["male"], stage.levels["IB"], stage.levels["IIIA"]],
        fit_cox(months, died == 1, np.array(terms)).coefficients,
    )


def test_rare_stage_gets_no_term():
    matrix, rows = simulate_survival()
    rows["S000"]["stage"] = "IV"
    signature = train_quickly("cox-index", matrix, rows, index="clinical")
    assert [not r.call for r in score_samples(matrix, [signature], annotations=rows)[:2]] == [1, 0]


def test_composite_outperforms_clinical_index_and_splits_at_median(tmp_path):
    matrix, rows = simulate_survival()
    clinical, composite = (
        train_quickly("cox-index", matrix, rows, index=i) for i in ("clinical", "composite")
    )
    assert composite.performance[0].value > clinical.performance[0].value + 0.1
    (tmp_path / "both.toml").write_text(format_signature_toml(composite), encoding="utf-8")
    results = score_samples(matrix, [load_signature(tmp_path / "both.toml")], annotations=rows)
    assert [row.call for row in results].count("high risk") == 60


def test_svm_fitted_near_margin_matches_full_fit():
    z = stats.zscore(simulate_two_classes(100, genes=12, effect=0.8)[0].values)
    positive = (np.arange(100) % 2 == 0) & (np.arange(100) > 20)
    expected = SVC(kernel="linear", class_weight="balanced", tol=1e-6).fit(z, positive)
    weights, intercept, _ = svm_rfe.fit_svm(z, positive, 1.0, near_margin=np.arange(100) > 90)
    assert_allclose([*weights, intercept], [*expected.coef_[0], *expected.intercept_], atol=0.01)


def test_elimination_rounds_follow_schedule_and_include_required_size():
    assert svm_rfe.list_round_sizes(1000, 0.1)[:4] == [1000, 900, 810, 729]
    assert svm_rfe.list_round_sizes(5, 0) == [5, 4, 3, 2, 1]
    assert svm_rfe.list_round_sizes(16, 0.5, required_size=5) == [16, 8, 5, 4, 2, 1]


def test_gene_count_follows_array_and_panel_rules():
    sizes = list(range(9, 0, -1))
    aucs = np.array([0.80, 0.80, 0.83, 0.84, 0.84, 0.84, 0.83, 0.795, 0.79])
    assert svm_rfe.choose_size(sizes, aucs, filtered=True) == 2
    assert svm_rfe.choose_size(sizes, aucs, filtered=False) == 5


def test_svm_cutoff_is_lowered_to_target_sensitivity():
    signature = train_quickly("svm-rfe", *simulate_two_classes(200, genes=12, effect=0.5))
    matrix, _ = simulate_two_classes(1000, genes=12, effect=0.5, seed=1)
    assert signature.calls.cutoff < 0
    sensitivity = np.mean(compute_score_array(signature, matrix)[::2] > signature.calls.cutoff)
    assert sensitivity == pytest.approx(0.9, abs=0.06)


def test_housekeepers_pass_all_limits_and_are_sorted_by_cv():
    deviations = np.tile([-1.0, 1.0], 10)[:, None]
    # Passes; lower CV; linear CV 28%; log2 CV 2.6%; under five times the background.
    log2 = np.array([12, 11, 20, 8, 6]) + deviations * [0.2, 0.1, 0.4, 0.2, 0.01]
    assert choose_housekeepers(log2, 2, background=20).tolist() == [1, 0]
    with pytest.raises(InputError, match="only 2 genes qualify"):
        choose_housekeepers(log2, 3, background=20)


@pytest.mark.parametrize("scaling", [{"housekeepers": 2}, {"quantile": True}])
def test_normalized_svm_score_is_independent_of_rna_input(scaling):
    matrix, rows = simulate_two_classes()
    matrix.values[:, -2:] = 12 + matrix.values[:, -2:] / 20
    signature = train_quickly("svm-rfe", matrix, rows, **scaling)
    doubled = replace(matrix, values=matrix.values + 1)
    assert_allclose(
        compute_score_array(signature, doubled), compute_score_array(signature, matrix), atol=1e-9
    )
    assert np.mean((compute_score_array(signature, matrix) > 0) == (np.arange(60) % 2 == 0)) > 0.9


@pytest.mark.parametrize(
    ("outcome", "first", "call", "count"),
    [("prognosis", 0, "high risk", 48), ("response", 1, "responder", 60)],
)
def test_superpc_cutoff_is_at_published_percentile(outcome, first, call, count):
    matrix, rows = simulate_survival(240)
    signature = train_quickly("superpc", matrix, rows, outcome=outcome)
    assert [row.call for row in score_samples(matrix, [signature])[first::2]].count(call) == count
    assert (RESPONSE_CAVEAT in signature.notes) == (outcome == "response")


def test_superpc_handles_genes_in_one_direction():
    signature = train_quickly("superpc", *simulate_survival(240, directions=(1,)))
    assert signature.performance[0].value > 0.65


def test_superpc_excludes_gene_confounded_with_stage():
    matrix, rows = simulate_survival(600, genes=20)
    matrix.values[:, 19] = matrix.values[:, 19] / 9 + [8 + len(r["stage"]) for r in rows.values()]
    adjusted, unadjusted = (
        train_quickly("superpc", matrix, rows, covariates=c) for c in ([], ["none"])
    )
    assert (adjusted.training["genes_passing"], unadjusted.training["genes_passing"]) == (8, 9)


def test_response_model_adjusts_for_prognostic_group(tmp_path):
    matrix, rows = simulate_survival(240)
    path = tmp_path / "prognosis.toml"
    path.write_text(format_signature_toml(train_quickly("superpc", matrix, rows)), encoding="utf-8")
    unadjusted = train_quickly("superpc", matrix, rows, outcome="response")
    adjusted = train_quickly("superpc", matrix, rows, outcome="response", prognosis=str(path))
    assert adjusted.training["covariates"] == "age,sex,stage,risk_group"
    assert adjusted.training["genes_passing"] < unadjusted.training["genes_passing"]
