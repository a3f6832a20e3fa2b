"""Limits of the validation options, which the command and the Python API share."""

import math

import pytest

import assayproc


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prevalence": 3.6}, "prevalence is 3.6"),
        ({"prevalence": 0}, "prevalence is 0"),
        ({"prevalence": math.nan}, "prevalence is nan"),
        ({"censor_at": -60}, "censor_at is -60"),
        ({"censor_at": 0}, "censor_at is 0"),
        ({"horizons": [12, math.nan]}, "a horizon is nan"),
    ],
)
def test_option_out_of_range_is_refused(tmp_path, options, message):
    sheet = tmp_path / "samples.csv"
    sheet.write_text("sample,cancer\nA,yes\nB,no\n")
    with pytest.raises(assayproc.InputError, match=message):
        assayproc.validate(None, "brock", samples=sheet, **options)
