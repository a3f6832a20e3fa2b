from copy import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assayproc.signatures.catalog import load_catalog, load_signature
from assayproc.signatures.model import Calls, Correlation, Gate, Linear, Quantiles, Signature
from assayproc.signatures.reasons import create_reason
from assayproc.signatures.sample_state import SampleState
from assayproc.signatures.scoring import score_samples
from parsers.core.errors import InputError
from tests.signatures.builders import (
    HAMANEH_GENES,
    LUAD,
    LUSC,
    MPI_COHORT,
    MPI_GENES,
    make_matrix,
    score_sample,
)

NAN = float("nan")
HIGH_LOW = Calls(positive="high", negative="low", cutoff=0)


def score_mpi(z, row=None, *, undetected=(), name="gentles2015-mpi", keeps_value=False):
    levels = {gene: 8 + 2 * z.get(gene, 0) for gene in MPI_GENES}
    values = [NAN if g in undetected and not keeps_value else v for g, v in levels.items()]
    bounds = [level if gene in undetected else NAN for gene, level in levels.items()]
    return score_sample(name, MPI_GENES, values, row, bounds=bounds, cohorts=[MPI_COHORT])


def test_hamaneh_matches_worked_examples():
    adeno, squamous = (
        score_sample("hamaneh2022", HAMANEH_GENES, values) for values in (LUAD, LUSC)
    )
    assert (adeno.score, adeno.call) == (pytest.approx(0.880325, abs=1e-6), "LUAD")
    assert (squamous.score, squamous.call) == (pytest.approx(-0.948817, abs=1e-6), "LUSC")
    assert (adeno.borderline, adeno.genes_used, adeno.note) == (False, 8, "")
    assert "adenocarcinoma or squamous" in adeno.assumes
    assert adeno.use == "research use only"


def test_correlation_omits_missing_gene():
    result = score_sample("hamaneh2022", HAMANEH_GENES, (5, 4, 6, 7, 10, 11, NAN, 13))
    assert result.score == pytest.approx(0.897436, abs=1e-6)
    assert (result.call, result.genes_used, result.genes_missing) == ("LUAD", 7, "C9orf152")


def test_too_few_genes_give_score_without_call():
    assert score_sample("hamaneh2022", HAMANEH_GENES[1:7], LUAD[1:7]).call == "LUAD"
    result = score_sample("hamaneh2022", HAMANEH_GENES[1:6], LUAD[1:6])
    assert (result.score > 0, result.call, result.assumes) == (True, "", "")
    assert "5 of 8 genes were measured, and a call needs 6" in result.note
    assert score_sample("hamaneh2022", HAMANEH_GENES[3:5], LUAD[3:5]).score is None
    assert score_sample("krt5-agr2", ["AGR2"], [9]).score is None


def test_constant_sample_has_no_score():
    result = score_sample("hamaneh2022", HAMANEH_GENES, [7.1] * 8)
    assert (result.score, result.call) == (None, "")


def test_call_near_cutoff_is_marked_borderline():
    result = score_sample("hamaneh2022", HAMANEH_GENES, (8, 8, 8, 12, 8, 8, 8, 8))
    assert -0.1 < result.score < 0
    assert (result.call, result.borderline) == ("LUSC", True)


def test_linear_and_ct_scales_score_like_log2():
    for scale, values in (("linear", 2.0 ** np.array(LUAD)), ("ct", 38 - np.array(LUAD))):
        result = score_sample("hamaneh2022", HAMANEH_GENES, values, scale=scale)
        assert (result.score, result.call) == (pytest.approx(0.880325, abs=1e-6), "LUAD")


