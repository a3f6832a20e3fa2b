"""Tests of references on inputs whose names or genes differ from those at fitting."""

import re

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

import assayproc
from assayproc import InputError
from assayproc.demo import qpcr
from assayproc.demo.ncounter import simulate_cartridge
from assayproc.reference.model import parse_reference, serialize_reference
from parsers.core.source import Source
from tests.builders import run_command, write_files
from tests.reference.test_fit_reference import BRIDGE, write_lanes

MPI = ["SLC2A1", "MAD2L1", "GINS1", "KRT6A", "FCGRT", "TNIK", "BCAM", "KDM6A", "FCMR"]


@pytest.fixture
def sheet(tmp_path):
    return pd.concat(write_lanes(tmp_path / lot, BRIDGE, lot) for lot in "AB")


@pytest.fixture
def cohort():
    values = np.random.default_rng(0).normal(8, 1, (60, 11))
    return pd.DataFrame(values, [f"p{i}" for i in range(60)], [*MPI, "ACTB", "TBP"])


@pytest.fixture
def plates(tmp_path):
    """Six specimens on lots A and B. On B, SLC2A1 comes up 1.5 cycles later."""
    people = qpcr.simulate_patients(6)
    for lot, drift in (("A", {}), ("B", {"SLC2A1": 1.5})):
        write_files(
            tmp_path / lot, {f"{lot}.txt": qpcr.simulate_mpi_plate(people, name=lot, drift=drift)}
        )
    return pd.DataFrame(
        {"sample": patient.name, "file": f"{lot}.txt", "lot": lot, "specimen": patient.name}
        for lot in "AB"
        for patient in people
    )


def score_mpi(matrix, reference, **settings):
    scores = assayproc.score(
        matrix, "gentles2015-mpi", scale="log2", reference=reference, **settings
    )
    return scores["score"].to_numpy()


def test_extending_unnamed_lot_reference_requires_base_lot(tmp_path, sheet):
    first = assayproc.fit_reference(tmp_path / "A")
    with pytest.raises(InputError, match="Say with --base-lot"):
        assayproc.fit_reference(tmp_path, samples=sheet, extend=first)
    extended = assayproc.fit_reference(tmp_path, samples=sheet, extend=first, base_lot="a")
    together = assayproc.fit_reference(tmp_path, samples=sheet, base_lot="A")
    assert extended.bridges == together.bridges
    assert len(assayproc.process(tmp_path / "A", reference=extended).unbridged) == 3


def test_bridging_lot_removes_unbridged_note(tmp_path, sheet):
    first = assayproc.fit_reference(tmp_path, samples=sheet.drop(columns="specimen"), base_lot="A")
    extended = assayproc.fit_reference(tmp_path, samples=sheet, extend=first)
    assert [note.lot for note in first.lot_notes] == list(first.unbridged) != []
    assert extended.lot_notes == ()


def test_extending_version_1_reference_removes_unbridged_note(tmp_path, sheet):
    first = assayproc.fit_reference(tmp_path, samples=sheet.drop(columns="specimen"), base_lot="A")
    old_notes = (
        f"Lot {first.unbridged[0].label} is not bridged, and its samples get no calls: no passed "
        "`specimen` was run both on it and on a bridged lot.",
        "No lot was added: give the bridge specimens' runs on the earlier lot too.",
        "An unrelated note.",
    )
    version_1 = structs.replace(first, version=1, notes=old_notes, lot_notes=())
    extended = assayproc.fit_reference(tmp_path, samples=sheet, extend=version_1)
    assert (extended.version, extended.lot_notes) == (2, ())
    assert set(extended.notes) & set(old_notes) == {"An unrelated note."}


def test_sheet_with_alternative_headers_and_na_bridges_and_calls(tmp_path, sheet):
    lab_sheet = sheet.rename(columns={"lot": "Lot No.", "specimen": "Specimen ID"}).assign(
        role="NA"
    )
    reference = assayproc.fit_reference(tmp_path, samples=lab_sheet)
    assert reference.bridges == assayproc.fit_reference(tmp_path, samples=sheet).bridges != ()
    result = assayproc.process(
        tmp_path, samples=lab_sheet, reference=reference, signatures="hamaneh2022"
    )
    assert (result.scores["call"] != "").all()


