from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from assayproc.training.loading import prepare_training_input
from assayproc.training.options import METHODS, make_options
from parsers.core.errors import InputError
from tests.training.builders import (
    compute_score_array,
    simulate_cohort,
    simulate_survival,
    simulate_two_classes,
    train_quickly,
)


def prepare_input(matrix, rows, method="centroid", **settings):
    return prepare_training_input(matrix, rows, make_options(method, **settings))


def make_labelled_cohort(column, *names):
    matrix, _ = simulate_two_classes()
    return matrix, {s: {column: names[i % len(names)]} for i, s in enumerate(matrix.samples)}


@pytest.mark.parametrize(
    ("column", "names", "settings", "classes", "counts"),
    [
        ("histology", ["SCC", "Adenocarcinoma", "luad", "SCLC"], {}, ("LUAD", "LUSC"), (30, 15)),
        ("histology", ["LUAD", "LUSC"], {"positive": "squamous"}, ("LUSC", "LUAD"), (30, 30)),
        ("tissue", ["Normal", "tumour", "T"], {}, ("tumor", "normal"), (40, 20)),
        ("diagnosis", ["Benign", "malignant", "n/a"], {}, ("malignant", "Benign"), (20, 20)),
        ("label", ["Benign", "Lung cancer"], {}, ("Lung cancer", "Benign"), (30, 30)),
        ("label", ["0", "1", "yes"], {}, ("1", "0"), (40, 20)),
        ("er", ["ER-", "ER+"], {"label": "ER", "positive": "er+"}, ("ER+", "ER-"), (30, 30)),
        ("arm", "ABC", {"label": "arm", "positive": "c", "negative": "a"}, ("C", "A"), (20, 20)),
    ],
)
def test_class_labels_accept_common_spellings(column, names, settings, classes, counts):
    training_input = prepare_input(*make_labelled_cohort(column, *names), **settings)
    assert training_input.classes == (column, *classes)
    assert (training_input.dataset.outcome.sum(), (~training_input.dataset.outcome).sum()) == counts


@pytest.mark.parametrize(
    ("column", "names", "settings", "message"),
    [
        ("arm", "AB", {}, "its columns are arm"),
        ("arm", "ABC", {"label": "arm"}, "arm has A, B, C"),
        ("histology", ["LUAD"], {}, "histology has LUAD"),
        ("histology", ["LUAD", "LUSC"], {"positive": "LAUD"}, "with LAUD"),
        ("histology", ["LUAD", "LUSC", "LAUD"], {}, "S002: histology 'LAUD' is not understood"),
        ("histology", ["LUAD"] * 14 + ["LUSC"], {}, "only 4 patients are LUSC"),
        ("histology", ["LUAD", "LUSC"], {"patient": "donor"}, "gives no donor"),
        ("histology", ["LUAD", "LUSC"], {"where": ["site"]}, "COLUMN=VALUE"),
        ("histology", ["LUAD", "LUSC"], {"where": ["histology=LAUD"]}, "LAUD"),
        ("histology", ["LUAD", "LUSC"], {"genes": ["TP63"]}, "none of TP63"),
    ],
)
def test_unusable_sheet_is_rejected_with_cause(column, names, settings, message):
    with pytest.raises(InputError, match=message):
        prepare_input(*make_labelled_cohort(column, *names), **settings)


def test_ineligible_samples_and_incomplete_genes_are_excluded_and_listed():
    matrix, rows = simulate_two_classes()
    rows["S000"]["role"], rows["S001"]["tissue"], rows["S002"] = "control", "normal", {}
    matrix.values[3, 5:], matrix.values[4, 9], matrix.values[0, 10] = np.nan, np.nan, np.nan
    training_input = prepare_input(matrix, rows)
    assert training_input.dataset.values.shape == (56, 59)
    assert all(
        name in " ".join(training_input.notes) for name in ("S000", "S001", "S002", "S003", "G9")
    )