@pytest.mark.parametrize(
    ("scale", "values", "expected_text"),
    [
        ("log2", 38 - np.array(LUAD), "--scale ct"),
        ("log2", 2.0 ** np.array(LUAD), "--scale linear"),
        ("log2", 2.0 ** (np.array(LUAD) - 11), "--scale linear"),
        ("log2", (-0.5, -1.1, 0.2, -0.3, 0.9, 1.4, 0.1, 0.7), "z-scores"),
        ("linear", LUAD, "--scale log2"),
        ("linear", 38 - np.array(LUAD), "--scale ct"),
        ("linear", (0.5, 0.3, 1.2, 0.8, 2.1, 3.0, 1.0, 1.6), "ΔΔCt"),
        ("ct", LUAD, "--scale log2"),
        ("ct", 2.0 ** np.array(LUAD), "--scale linear"),
    ],
)
def test_sample_on_wrong_scale_gets_no_score(scale, values, expected_text):
    result = score_sample("hamaneh2022", HAMANEH_GENES, values, scale=scale)
    assert (result.score, result.call) == (None, "")
    assert expected_text in result.note


def test_matrix_on_wrong_scale_is_rejected():
    matrix = make_matrix(HAMANEH_GENES, *[38 - np.array(LUAD)] * 5, LUAD)
    with pytest.raises(InputError, match=r"of 6 samples .* --scale ct"):
        score_samples(matrix, [load_signature("hamaneh2022")])


def test_delta_ct_declared_as_log2_is_rejected():
    minus_delta_ct = np.array([LUAD, LUSC] * 3) - 15
    signatures = [load_signature("hamaneh2022")]
    called = score_samples(make_matrix(HAMANEH_GENES, *minus_delta_ct), signatures)
    assert [row.call for row in called] == ["LUAD", "LUSC"] * 3
    with pytest.raises(InputError, match="use --scale dct"):
        score_samples(make_matrix(HAMANEH_GENES, *-minus_delta_ct), signatures)


def score_with_floor(floor, signature, genes, values):
    """Score among enough genes at one lowest value to form a floor, as in expression.csv."""
    others = {f"G{i}": floor if i < 10 else 12 for i in range(30)}
    return score_sample(
        signature, (*genes, *others), (*values, *others.values()), cohorts=[MPI_COHORT]
    )


@pytest.mark.parametrize("floor", [0, 3.3])
def test_genes_at_detection_floor_give_no_call(floor):
    assert score_with_floor(floor, "krt5-agr2", ["KRT5", "AGR2"], [floor, floor]).call == ""
    assert score_with_floor(floor, "krt5-agr2", ["KRT5", "AGR2"], [floor, 9]).call == "LUAD"


@pytest.mark.parametrize(
    ("floor", "slc2a1", "score", "call"),
    [(4, 14, 7, ""), (4, 8, -8, "low risk"), (0, 16, 4, "high risk")],
)
def test_gene_at_nonzero_floor_is_treated_as_bound(floor, slc2a1, score, call):
    result = score_with_floor(
        floor, "gentles2015-mpi", MPI_GENES, (slc2a1, 8, 8, floor, 8, 8, 8, 8, 8)
    )
    assert (result.score, result.call) == (score, call)


def test_pipeline_values_skip_scale_check():
    assert score_sample("krt5-agr2", ["KRT5", "AGR2"], [-2, 1], state=SampleState()).call == "LUAD"


def test_undetected_genes_are_used_unless_all_are_undetected():
    squamous_markers_absent = (40, 40, 40, 40, 26, 25, 28, 23)
    result = score_sample("hamaneh2022", HAMANEH_GENES, squamous_markers_absent, scale="ct")
    assert (result.call, result.genes_used) == ("LUAD", 8)
    assert "not detected" in result.note
    background = score_sample("hamaneh2022", HAMANEH_GENES, LUAD, bounds=LUAD)
    assert (background.call, "above background" in background.note) == ("", True)


def test_uniformly_late_cts_give_no_call():
    late = (38.9, 37.5, 39.1, 36.8, 35.4, 36.0, 37.2, 35.1)
    assert score_sample("hamaneh2022", HAMANEH_GENES, late, scale="ct").call == ""
    assert score_sample("hamaneh2022", HAMANEH_GENES, (*late[:7], 30), scale="ct").call == "LUAD"