def test_joined_codesets_with_differing_control_names_retain_qc(tmp_path):
    sheet = pd.concat(
        [write_lanes(tmp_path, BRIDGE, "A"), write_lanes(tmp_path, BRIDGE, "B", panel="V2")]
    )
    for lane in tmp_path.glob("*-B.RCC"):
        lane.write_bytes(re.sub(rb"(POS_.|NEG_.)\([\d.]+\)", rb"\1", lane.read_bytes()))
    reference = assayproc.fit_reference(tmp_path, samples=sheet)
    joined = assayproc.process(tmp_path, reference=reference, samples=sheet).qc
    for lot in "AB":
        alone = assayproc.process(sorted(tmp_path.glob(f"*-{lot}.RCC"))).qc
        pd.testing.assert_series_equal(joined.loc[alone.index, "pos_r2"], alone["pos_r2"])


@pytest.mark.parametrize("calibrator", [None, "P001"])
def test_target_in_different_case_is_lot_corrected(tmp_path, plates, calibrator):
    settings = {"samples": plates, "housekeeping": "AGPAT1,PRPF40A", "calibrator": calibrator}
    first = assayproc.fit_reference(tmp_path / "A", **settings)
    reference = assayproc.fit_reference(tmp_path, extend=first, samples=plates)
    plate = tmp_path / "B/B.txt"
    plate.write_bytes(plate.read_bytes().replace(b"SLC2A1", b"Slc2a1"))
    a, b = (assayproc.process(tmp_path / lot, reference=reference, samples=plates) for lot in "AB")
    np.testing.assert_allclose(b.expression["Slc2a1"], a.expression["SLC2A1"], atol=0.3)


def test_gene_aliases_receive_lot_factors(cohort):
    new = cohort.iloc[:5].add_prefix("new-", axis=0).copy()
    new[["FCMR", "TNIK"]] += 2
    both = pd.concat([cohort, new])
    sheet = pd.DataFrame(
        {"lot": ["A"] * 60 + ["B"] * 5, "specimen": both.index.str.removeprefix("new-")}, both.index
    )
    reference = assayproc.fit_reference(both, scale="log2", samples=sheet)
    renamed = new.rename(columns={"FCMR": "FAIM3", "TNIK": "Tnik"})
    np.testing.assert_allclose(
        score_mpi(renamed, reference, samples=sheet),
        score_mpi(cohort.iloc[:5], reference, samples=sheet),
        atol=0.05,
    )


def test_reference_accepts_gene_subset_but_not_other_panel(cohort):
    reference = assayproc.fit_reference(cohort, scale="log2")
    np.testing.assert_array_equal(score_mpi(cohort[MPI], reference), score_mpi(cohort, reference))
    np.testing.assert_array_equal(
        score_mpi(cohort.assign(KRT5=9.0), reference), score_mpi(cohort, reference)
    )
    with pytest.raises(InputError, match="reference lacks KRT5, KRT7; the matrix lacks ACTB"):
        score_mpi(cohort[MPI[:2]].assign(KRT5=9.0, KRT7=8.0), reference)


@pytest.mark.parametrize("step", ["quantile", "median-of-ratios"])
def test_all_gene_step_rejects_gene_subset(tmp_path, cohort, step):
    write_files(tmp_path, {"assay.toml": f'[[steps]]\nstep = "{step}"\n'})
    reference = assayproc.fit_reference(cohort, scale="log2", assay=tmp_path / "assay.toml")
    with pytest.raises(InputError, match=f"{step} step needs the very genes.*lacks ACTB, TBP"):
        score_mpi(cohort[MPI], reference)


def test_housekeepers_without_housekeeping_step_are_rejected(cohort):
    with pytest.raises(InputError, match="no step would scale the matrix"):
        assayproc.fit_reference(cohort, scale="log2", housekeeping="ACTB,TBP")


def test_qpcr_matrix_reference_requires_matching_targets(tmp_path, plates, cohort):
    settings = {"scale": "log2", "platform": "qpcr", "housekeeping": "AGPAT1,PRPF40A"}
    matching = assayproc.fit_reference(cohort[MPI], **settings)
    assert len(assayproc.process(tmp_path / "A", reference=matching).expression) == 6
    other = assayproc.fit_reference(cohort.drop(columns="TNIK"), **settings)
    with pytest.raises(InputError, match="the run lacks ACTB, TBP"):
        assayproc.process(tmp_path / "A", reference=other)


def test_mirna_matrix_reference_retains_mirna_steps(shared):
    directory = shared / "corpus/nanostring/mirna-v2"
    expression = assayproc.process(directory).expression
    reference = assayproc.fit_reference(expression)
    for assay in (None, "ncounter"):
        again = assayproc.process(directory, reference=reference, assay=assay).expression
        pd.testing.assert_frame_equal(again, expression)


def test_assay_template_copy_matches_reference(tmp_path, plates):
    reference = assayproc.fit_reference(tmp_path / "A", assay="gentles2015")
    copy = run_command("template", "assay", tmp_path / "A", "--assay", "gentles2015").stdout
    write_files(tmp_path, {"copy.toml": copy.encode("utf-16")})  # as PowerShell's > saves it
    result = assayproc.process(tmp_path / "B", reference=reference, assay=tmp_path / "copy.toml")
    assert result.assay.name == "gentles2015"


