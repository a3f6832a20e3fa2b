"""Signal, depth, outlying negatives and replicates, on public cases and simulated tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import assayproc
from tests.builders import run_command, write_files

MOLANIA = "cohorts/nanostring_molania2019"
POSITIVES = dict(zip("ABCDEF", (25600, 6400, 1600, 400, 100, 25), strict=True))
NEGATIVES = (18, 22, 15, 25, 20, 17, 23, 20)  # mean 20, SD 3.30: the background is 26.6


def write_table(directory, lanes, negatives=NEGATIVES):
    """A simulated count table. `lanes` maps a sample name to its gene counts."""
    lines = [",".join(["CodeClass,Name,Accession", *lanes])]
    for index, counts in enumerate(zip(*lanes.values(), strict=True)):
        lines.append(",".join(["Endogenous", f"GENE{index}", "x", *map(str, counts)]))
    controls = [("Negative", f"NEG_{'ABCDEFGH'[i]}", count) for i, count in enumerate(negatives)]
    controls += [("Positive", f"POS_{name}", count) for name, count in POSITIVES.items()]
    lines += [",".join([kind, name, "x", *[str(n)] * len(lanes)]) for kind, name, n in controls]
    files = {
        "counts.csv": "\n".join(lines) + "\n",
        "assay.toml": 'platform = "ncounter"\n[[steps]]\nstep = "positive"',
    }
    write_files(directory, files)
    return directory / "counts.csv"


def process_table(directory, lanes, samples=None, **table_options):
    table = write_table(directory, lanes, **table_options)
    return assayproc.process(table, assay=directory / "assay.toml", samples=samples)


def simulate_tissue(seed, gene_count=100):
    return np.random.default_rng(seed).lognormal(6, 1.5, gene_count).astype(int) + 20


def simulate_water(seed, gene_count=100):
    return np.random.default_rng(seed).poisson(20, gene_count)


def test_exactly_molanias_low_signal_lanes_fail(shared):
    sheet = pd.read_csv(shared / MOLANIA / "samples.csv")
    qc = assayproc.process(shared / MOLANIA / "raw_counts.csv").qc
    expected = set(sheet.query("low_signal == 1")["sample"])
    assert len(expected) == 5
    assert set(qc.index[qc["status"] == "fail"]) == expected


@pytest.mark.parametrize(("file", "lane_count"), [("water.csv", 12), ("NS151.csv", 1)])
def test_lanes_without_signal_fail_and_get_no_score(shared, file, lane_count):
    case = shared / "cases/no-signal"
    result = assayproc.process(case / file, signatures=case / "tn-balanced.toml")
    assert result.qc["status"].tolist() == ["fail"] * lane_count
    assert result.scores.empty


def test_the_nsolver_assay_still_removes_no_lane(shared):
    qc = assayproc.process(shared / MOLANIA / "raw_counts.csv", assay="nsolver").qc
    assert "fail" not in set(qc["status"])


def test_an_htg_well_with_321_reads_fails(shared):
    qc = assayproc.process(shared / "cases/htg-no-depth/htg_300reads.csv").qc
    assert qc.index[qc["status"] == "fail"].tolist() == ["Tube#29"]
    assert "target reads 321 is below 165900" in qc.loc["Tube#29", "reasons"]  # 1,659 targets


def test_an_htg_table_without_a_profile_has_a_depth_limit(tmp_path):
    write_files(
        tmp_path,
        {
            "plate.csv": "probe,deep,shallow\nKRT5,450,450\nKRT7,50,49\n"
            + "".join(f"G{n},0,0\n" for n in range(3))
        },
    )
    qc = assayproc.process(tmp_path / "plate.csv", assay="htg").qc
    assert qc["status"].to_dict() == {"deep": "pass", "shallow": "fail"}


def test_one_high_negative_is_named_and_left_out_of_the_background(shared):
    result = assayproc.process(shared / "cases/one-hot-negative/run")
    (lane,) = result.qc.to_dict("records")
    assert lane["status"] == "warn"
    assert "NEG_D has 68 counts" in lane["reasons"]
    # The others are 8, 7, 13, 6, 17, 11 and 15: mean 11, SD 4.203.
    assert lane["background"] == pytest.approx(19.41, abs=0.01)
    assert result.log2.detected.all()  # CALML3 has 30 counts
    # The column keeps the limit of all negatives, 59.2, so that stored revisions recompute.
    assert lane["detected_pct"] == 100 * 7 / 8


def test_a_discordant_replicate_warns_and_the_agreeing_ones_are_kept(shared):
    result = assayproc.process(
        shared / "cases/discordant-replicate/S042_replicates.csv",
        samples=shared / MOLANIA / "samples.csv",
    )
    qc = result.qc
    assert qc.index[qc["reasons"].str.contains("other replicates")].tolist() == ["NS114"]
    assert qc.loc["NS114", "status"] == "warn"
    assert qc.loc["NS114", "replicate_r"] == pytest.approx(0.5, abs=0.05)
    assert "NS044" in result.expression.index


@pytest.mark.parametrize("negatives", [NEGATIVES, (20,), ()])
def test_water_fails_on_a_panel_without_housekeepers(tmp_path, negatives):
    lanes = {"tissue": simulate_tissue(1), "water": simulate_water(1) * 2}
    qc = process_table(tmp_path, lanes, negatives=negatives).qc
    assert qc["status"].to_dict() == {"tissue": "pass", "water": "fail"}


def test_small_panel_without_negatives_assumes_a_background_of_100(tmp_path):
    lanes = {"water": (45, 60, 50, 41), "weak": (399, 9, 9, 9), "tissue": (400, 101, 100, 7)}
    result = process_table(tmp_path, lanes, negatives=())
    assert result.qc["status"].to_dict() == {"water": "fail", "weak": "fail", "tissue": "pass"}
    assert result.log2.detected.tolist() == [[True, True, False, False]]


@pytest.mark.parametrize("gene_count", [4, 11, 49, 50, 500])
@pytest.mark.parametrize("background", [450, 4009, 100_000])
def test_flat_profile_without_negatives_fails_at_any_depth(gene_count, background):
    water = np.random.default_rng(0).lognormal(np.log(background), 0.4, gene_count)
    tissue = np.geomspace(background / 10, background * 100, gene_count)
    genes = [f"GENE{index}" for index in range(gene_count)]
    counts = pd.DataFrame([tissue, water], ["tissue", "water"], genes).astype(int)
    result = assayproc.process(counts, assay="htg")
    assert result.qc["status"].to_dict() == {"tissue": "pass", "water": "fail"}
    (finding,) = (f for f in result.checks.verdicts[1].findings if f.level == "fail")
    assert finding.action.startswith("Export the counts with their negative controls")
    assert result.log2.detected[0, tissue > 10 * background].all()
    assert not result.log2.detected[0, 0]


@pytest.mark.parametrize("depth_factor", [1, 10])
def test_htg_background_gives_no_call_without_negatives_at_any_depth(shared, depth_factor):
    """All of these tumors are squamous. VSCC_1 and VSCC_7 show one of the eight genes."""
    counts = pd.read_csv(shared / "corpus/htg/gpl3_htp_with_controls.csv", index_col=0).T
    counts = counts.loc[["VSCC_1", "VSCC_6", "VSCC_7"], ~counts.columns.str.startswith("NC-")]
    scores = assayproc.process(
        counts * depth_factor, assay="htg", signatures=["hamaneh2022"]
    ).scores
    assert scores["call"].fillna("").tolist() == ["", "LUSC", ""]


def test_evenly_contaminated_blank_fails_without_negatives(tmp_path):
    lanes = {"tissue": (4000, 101, 100, 7), "blank": (900, 700, 800, 600)}
    sheet = pd.DataFrame({"sample": ["blank"], "role": ["ntc"]})
    qc = process_table(tmp_path, lanes, sheet, negatives=()).qc
    assert qc.loc["blank", ["status", "blank_over_background"]].tolist() == [
        "fail",
        pytest.approx(9),
    ]


def test_molanias_low_signal_lanes_fail_without_negatives(shared, tmp_path):
    lines = (shared / MOLANIA / "raw_counts.csv").read_text().splitlines(keepends=True)
    write_files(tmp_path, {"counts.csv": "".join(line for line in lines if "NEG_" not in line)})
    qc = assayproc.process(tmp_path / "counts.csv").qc
    assert qc["background"].isna().all()
    assert set(qc.index[qc["status"] == "fail"]) == {"NS024", "NS038", "NS050", "NS151", "NS158"}


def test_mirna_table_without_corrections_needs_an_assay_without_that_step(tmp_path):
    table = write_table(tmp_path, {"tissue": simulate_tissue(1)})
    table.write_text(table.read_text().replace("GENE", "hsa-miR-"))
    outcome = run_command("process", table, "--out", tmp_path / "results")
    assert outcome.exit_code == 1
    assert "delete the step probe-correction" in " ".join(outcome.output.split())
    template = run_command("template", "assay", table).stdout
    step = '[[steps]]\nstep = "probe-correction"\n'
    assert step in template
    write_files(tmp_path, {"own.toml": template.replace(step, "")})
    assert assayproc.process(table, assay=tmp_path / "own.toml").expression.shape == (1, 100)


def test_a_count_is_detected_only_above_the_background(tmp_path):
    result = process_table(tmp_path, {"lane": [5000, 27, 26, 0]})
    assert result.log2.detected.tolist() == [[True, True, False, False]]


def test_a_mirna_count_within_its_probe_correction_is_undetected(shared):
    result = assayproc.process(shared / "corpus/nanostring/mirna-v2")
    raw = result.raw.loc[list(result.log2.samples)]
    pos_a, checked_count = raw.filter(like="POS_A(").iloc[:, 0], 0
    for name in raw.columns[raw.columns.str.contains("|", regex=False)]:
        gene, share = name.split("|")
        if float(share) and gene in result.log2.genes:
            is_within = (raw[name] <= float(share) * pos_a).to_numpy()
            assert not result.log2.detected[is_within, result.log2.genes.index(gene)].any()
            checked_count += is_within.sum()
    assert checked_count > 0


@pytest.mark.parametrize(
    ("seeds", "expected"),
    [((1, 1), []), ((1, 2), [0, 1]), ((1, 2, 1), [1]), ((1, 1, 2, 1, 2), [2, 4])],
)
def test_replicates_outside_the_majority_warn(tmp_path, seeds, expected):
    lanes = {f"lane{i}": simulate_tissue(seed) for i, seed in enumerate(seeds)}
    sheet = pd.DataFrame({"sample": list(lanes), "specimen": "S1"})
    qc = process_table(tmp_path, lanes, sheet).qc
    assert np.flatnonzero(qc["status"] == "warn").tolist() == expected


@given(seed=st.integers(0, 10_000))
def test_a_failed_replicate_changes_no_other_lane(tmp_path_factory, seed):
    lanes = {"first": simulate_tissue(seed), "second": simulate_tissue(seed) * 2}
    results = []
    for extra in ({}, {"water": simulate_water(seed)}):
        sheet = pd.DataFrame({"sample": [*lanes, *extra], "specimen": "S1"})
        results.append(process_table(tmp_path_factory.mktemp("run"), lanes | extra, sheet))
    columns = ["status", "reasons", "replicate_r", "top_over_background"]
    pd.testing.assert_frame_equal(results[0].qc[columns], results[1].qc.loc[list(lanes), columns])
    pd.testing.assert_frame_equal(results[0].expression, results[1].expression)