def test_single_gene_barely_above_background_gives_no_call():
    bounds = [3.3] * 7 + [NAN]
    assert score_sample("hamaneh2022", HAMANEH_GENES, [3.3] * 7 + [3.6], bounds=bounds).call == ""
    assert score_sample("hamaneh2022", HAMANEH_GENES, [5] * 7 + [5.3]).call == ""
    assert score_sample("hamaneh2022", HAMANEH_GENES, [3.3] * 7 + [9], bounds=bounds).call == ""


@pytest.mark.parametrize(("count", "call"), [(1, ""), (2, ""), (3, "LUAD"), (4, "LUAD")])
def test_call_needs_a_third_of_the_genes_detected(count, call):
    values = [3.3] * (8 - count) + [9, 10, 11, 12][:count]
    row = score_sample(
        "hamaneh2022", HAMANEH_GENES, values, bounds=[3.3] * (8 - count) + [NAN] * count
    )
    assert (row.call, row.genes_used, row.genes_detected, row.score > 0) == (call, 8, count, True)
    assert [reason.code for reason in row.reasons] == ([] if call else ["too_few_detected"])


def test_zero_counts_are_not_detected_genes():
    others = [f"G{n}" for n in range(30)]
    row = score_sample("hamaneh2022", [*HAMANEH_GENES, *others], [0] * 7 + [9] + [0, 8, 12] * 10)
    assert (row.genes_used, row.genes_detected, row.call) == (8, 1, "")


def test_mpi_of_raw_ct_needs_its_housekeepers():
    cohort = msgspec.structs.replace(MPI_COHORT, means=dict.fromkeys(MPI_GENES, -28.0))
    row = score_sample("gentles2015-mpi", MPI_GENES, [27] * 9, scale="ct", cohorts=[cohort])
    assert [reason.code for reason in row.reasons] == ["needs_housekeepers"]


def test_mpi_from_ct_is_independent_of_rna_input():
    def score_cts(shift, prpf40a=33):
        cts = np.array([20, *[24] * 8, 31, prpf40a]) + shift
        genes = (*MPI_GENES, "AGPAT1", "PRPF40A")
        return score_sample("gentles2015-mpi", genes, cts, scale="ct", cohorts=[MPI_COHORT])

    assert (score_cts(0).score, score_cts(-3).score, score_cts(0).call) == (
        10,
        10,
        "high risk",
    )
    assert (score_cts(0, prpf40a=40).score, score_cts(0, prpf40a=40).call) == (None, "")


def test_zero_count_is_treated_as_undetected():
    result = score_sample(
        "hamaneh2022", HAMANEH_GENES, (0, 0, 2, 4, 256, 512, 128, 4096), scale="linear"
    )
    as_log2 = score_sample("hamaneh2022", HAMANEH_GENES, (0, 0, 1, 2, 8, 9, 7, 12))
    assert (result.score, result.call) == (as_log2.score, "LUAD")


@pytest.mark.parametrize(
    "row",
    [
        {"histology": "small cell"},
        {"histology": "banana"},
        {"diagnosis": "carcinoid"},
        {"tissue": "Normal lung"},
        {"sample_type": "Solid Tissue Normal"},
        {"role": "Positive control"},
    ],
)
def test_sample_outside_population_gets_score_without_call(row):
    result = score_sample("hamaneh2022", HAMANEH_GENES, LUAD, row)
    assert (result.score > 0, result.call, result.note[:8]) == (True, "", "No call:")


def test_mpi_requires_non_squamous_tumor_and_tumor_content():
    def get_call(**row):
        return score_mpi({"SLC2A1": 2}, row).call

    assert get_call() == get_call(histology="Adenocarcinoma", tumour_content="50%") == "high risk"
    assert get_call(tumor="1") == get_call(role="Patient") == "high risk"
    assert get_call(histology="SqCC") == get_call(histology="NSCLC") == ""
    assert (
        get_call(tumor_percent="0.3")
        == get_call(tumor="30")
        == get_call(tumor_percent="lots")
        == ""
    )