def test_reference_json_has_one_line_per_gene_and_round_trips(cohort):
    reference = assayproc.fit_reference(cohort, scale="log2")
    text = serialize_reference(reference)
    assert re.search(rb'\n +"TBP": \{ "n": 60, "mean": [\d.]+, "sd": [\d.]+ \}', text)
    assert parse_reference(Source("reference.json", text)) == reference


def test_assay_choices_ignore_case(tmp_path):
    run = write_files(tmp_path / "run", simulate_cartridge(2))
    text = """platform = "nCounter"
        name = "Fail"
        qc.imaging.level = "Warn"
        [[steps]]
        step = "Background"
        level = "Mean + 2SD"
        [[steps]]
        step = "positive"
        target = "GeoMean"
    """
    assay = assayproc.process(run, assay=write_files(tmp_path, {"a.toml": text}) / "a.toml").assay
    assert (assay.name, assay.platform, assay.qc["imaging"].level) == ("Fail", "ncounter", "warn")
    assert (assay.steps[0].level, assay.steps[1].target) == ("mean+2sd", "geomean")


def test_single_discordant_specimen_does_not_bridge(tmp_path):
    sheet = pd.concat(
        [write_lanes(tmp_path, BRIDGE[:1], "A"), write_lanes(tmp_path, BRIDGE[:2], "B")]
    )
    assert len(assayproc.fit_reference(tmp_path, samples=sheet).bridges) == 1
    swapped = sheet.assign(specimen=["S001", "S002", "S001"])
    reference = assayproc.fit_reference(tmp_path, samples=swapped, base_lot="A")
    assert reference.bridges == ()
    assert "differs more than twofold" in reference.lot_notes[0].text
    assert len(assayproc.process(tmp_path, samples=sheet, reference=reference).unbridged) == 2


def test_default_assay_reference_accepts_custom_assay_with_same_steps(tmp_path, sheet):
    reference = assayproc.fit_reference(tmp_path / "A")
    write_files(tmp_path, {"own.toml": run_command("template", "assay", tmp_path / "A").stdout})
    result = assayproc.process(tmp_path / "B", reference=reference, assay=tmp_path / "own.toml")
    pd.testing.assert_frame_equal(result.expression, assayproc.process(tmp_path / "B").expression)


def test_reference_rejects_changed_gene_mapping(tmp_path, cohort):
    assay = write_files(tmp_path, {"a.toml": 'name = "a"'}) / "a.toml"
    reference = assayproc.fit_reference(cohort, scale="log2", assay=assay)
    assay.write_text('genes.TBP = "TNIK"')
    with pytest.raises(InputError, match=r"other \[genes\] for TBP"):
        score_mpi(cohort, reference, assay=assay)


def test_large_lot_difference_is_bridged_only_if_specimens_agree(cohort):
    def fit_test_bridges(new):
        both = pd.concat([cohort.iloc[:4], new.add_prefix("new-", axis=0)])
        sheet = pd.DataFrame({"lot": list("AAAABBBB"), "specimen": list("wxyz") * 2}, both.index)
        return assayproc.fit_reference(both, scale="log2", samples=sheet).bridges

    assert fit_test_bridges(cohort.iloc[:4] + 2)[0].factors["TBP"] == pytest.approx(-2, abs=0.01)
    assert fit_test_bridges(cohort.iloc[4:8] * 3 - 16) == ()


def test_probes_of_same_gene_share_mean_lot_factor(cohort):
    old = pd.concat([cohort, cohort[["TNIK"]] + 1], axis=1)
    new = old.iloc[:5].add_prefix("new-", axis=0) + ([0] * 11 + [3])
    both = pd.concat([old, new])
    sheet = pd.DataFrame(
        {"lot": ["A"] * 60 + ["B"] * 5, "specimen": both.index.str.removeprefix("new-")}, both.index
    )
    (bridge,) = assayproc.fit_reference(both, scale="log2", samples=sheet).bridges
    assert bridge.factors["TNIK"] == pytest.approx(-1.5, abs=0.01)


def test_mirna_housekeeper_accepts_raw_probe_name(shared):
    directory = shared / "corpus/nanostring/mirna-v2"
    raw = assayproc.read(directory)
    name = raw.filter(regex=r"^hsa.*\|0$").sum().idxmax()
    expression = assayproc.process(directory, housekeeping=[name]).expression
    np.testing.assert_allclose(expression[name.removesuffix("|0")], np.log2(1000))
