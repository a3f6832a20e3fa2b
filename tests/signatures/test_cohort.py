from copy import replace

import numpy as np
import pytest
from scipy import stats

from assayproc.reference.fit_cohorts import average_patient_samples, fit_cohorts
from assayproc.signatures.catalog import load_signature
from tests.signatures.builders import MPI_GENES, make_matrix

VALUES = np.random.default_rng(1).normal(8, 2, (70, 9))


def fit_first_cohort(values=VALUES, rows=None, **options):
    cohorts, notes = fit_cohorts(make_matrix(MPI_GENES, *values, **options), [], rows or {})
    return (cohorts[0] if cohorts else None), " ".join(notes)


def test_fit_cohorts_includes_covered_catalog_signatures():
    cohort, notes = fit_first_cohort()
    assert (cohort.signature, cohort.n) == ("gentles2015-mpi", 70)
    assert list(cohort.means.values()) == pytest.approx(VALUES.mean(axis=0))
    assert list(cohort.sds.values()) == pytest.approx(VALUES.std(axis=0, ddof=1))
    assert cohort.score_mean == pytest.approx(0, abs=1e-9)
    assert "70 patients have no histology" in notes


def test_cohort_counts_each_eligible_patient_once():
    rows = {
        "S1": {"role": "positive"},
        "S2": {"histology": "squamous"},
        "S3": {"tissue": "normal", "patient": "A"},
        "S4": {"patient": "A"},
        "S5": {"patient": "a"},
    }
    cohort, _ = fit_first_cohort(rows=rows)
    expected = np.vstack([VALUES[3:5].mean(axis=0), VALUES[5:]])
    assert cohort.n == 66
    assert list(cohort.means.values()) == pytest.approx(expected.mean(axis=0))
    assert len(average_patient_samples(make_matrix(MPI_GENES, *VALUES), rows)) == 67


def test_cohort_requires_fifty_patients():
    assert fit_first_cohort(VALUES[:50])[0].n == 50
    cohort, notes = fit_first_cohort(
        VALUES[:50], {"S1": {"specimen": "X"}, "S2": {"specimen": "X"}}
    )
    assert (cohort, "there are 49" in notes) == (None, True)


def test_cohort_is_not_fitted_on_wrong_scale():
    cohort, notes = fit_first_cohort(2**VALUES)
    assert (cohort, "--scale linear" in notes) == (None, True)


def test_cohort_is_independent_of_sample_order():
    matrix = make_matrix(MPI_GENES, *VALUES)
    reversed_matrix = replace(matrix, samples=matrix.samples[::-1], values=matrix.values[::-1])
    assert fit_cohorts(matrix, [], {}) == fit_cohorts(reversed_matrix, [], {})


def test_censored_fit_matches_scipy():
    is_censored = (VALUES < 7.5) & (np.arange(9) == 3)
    cohort, _ = fit_first_cohort(
        np.where(is_censored, np.nan, VALUES), bounds=np.where(is_censored, 7.5, np.nan)
    )
    censored = stats.CensoredData.left_censored(np.maximum(VALUES[:, 3], 7.5), is_censored[:, 3])
    fitted = cohort.means["KRT6A"], cohort.sds["KRT6A"]
    assert fitted == pytest.approx(stats.norm.fit(censored), abs=1e-3)
    assert cohort.undetected == {"KRT6A": is_censored.sum()}


def test_fit_cohorts_explains_unfitted_signature():
    _, notes = fit_cohorts(make_matrix(["ACTB"], [9]), [load_signature("gentles2015-crm")], {})
    assert notes == ["No means and SDs for gentles2015-mpi: none of its genes was measured."]
