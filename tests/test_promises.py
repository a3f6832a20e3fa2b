"""Tests that a sample's result is independent of the other samples and of their order."""

from copy import replace
from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

import assayproc
from assayproc.assay import Assay
from assayproc.demo.ncounter import simulate_cartridge, simulate_rcc
from assayproc.demo.specimens import Specimen
from assayproc.normalize.scaling import TargetScalingStep
from assayproc.normalize.steps import AnyStep
from assayproc.pipeline.fit_reference import fit_reference_on_runs
from assayproc.pipeline.process import process_run
from assayproc.pipeline.settings import Settings
from assayproc.signatures.catalog import load_catalog
from parsers.core.source import Source
from parsers.counts.merge import merge_by_panel
from parsers.registry import read_sources
from parsers.sample_sheet.reader import SampleSheet
from qc.counts.metrics import get_analyte_mask
from tests.builders import write_files

SAMPLE_COUNT = 60
PATIENT = {
    "histology": "LUAD",
    "sex": "F",
    "stage": "IB",
    "diameter_mm": "12",
    "nodule_type": "solid",
    "nodule_count": "1",
    "upper_lobe": "yes",
    "spiculation": "no",
    "emphysema": "no",
    "family_history": "no",
    "ever_smoker": "yes",
    "years_since_quitting": "5",
    "extrathoracic_cancer": "no",
}


@cache
def simulate_cohort():
    """Simulated lanes on two lots, with every gene of the catalog and a miRNA-style correction."""
    files = [simulate_rcc(Specimen(f"s{i}"), cartridge_id=str(i)) for i in range(SAMPLE_COUNT)]
    (run,) = merge_by_panel(read_sources(Source(f"s{i}.RCC", f) for i, f in enumerate(files)).runs)
    probes = run.probes
    extra = tuple(sorted({g for s in load_catalog() for g in s.genes} - set(probes.genes)))
    probes = replace(
        probes,
        names=probes.names + extra,
        genes=probes.genes + extra,
        classes=probes.classes + ("Endogenous",) * len(extra),
        kinds=probes.kinds + (probes.kinds[probes.classes.index("Endogenous")],) * len(extra),
        corrections=(0.0,) * len(probes.names) + (0.001,) * len(extra),
    )
    counts = np.random.default_rng(1).lognormal(6, 1.5, (SAMPLE_COUNT, len(extra))).round()
    rows = tuple(
        {"sample": f"s{i}", "age": str(50 + i % 25), "lot": "AB"[i % 2], **PATIENT}
        | ({"specimen": f"bridge{i // 2}"} if i < 6 else {})
        for i in range(SAMPLE_COUNT)
    )
    counts = np.hstack([run.counts, counts])
    row = {sample.name: index for index, sample in enumerate(run.samples)}
    lot_effect = np.random.default_rng(2).lognormal(0, 0.2, counts.shape[1]) ** get_analyte_mask(
        probes
    )
    for i in range(0, 6, 2):
        counts[row[f"s{i + 1}"]] = (counts[row[f"s{i}"]] * lot_effect).round()
    run = replace(run, probes=probes, counts=counts)
    return run, SampleSheet(file="sheet", sha256="", rows=rows)


@cache
def fit_and_process_cohort(kind):
    run, sheet = simulate_cohort()
    step = kind(target="mean") if issubclass(kind, TargetScalingStep) else kind()
    recipe = Settings(
        assay=Assay(name="one step", steps=(step,)), sheet=sheet, signatures=load_catalog()
    )
    recipe = structs.replace(recipe, reference=fit_reference_on_runs([run], recipe))
    return recipe, process_run(run, recipe)


@pytest.mark.parametrize("kind", get_args(AnyStep.__value__), ids=lambda kind: kind.__name__)
@settings(max_examples=6)
@given(rows=st.lists(st.integers(0, SAMPLE_COUNT - 1), min_size=1, max_size=15, unique=True))
def test_scores_are_independent_of_batch_composition(kind, rows):
    (run, _), (recipe, full_result) = simulate_cohort(), fit_and_process_cohort(kind)
    part = replace(run, samples=tuple(run.samples[i] for i in rows), counts=run.counts[rows])
    result = process_run(part, recipe)
    np.testing.assert_array_equal(result.linear.values, full_result.linear.values[rows])
    np.testing.assert_array_equal(result.log2.values, full_result.log2.values[rows])
    assert len(result.score_rows) == len(rows) * len(load_catalog())
    assert set(result.score_rows) <= set(full_result.score_rows)
    assert [score.note for score in result.score_rows if score.score is None] == []


def test_real_lane_is_independent_of_batch_composition(shared, tmp_path):
    directory = shared / "corpus/nanostring/blood-hostresponse"
    lane = directory / "12694_21.RCC"
    failing_lane = (directory / "12721.RCC").read_bytes().replace(b"FovCount,555", b"FovCount,5550")
    with_failed = assayproc.process([lane, write_files(tmp_path, {"failed.RCC": failing_lane})])
    alone = assayproc.process(lane).expression
    assert with_failed.qc.loc["failed", "status"] == "fail"
    for batch_result in (with_failed, assayproc.process(directory)):
        pd.testing.assert_frame_equal(
            batch_result.expression.loc[alone.index], alone, check_exact=True
        )


def test_failed_lane_has_qc_row_and_does_not_affect_fitted_steps(tmp_path):
    assay = tmp_path / "mean.toml"
    assay.write_text('[[steps]]\nstep = "housekeeping"\ntarget = "mean"')
    lanes = sorted(
        write_files(tmp_path / "run", simulate_cartridge(5, faults={5: "low_input"})).iterdir()
    )
    with_failed, without = (assayproc.process(files, assay=assay) for files in (lanes, lanes[:4]))
    assert list(with_failed.qc["status"] == "fail") == [False] * 4 + [True]
    pd.testing.assert_frame_equal(with_failed.expression, without.expression, check_exact=True)
