"""Property tests: a qPCR sample's results do not depend on other samples or well order."""

import copy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.qpcr.builders import analyse_runs, get_verdict, make_plate

CQ = st.floats(12, 42)
WELL = st.one_of(
    CQ,
    CQ,
    st.none(),
    st.sampled_from([{"status": "omitted"}, {"status": "censored", "stored_cq": 35.0}]),
)
WELLS = st.lists(WELL, min_size=1, max_size=3)
REFERENCE = st.one_of(st.lists(st.floats(15, 22), min_size=1, max_size=3), WELLS)
SAMPLE = st.fixed_dictionaries({"T": WELLS, "U": WELLS, "REF": REFERENCE})
BLANK = st.fixed_dictionaries(
    dict.fromkeys(
        ("T", "U", "REF"), st.lists(st.none() | st.floats(28, 42), min_size=1, max_size=2)
    )
)
SETTINGS = st.sampled_from(
    [{}, {"outlier_sd": 0.3, "max_cq": 37}, {"undetected_cq": 40}, {"frozen": {"C": {"T": 4.0}}}]
)


def get_sample_results(analysis, name):
    matrix = analysis.expression
    numbers = [
        np.nan_to_num(block[matrix.samples.index(name)], nan=999).tolist()
        for block in (matrix.values, matrix.bounds)
        if name in matrix.samples
    ]
    rows = [row for row in analysis.rows if row.sample == name]
    return get_verdict(analysis, name), rows, numbers, analysis.no_call.get(name)


@given(SAMPLE, SAMPLE, BLANK, st.lists(SAMPLE, max_size=4), SETTINGS, st.booleans())
def test_sample_results_are_independent_of_batch_composition(
    sample, calibrator, ntc, others, settings, same_well
):
    wells = {"S": sample, "C": calibrator, ("", "ntc"): ntc}
    other_samples = {f"P{i}": other for i, other in enumerate(others)}
    other_plate = make_plate({"X": sample, ("water", "ntc"): calibrator} | other_samples, "other")
    alone = analyse_runs(make_plate(wells, same_well=same_well), calibrator="C", **settings)
    in_batch = analyse_runs(
        other_plate,
        make_plate(wells | other_samples, same_well=same_well),
        calibrator="C",
        **settings,
    )
    assert get_sample_results(in_batch, "S") == get_sample_results(alone, "S")
    assert len(in_batch.checks.verdicts) == 5 + 2 * len(others)
    passed = {v.sample for v in in_batch.checks.verdicts if v.status != "fail"}
    assert set(in_batch.expression.samples) == passed - {"NTC", "water"}


@given(SAMPLE, SAMPLE, st.randoms())
def test_results_are_independent_of_well_order(sample, calibrator, random):
    run = make_plate({"S": sample, "C": calibrator})
    shuffled = copy.replace(run, wells=tuple(random.sample(run.wells, len(run.wells))))

    def compute_results(run):
        rows = analyse_runs(run, calibrator="C").rows
        return {(r.sample, r.target): (r.dct, r.rq, r.rq_min, r.dct_above) for r in rows}

    assert compute_results(shuffled) == compute_results(run)
