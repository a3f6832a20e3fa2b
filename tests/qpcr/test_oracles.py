"""Tests of qPCR results against vendor exports and published examples."""

import math
from collections import defaultdict

import msgspec
import pytest

from assayproc.assay import Assay
from assayproc.pipeline.process import process_runs
from assayproc.pipeline.settings import Settings
from assayproc.qpcr.model import QpcrSettings
from parsers.qpcr.keywords import GUID, has_placeholder_names
from parsers.registry import read_paths
from tests.public import load_expected_rows
from tests.qpcr.builders import (
    analyse_runs,
    get_ddct_row,
    get_matrix_value,
    load_oracle,
    make_plate,
)

# By how many digits the export keeps.
TOLERANCES = {
    "qs7pro_rq_96": 1e-9,
    "qs7pro_rq_biogroups_384": 1e-9,
    "qs3_rq_96": 1e-5,
    "qs6flex_ddct_384": 2e-6,
    "qs6flex_ddct_384_b": 2e-6,
    "qs7flex_ddct_96": 2e-6,
    "7500fast_ddct": 2e-6,
    "7500_v2_all_sections": 2e-4,
    "steponeplus_ddct_decimal_comma": 2e-4,
    "viia7_ddct_384": 2e-3,
    "qs5_ddct_two_refs_resaved": 2e-3,
    "qs5_copy_number_resaved": 2e-3,
}
COLUMNS = {
    "dcq": "dct",
    "dcq_sd": "dct_sd",
    "dcq_se": "dct_se",
    "ddcq": "ddct",
    "rq": "rq",
    "rq_min": "rq_min",
    "rq_max": "rq_max",
}
RESULTS_FILES = [
    r["file"] for r in load_expected_rows("corpus/qpcr/EXPECTED.tsv") if r["kind"] == "results"
]


def process_corpus_file(shared, file, settings=None):
    read_result = read_paths([shared / "corpus/qpcr" / file])
    assert not read_result.rejected
    (result,) = process_runs(read_result.runs, settings or Settings())
    return result


def build_case_settings(case):
    """Build the settings of `case`, which Design & Analysis 2 exports do not include."""
    percents = (pair.split("=") for pair in case["efficiency_percent"].split(";") if pair)
    qpcr = QpcrSettings(
        confidence=float(case["confidence_percent"]) / 100,
        efficiencies={target: float(percent) for target, percent in percents},
    )
    assay = Assay(housekeeping=(case["reference_genes"],), calibrator=case["calibrator"], qpcr=qpcr)
    return Settings(assay=assay)


@pytest.mark.parametrize("name", TOLERANCES)
def test_rq_matches_vendor_and_nothing_is_withheld(shared, name):
    (case,) = (c for c in load_oracle(shared, "vendor-rq/settings.csv") if c["case"] == name)
    has_settings = case["settings_from"] == "file footer"
    result = process_corpus_file(
        shared, case["corpus_file"], None if has_settings else build_case_settings(case)
    )
    assert (result.problem, result.plates.withheld) == (None, ())
    rows = {(r.sample, r.target): msgspec.structs.asdict(r) for r in result.plates.rows}
    for expected in load_oracle(shared, f"vendor-rq/{name}.expected.csv"):
        for vendor_column, column in COLUMNS.items():
            if expected.get(vendor_column):
                tolerance = TOLERANCES[name]
                relative = tolerance if vendor_column.startswith("rq") else 0
                expected_values = pytest.approx(
                    float(expected[vendor_column]), abs=tolerance, rel=relative
                )
                assert rows[expected["sample"], expected["target"]][column] == expected_values, (
                    expected
                )
    assert sum(r["rq"] is not None for r in rows.values()) == int(case["n_rq"])


def test_standard_curves_match_vendor(shared):
    expected = load_oracle(shared, "standard_curves.expected.csv")
    assert len(expected) == 8
    for vendor_curve in expected:
        curves = process_corpus_file(shared, vendor_curve["corpus_file"]).plates.curves
        (curve,) = (curve for curve in curves if curve.target == vendor_curve["target"])
        # Text exports print 3 decimals of the fit and of each Cq.
        tolerance = 6e-4 if vendor_curve["corpus_file"].endswith((".txt", ".csv")) else 1e-4
        expected_values = [float(vendor_curve[key]) for key in ("slope", "intercept", "r2")]
        assert [curve.slope, curve.intercept, curve.r2] == pytest.approx(
            expected_values, abs=tolerance
        )
        assert curve.efficiency == pytest.approx(
            float(vendor_curve["efficiency_percent"]), rel=2e-4
        )
        assert len(curve.points) == int(vendor_curve["n"])