def test_gentles_indices_match_worked_examples():
    man, woman = {"age": "65", "sex": "M", "stage": "IB"}, {"age": "60", "sex": "F", "stage": "IA"}
    assert score_mpi({"SLC2A1": 1, "KRT6A": 0.5, "FCMR": -0.5}).score == 10
    high = score_mpi({"SLC2A1": 2}, man, name="gentles2015-crm")
    low = score_mpi({"TNIK": 2, "BCAM": 2}, woman, name="gentles2015-crm")
    assert (high.score, high.call) == (pytest.approx(2.409), "high risk")
    assert (low.score, low.call) == (pytest.approx(0.77), "low risk")
    assert score_mpi({}, man | {"tumor_percent": "20"}, name="gentles2015-crm").call == ""


def test_mpi_requires_reference_and_all_genes():
    without_reference = score_sample("gentles2015-mpi", MPI_GENES, [8] * 9)
    assert (
        without_reference.score,
        without_reference.call,
        "reference" in without_reference.note,
    ) == (None, "", True)
    incomplete = score_mpi({"KRT6A": NAN, "SLC2A1": 2})
    assert (incomplete.score, incomplete.call, incomplete.genes_missing) == (10, "", "KRT6A")


@pytest.mark.parametrize("keeps_value", [False, True])
def test_undetected_gene_allows_call_only_if_bound_is_decisive(keeps_value):
    def score_with_bounds(z, *genes):
        return score_mpi(z, undetected=genes, keeps_value=keeps_value)

    low = score_with_bounds({"KRT6A": -1}, "KRT6A")
    assert (low.score, low.call, "upper limit" in low.note) == (-4, "low risk", True)
    open_ended = score_with_bounds({"KRT6A": -1, "SLC2A1": 3}, "KRT6A")
    assert (open_ended.score, open_ended.call) == (11, "")
    assert "KRT6A not detected" in open_ended.note
    assert score_with_bounds({"FCMR": -2}, "FCMR").call == "high risk"
    assert score_with_bounds({"FCMR": -2, "KRT6A": -1}, "FCMR", "KRT6A").call == ""


def test_bound_propagates_to_composite_index():
    def get_crm_call(stage):
        row = {"age": "70", "sex": "M", "stage": stage}
        return score_mpi({"KRT6A": -1}, row, undetected=["KRT6A"], name="gentles2015-crm").call

    assert (get_crm_call("IA"), get_crm_call("IIB")) == ("low risk", "")


def test_sample_far_from_frozen_means_gets_no_call():
    assert score_mpi(dict.fromkeys(MPI_GENES, 3.5)).call == ""
    assert "GINS1: over 10 SDs" in score_mpi({"GINS1": 10.5}).note
    assert score_mpi({"GINS1": 4}).call == "high risk"


def test_no_call_and_required_columns_withhold_call():
    state = SampleState(reasons=(create_reason("lot_unbridged", detail="its lot is not bridged"),))
    held = score_sample("hamaneh2022", HAMANEH_GENES, LUAD, state=state)
    assert (held.score > 0, held.call, held.note) == (True, "", "No call: its lot is not bridged")
    for row, call in (({}, ""), ({"histology": "n/a"}, ""), ({"histology": "ADC"}, "LUAD")):
        assert (
            score_sample("hamaneh2022", HAMANEH_GENES, LUAD, row, required=["histology"]).call
            == call
        )


def score_with_gates(*gates, names=("gentles2015-crm", "hamaneh2022")):
    matrix = make_matrix((*HAMANEH_GENES, *MPI_GENES), (*LUAD, *[8] * 9), (*LUSC, *[8] * 9))
    row = {"age": "65", "sex": "M", "stage": "IB"}
    return score_samples(
        matrix,
        map(load_signature, names),
        annotations={"S1": row, "S2": row},
        cohorts=[MPI_COHORT],
        gates=[Gate(signature=name, on=on, calls=(call,)) for name, on, call in gates],
    )


def test_gate_on_index_applies_to_composite():
    scores = score_with_gates(("gentles2015-mpi", "hamaneh2022", "LUAD"))
    assert [row.call for row in scores] == ["high risk", "LUAD", "", "LUSC"]
    assert "hamaneh2022 called LUSC" in scores[2].note


