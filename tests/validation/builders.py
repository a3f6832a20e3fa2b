"""A simulated cohort of 24 patients, for which the tests hold R's results.

In R, `d` has the columns t, e, m (the marker), age, sex and chemo.
"""

import pytest

from assayproc.signatures.model import Calls, Covariate, Linear, Signature
from assayproc.signatures.scoring import score_samples
from assayproc.validation.dataset import ValidationOptions
from assayproc.validation.validate import validate_scores
from tests.signatures.builders import make_matrix

MONTHS = "3 5 5 6 8 8 8 11 12 14 15 15 18 21 24 24 27 30 36 40 44 48 52 60"
DIED = "1 1 1 0 1 1 0 1 0 1 1 0 1 1 0 1 0 1 0 1 0 0 1 0"
MARKER = (
    "2.1 1.4 -0.3 0.8 1.9 0.2 -1.1 1.2 0.5 -0.6 0.9 -1.4 "
    "1.6 -0.2 0.3 0.7 -0.9 -1.2 0.4 0.1 -1.7 -0.5 -0.8 -2.0"
)
AGES = "71 64 58 66 75 69 52 61 70 73 55 59 68 77 62 57 65 72 54 60 63 56 74 51"
SURVIVAL_SHEET = {
    "marker": MARKER,
    "os_months": MONTHS,
    "os_event": DIED,
    "age": AGES,
    "sex": "m f f " * 8,
    "chemo": "no yes " * 12,
}
# d$y <- d$t <= 15
LABELLED_SHEET = {"marker": MARKER, "label": "yes " * 12 + "no " * 12}


def make_column_signature(column, positive="high", negative="low", **calls):
    return Signature(
        name=column,
        model=Linear(covariates=(Covariate(column=column, weight=1.0),)),
        calls=Calls(positive=positive, negative=negative, cutoff=0.0, **calls),
    )


def run_validation(columns, *signatures, expression=None, in_sample_names=(), **options):
    cells = zip(*(text.split() for text in columns.values()), strict=True)
    rows = {f"S{i + 1}": dict(zip(columns, row, strict=True)) for i, row in enumerate(cells)}
    signatures = signatures or [make_column_signature("marker")]
    scores = score_samples(make_matrix([], *[[]] * len(rows)), signatures, annotations=rows)
    validation = validate_scores(
        scores, signatures, rows, ValidationOptions(**options), expression, in_sample_names
    )
    return validation, {row.measure: row for row in validation.findings[0].statistics}


def get_estimate_values(row):
    return [row.value, row.low, row.high, row.p]


def assert_estimate(row, expected, tolerance=2e-5):
    """Compare value, limits and P with `expected`, where None is an empty cell."""
    assert get_estimate_values(row) == [x and pytest.approx(x, rel=tolerance) for x in expected]