@pytest.mark.parametrize("design", ["separate wells", "same well"])
def test_ddct_matches_livak_and_schmittgen_example(shared, design):
    samples = defaultdict(lambda: defaultdict(list))
    for well in load_oracle(shared, "published/livak2001.cq.csv"):
        for gene in ("c_myc", "GAPDH") if well["design"] == design else ():
            samples[well["tissue"]][gene].append(float(well[gene]))
    run = make_plate(samples, same_well=design == "same well")
    analysis = analyse_runs(run, housekeeping=("GAPDH",), calibrator="brain")
    expected = {
        e["tissue"]: e
        for e in load_oracle(shared, "published/livak2001.expected.csv")
        if e["design"] == design
    }
    for tissue in ("brain", "kidney"):
        actual = get_ddct_row(analysis, tissue, "c_myc")
        expected_values = [float(expected[tissue][key]) for key in ("dcq", "sd", "ddcq", "rq")]
        assert [actual.dct, actual.dct_sd, actual.ddct, actual.rq] == pytest.approx(
            expected_values, abs=1e-6
        )


def test_genorm_matches_vandesompele_rankings(shared):
    tissues = defaultdict(dict)
    for sample in load_oracle(shared, "published/vandesompele2002.cq.csv"):
        tissue, name = sample.pop("Tissue"), sample.pop("Sample")
        tissues[tissue][name] = {gene: [float(cq)] for gene, cq in sample.items()}
    steps = load_oracle(shared, "published/vandesompele2002.steps.csv")
    assert len(tissues) == 5
    for tissue, samples in tissues.items():
        ranking = analyse_runs(make_plate(samples), housekeeping=()).stability
        for step in (step for step in steps if step["tissue"] == tissue):
            last = ranking[int(step["n_genes"]) - 1]
            assert last.mean_m == pytest.approx(float(step["mean_m"]), abs=1e-6)
            if int(step["n_genes"]) > 2:
                assert last.gene == step["dropped"]
                assert last.v == pytest.approx(float(step["v_n_minus_1_vs_n"]), abs=1e-6)


@pytest.mark.parametrize("tie_plates", [False, True])
def test_inter_run_calibration_matches_qbase_model(shared, tie_plates):
    wells = load_oracle(shared, "interrun_constructed.csv")
    runs = defaultdict(lambda: defaultdict(dict))
    for well in wells:
        runs[well["run"]][well["sample"]][well["target"]] = [float(well["cq"])]
    expression = analyse_runs(
        *(make_plate(samples, name) for name, samples in runs.items()),
        housekeeping=("REF1", "REF2"),
        efficiencies={
            well_row["target"]: 100 * (float(well_row["amplification_factor"]) - 1)
            for well_row in wells
        },
        inter_run_calibrators=("IRC1", "IRC2"),
        tie_plates=tie_plates,
    ).expression
    # qBase puts the calibrators at 1; we leave them at their own mean -dCt.
    calibrator_values = [
        get_matrix_value(expression, s, "GOI") for s in expression.samples if s.startswith("IRC")
    ]
    expected_values = {
        well_row["sample"]: float(well_row["cnrq"])
        for well_row in wells
        if well_row["target"] == "GOI"
    }
    for sample in ("S1", "S2", "S3", "S4"):
        actual = get_matrix_value(expression, sample, "GOI") - sum(calibrator_values) / len(
            calibrator_values
        )
        assert actual == pytest.approx(math.log2(expected_values[sample]), abs=1e-7)


@pytest.mark.parametrize("file", RESULTS_FILES)
def test_public_export_gives_verdicts_and_results_or_fix(shared, file):
    result = process_corpus_file(shared, file)
    original_names = {sample.original_name for sample in result.plates.samples.values()}
    named = [well for well in result.run.wells if well.sample and not has_placeholder_names(well)]
    assert {well.sample for well in named if not well.specimen} <= original_names
    assert not any(map(GUID.fullmatch, original_names))
    assert all(v.reasons for v in result.checks.verdicts if v.status != "pass")
    assert result.plates.rows if result.log2 else result.quantity_rows or result.problem.fix