@pytest.mark.parametrize(
    ("gates", "problem"),
    [
        ([("gentles-mpi", "hamaneh2022", "LUAD")], "no signature has that name"),
        ([("gentles2015-mpi", "krt5-agr2", "LUAD")], "not being scored"),
        ([("gentles2015-mpi", "hamaneh2022", "ADC")], "LUAD"),
        ([("hamaneh2022", "hamaneh2022", "LUAD")], "wait for each other"),
    ],
)
def test_invalid_gate_is_rejected(gates, problem):
    with pytest.raises(InputError, match=problem):
        score_with_gates(*gates)


def test_centroid_score_is_half_correlation_difference_with_band():
    calls = Calls(positive="LUAD", negative="LUSC", cutoff=0, indeterminate=(-0.17, 0.17))
    centroids = dict(zip(HAMANEH_GENES, zip(LUAD, LUSC, strict=True), strict=True))
    signature = Signature(name="two", model=Correlation(centroids=centroids), calls=calls)
    for values, call, favours in (
        (LUSC, "LUSC", ""),
        ((8, 8, 8, 12, 8, 8, 8, 9), "indeterminate", "LUSC"),
    ):
        result = score_sample(signature, HAMANEH_GENES, values)
        r = np.corrcoef([values, LUAD, LUSC])[0]
        assert result.score == pytest.approx((r[1] - r[2]) / 2)
        assert (result.call, result.favours) == (call, favours)


def test_percent_rank_model_matches_excel_and_skips_absent_gene():
    weights = {"G1": 1, "G2": 10, "G3": 100, "G4": 1000, "G5": 7}
    model = Linear(transform="percent-rank", weights=weights, means=dict.fromkeys(weights, 0.5))
    signature = Signature(name="ranks", model=model, min_genes=4, calls=HIGH_LOW)
    result = score_sample(signature, list(weights)[:4], (5, 7, 7, 9))
    assert (result.score, result.call) == (pytest.approx(10 / 3 + 100 / 3 + 1000 - 555.5), "high")


def test_quantile_normalization_precedes_z_scores():
    panel = ("G1", "G2", "G3", "G4")
    model = Linear(
        transform="z-score",
        weights={"G2": 2},
        means={"G2": 6},
        sds={"G2": 4},
        intercept=-0.25,
        quantiles=Quantiles(genes=panel, target=(4, 6, 8, 10)),
    )
    signature = Signature(name="svm", model=model, calls=HIGH_LOW, platform="ncounter")
    result = score_sample(signature, panel, (5, 12, 13, 7))
    assert (result.score, result.call) == (2 * (8 - 6) / 4 - 0.25, "high")
    assert "whole panel" in score_sample(signature, panel[:3], (5, 12, 13)).note
    assert score_sample(signature, panel, (5, 12, 13, 7), platform="htg").call == ""


@given(st.integers(0, 2**32), st.sampled_from(["log2", "linear", "ct"]), st.booleans())
def test_scores_are_bit_identical_in_any_batch_and_order(seed, scale, by_column):
    rng, signatures = np.random.default_rng(seed), load_catalog()
    genes = list(dict.fromkeys(gene for signature in signatures for gene in signature.genes))
    log2 = rng.normal(8, 3, (9, len(genes)))
    log2[rng.random(log2.shape) < 0.02] = NAN
    full_matrix = make_matrix(
        genes, *{"log2": log2, "linear": 2**log2, "ct": 36 - log2}[scale], scale=scale
    )
    row = {"age": "65", "sex": "M", "stage": "IB"}
    options = {"cohorts": [MPI_COHORT], "annotations": dict.fromkeys(full_matrix.samples, row)}
    batch_scores = set(score_samples(full_matrix, signatures, **options))
    subset_rows = rng.permutation(9)[: rng.integers(1, 4)]
    values = np.asarray(full_matrix.values[subset_rows], order="F" if by_column else "C")
    subset = replace(
        full_matrix, samples=tuple(full_matrix.samples[i] for i in subset_rows), values=values
    )
    subset_scores = score_samples(subset, signatures, **options)
    assert any(result.call for result in subset_scores)
    assert set(subset_scores) <= batch_scores