def test_where_and_genes_options_filter_training_set():
    matrix, rows = simulate_survival()
    training_input = prepare_input(
        matrix, rows, "cox-index", where=["Stage=I", "sex=female"], genes=["g3", "G1"]
    )
    expected = sum(row["stage"] != "IIIA" and row["sex"] == "F" for row in rows.values())
    assert (len(training_input.dataset.rows), training_input.dataset.genes) == (
        expected,
        ("G1", "G3"),
    )


def test_matrix_is_converted_to_log2_and_wrong_scale_is_rejected():
    matrix, rows = simulate_two_classes()
    linear, ct = 2**matrix.values, 35 - matrix.values
    for scale, values, offset in ("linear", linear, 0), ("ct", ct, 35):
        dataset = prepare_input(replace(matrix, scale=scale, values=values), rows).dataset
        assert_allclose(dataset.values + offset, matrix.values)
        with pytest.raises(InputError, match=f"use --scale {scale}"):
            prepare_input(replace(matrix, values=values), rows)


@pytest.mark.parametrize("method", METHODS)
def test_raw_ct_is_rejected_unless_scores_ignore_the_amount_of_rna(method):
    matrix, rows = simulate_cohort(method)
    ct = replace(matrix, scale="ct", values=35 - matrix.values)
    if method in ("cox-index", "svm-rfe"):
        with pytest.raises(InputError, match="--scale dct"):
            train_quickly(method, ct, rows)
    else:
        signature = train_quickly(method, ct, rows)
        diluted = replace(ct, values=ct.values + 2)
        assert_allclose(compute_score_array(signature, diluted), compute_score_array(signature, ct))


def test_duplicate_probes_are_averaged():
    matrix, rows = simulate_two_classes()
    dataset = prepare_input(replace(matrix, genes=("G1", *matrix.genes[1:])), rows).dataset
    assert_allclose(dataset.values[:, 0], matrix.values[:, :2].mean(axis=1))


def test_patient_replicates_merge_into_one_survival_row():
    matrix, rows = simulate_survival()
    rows["S000"]["donor"] = "P1"
    rows["S001"] = {**rows["S000"], "donor": "p1"}
    dataset = prepare_input(matrix, rows, "cox-index", patient="Donor").dataset
    assert len(dataset.rows) == 119
    assert_allclose(dataset.values[0], matrix.values[:2].mean(axis=0))
    rows["S001"]["os_months"] = "99"
    with pytest.raises(InputError, match="S000, S001 are one patient's"):
        prepare_input(matrix, rows, "cox-index", patient="donor")


def test_superpc_censors_at_horizon_and_rejects_days():
    matrix, rows = simulate_survival(240)
    dataset = prepare_input(matrix, rows, "superpc", outcome="response").dataset
    treated = [row for row in rows.values() if row["chemo"] == "1"]
    deaths = sum(row["os_event"] == "1" and float(row["os_months"]) <= 36 for row in treated)
    assert (dataset.months.max(), dataset.outcome.sum()) == (36, deaths)
    for row in rows.values():
        row["days"] = str(30 * float(row["os_months"]))
    with pytest.raises(InputError, match="cannot be months"):
        prepare_input(matrix, rows, "superpc", time="days")


@given(st.lists(st.integers(0, 29), min_size=60, max_size=60), st.integers(2, 10))
def test_folds_hold_out_each_sample_once_and_group_patients(patients, count):
    dataset = replace(prepare_input(*simulate_two_classes()).dataset, patients=np.array(patients))
    folds = np.array(list(dataset.iter_folds(count, np.random.default_rng(0))))
    assert (folds.sum(axis=0) == 1).all()
    assert all(not set(dataset.patients[fold]) & set(dataset.patients[~fold]) for fold in folds)


def test_outcome_column_in_matrix_is_excluded():
    matrix, rows = simulate_survival()
    matrix = replace(matrix, genes=("OS event", *matrix.genes[1:]))
    training_input = prepare_input(matrix, rows, "cox-index")
    assert training_input.dataset.genes == matrix.genes[1:]
    assert "OS event" in training_input.notes[0]
