"""Control charts through the pipeline: from an assay's [[charts]] to held and released calls."""

import json
import shutil

import pytest

from assayproc.demo.ncounter import simulate_rcc
from assayproc.demo.qpcr import QpcrSample, simulate_mpi_plate
from assayproc.demo.specimens import Specimen
from assayproc.workspace import batch_revisions
from assayproc.workspace.commit import StaleRevisionError, commit_revision, open_staging_directory
from assayproc.workspace.holds import decisions
from assayproc.workspace.outbox import deliver_pending
from assayproc.workspace.revisions import list_run_states
from parsers.core.errors import InputError
from tests.workspace.lab import (
    SIGNATURE,
    WorkspaceHarness,
    get_column_by_sample,
    make_lanes,
    read_csv_rows,
    read_directory,
)

CHART = 'platform = "ncounter"\n[[charts]]\ncontrol = "CTRL*"\ngene = "krt7"\n'


def make_lanes_with_control(fold=1.0, day=1, **control):
    """Two patients, and a control whose KRT7 is `fold` times its usual level."""
    date = f"202601{day:02}"
    counts = {"KRT7": round(8000 * fold)}
    return {
        **make_lanes(2, date=date),
        "CTRL-1.RCC": simulate_rcc(Specimen("CTRL"), lane=3, date=date, counts=counts, **control),
    }


@pytest.fixture
def assay(lab):
    """A chart centred on the control's usual level, with an SD of a factor of two."""
    lab.commit_run("usual", make_lanes_with_control())
    level = {row["gene"]: row["CTRL-1"] for row in lab.read_table("usual", "expression")}["KRT7"]
    return lab.write_file("charted.toml", f"{CHART}mean = {level}\nsd = 1\n")


def read_calls(lab, run):
    return [
        get_column_by_sample(lab.read_table(run, "scores"), "call")[sample]
        for sample in ("S1", "S2")
    ]


def test_warning_rule_does_not_hold_calls(lab, assay):
    revision = lab.commit_run("R", make_lanes_with_control(2**2.5), assay=assay)
    assert revision.points[0].z == pytest.approx(2.5, abs=0.01)
    assert any("1-2s" in warning for warning in revision.warnings)
    assert (revision.hold, read_calls(lab, "R")) == ("", ["LUAD", "LUSC"])


def test_held_calls_are_absent_from_all_outputs_until_release(lab, assay, tmp_path):
    held = lab.commit_run("R", make_lanes_with_control(2**3.5), assay=assay, formats=("parquet",))
    assert "1-3s" in held.hold
    assert list_run_states(lab.ledger)[-1].hold == held.hold
    assert "held" in lab.run_command("export", "R", "--out", tmp_path / "out")
    for table in (lab.read_table("R", "scores"), read_csv_rows(tmp_path / "out" / "scores.csv")):
        assert {(row["call"], row["note"][:5]) for row in table} == {("", "held:")}
    deliver_pending(lab.ledger)
    sent = lab.read_outbox_json("R", 1)["results"]
    assert {(row["status"], row["value"], row["call"]) for row in sent} == {("held", None, "")}
    before = read_directory(lab.root / held.path)
    assert b"Calls held" in before["report.html"]

    assert f"S1 {SIGNATURE}: held -> LUAD" in lab.run_command(
        "release", "R", "--reason", "old vial"
    )
    assert read_calls(lab, "R") == ["LUAD", "LUSC"]
    after = read_directory(lab.root / "results/R/r2")
    assert all(after[f"{n}.csv"] == before[f"{n}.csv"] for n in ("qc", "raw"))
    assert read_directory(lab.root / held.path) == before
    assert get_column_by_sample(lab.read_outbox_json("R", 2)["results"], "call")["S1"] == "LUAD"
    provenance = json.loads(after["manifest.json"])["provenance"]
    assert "old vial" in provenance["released"]
    assert provenance["released"].startswith(provenance["released_by"] + ": old vial")
    assert b"old vial" in (lab.root / "index.html").read_bytes()
    events = lab.ledger.query_events("action IN ('hold', 'release') ORDER BY seq")
    assert [(e.action, e.reason) for e in events] == [("hold", held.hold), ("release", "old vial")]
    assert "Intact" in lab.run_command("verify", "--recompute")
    assert "not held" in lab.run_command("release", "R", "--reason", "again", exit_code=1)


@pytest.mark.parametrize("way", [["--exclude", "CTRL-1"], ["--assay", "ncounter"], []])
def test_reprocessing_keeps_hold(lab, assay, way):
    lab.commit_run("R", make_lanes_with_control(2**3.5), assay=assay)
    assert "still held" in lab.run_command("reprocess", "R", *way, "--reason", "x")
    assert read_calls(lab, "R") == ["", ""]


def test_release_applies_until_control_results_change(lab, assay):
    lab.commit_run("R", make_lanes_with_control(2**3.5), assay=assay)
    lab.run_command("release", "R", "--reason", "old vial")
    lab.run_command("reprocess", "R", "--reason", "x")
    assert read_calls(lab, "R") == ["LUAD", "LUSC"]
    again = lab.commit_run("R", make_lanes_with_control(2**4), assay=assay)
    assert [hold.rules for hold in again.holds] == [("1-3s",)]


def test_reprocessing_keeps_a_run_on_its_chart_when_a_step_has_defaults(lab):
    assay = lab.write_file("steps.toml", CHART + '[[steps]]\nstep = "background"\n')
    first = lab.commit_run("R", make_lanes_with_control(), assay=assay)
    lab.run_command("reprocess", "R", "--reason", "x")
    assert lab.get_latest_revision("R").points == first.points
    assert lab.get_latest_revision("R").cohort == first.cohort


def test_release_is_rejected_if_numbers_would_change(lab, assay, monkeypatch):
    lab.commit_run("R", make_lanes_with_control(2**3.5), assay=assay)
    original = decisions.process_archived

    def process_with_changed_value(*arguments):
        result = original(*arguments)
        result.log2.values[:] += 0.01
        return result

    monkeypatch.setattr(decisions, "process_archived", process_with_changed_value)
    assert "changes no number" in lab.run_command("release", "R", "--reason", "x", exit_code=1)


def test_chart_is_reevaluated_after_concurrent_commit(lab, assay):
    with open_staging_directory(lab.ledger) as staging_directory:
        staged = lab.stage(
            staging_directory, "second", make_lanes_with_control(2**2.5, day=2), assay=assay
        )
        lab.commit_run("first", make_lanes_with_control(2**2.5, day=1), assay=assay)
        with pytest.raises(StaleRevisionError):
            commit_revision(lab.ledger, staging_directory, staged)
    assert (
        "2-2s" in lab.commit_run("second", make_lanes_with_control(2**2.5, day=2), assay=assay).hold
    )


def test_failed_control_holds_calls_and_absent_control_warns(lab, assay):
    assert (
        "failed QC"
        in lab.commit_run("R", make_lanes_with_control(fault="imaging"), assay=assay).hold
    )
    lab.run_command("release", "R", "--reason", "bubble in its lane")
    lab.run_command("reprocess", "R", "--reason", "x")
    assert read_calls(lab, "R") == ["LUAD", "LUSC"]
    absent = lab.commit_run("S", make_lanes(2), assay=assay)
    assert not absent.hold
    assert any("no such control sample" in warning for warning in absent.warnings)


def test_metric_chart_is_per_instrument_and_lot_and_never_holds(lab):
    text = '[[charts]]\nmetric = "binding_density"\nlog2 = true\nmean = 5\nsd = 1\n'
    files = {
        f"S{lane}.RCC": simulate_rcc(
            lane=lane, scanner="X1", attributes={"BindingDensity": density}
        )
        for lane, density in ((1, 0.25), (2, 1))
    }
    revision = lab.commit_run("R", files, assay=lab.write_file("metric.toml", text), lot="L7")
    (point,) = revision.points
    assert (point.value, point.z, point.series.instrument, point.series.lot) == (-1, -6, "X1", "L7")
    assert (revision.hold, "1-3s" in point.broken) == ("", True)


def test_undetected_qpcr_control_target_holds_calls(lab):
    text = 'platform = "qpcr"\n[[charts]]\ncontrol = "C"\ngene = "BCAM"\nmean = -0.5\nsd = 1\n'
    assay = lab.write_file("plates.toml", text)
    for run, undetected in (("good", []), ("bad", ["BCAM"])):
        plate = simulate_mpi_plate(
            [QpcrSample("C", undetected=undetected), QpcrSample("P1")], name=run
        )
        assert bool(lab.commit_run(run, {"plate.txt": plate}, assay=assay).hold) is (run == "bad")


@pytest.mark.parametrize("validation_runs", [3, 20])
def test_reference_supplies_baseline_with_enough_results(lab, validation_runs):
    control, assay = Specimen("CTRL"), lab.write_file("charted.toml", CHART)
    files = {
        f"CTRL-{n}.RCC": simulate_rcc(control, cartridge_id=f"V{n}") for n in range(validation_runs)
    }
    reference = lab.fit_reference(files, assay)
    revision = lab.commit_run("R", make_lanes_with_control(50), assay=assay, reference=reference)
    origin = "the reference's 20 results" if validation_runs == 20 else ""
    assert (revision.points[0].series.origin, bool(revision.hold)) == (origin, bool(origin))


def test_duplicate_chart_is_rejected(lab):
    assay = lab.write_file("twice.toml", CHART + '[[charts]]\ncontrol = "CTRL-1"\ngene = "KRT7"\n')
    with pytest.raises(InputError, match="twice"):
        lab.commit_run("R", make_lanes_with_control(), assay=assay)


def test_an_export_has_no_column_for_a_held_sample(lab, assay, tmp_path):
    lab.commit_run("R", make_lanes_with_control(2**3.5, day=2), assay=assay)
    lab.commit_run("good", make_lanes_with_control(day=3), assay=assay)
    lab.run_command("export", "R", "good", "--out", tmp_path / "out")
    for matrix in ("expression", "normalized"):
        columns = read_csv_rows(tmp_path / "out" / f"{matrix}.csv")[0]
        assert "S1 (good)" in columns
        assert not [name for name in columns if name.endswith("(R)")]


def test_reprocessing_gives_the_same_results_with_any_number_of_workers(lab, assay, monkeypatch):
    """The second run violates 2-2s only after the first one's new revision is committed."""
    runs = ("first", "second", "third", "usual")
    for day, (run, log2_fold) in enumerate(zip(runs, (2.5, 2.5, 0), strict=False), 2):
        lab.commit_run(run, make_lanes_with_control(2**log2_fold, day))
    parallel = WorkspaceHarness(shutil.copytree(lab.root, lab.root.with_name("parallel")))
    arguments = (*runs, "--assay", assay, "--reason", "add a chart")
    lab.run_command("reprocess", *arguments)

    serial_runs, add_revision = [], batch_revisions.add_revision

    def record_serial_run(ledger, run, *args, **kwargs):
        serial_runs.append(run)
        return add_revision(ledger, run, *args, **kwargs)

    monkeypatch.setattr(batch_revisions, "add_revision", record_serial_run)
    monkeypatch.setattr(batch_revisions, "_MIN_RUNS_PER_WORKER", 1)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    parallel.run_command("reprocess", *arguments)
    assert "first" not in serial_runs
    assert "2-2s" in parallel.get_latest_revision("second").hold
    for run in runs:
        expected, actual = (workspace.get_latest_revision(run) for workspace in (lab, parallel))
        for field in ("number", "points", "holds", "samples", "warnings"):
            assert getattr(actual, field) == getattr(expected, field)
        assert actual.outputs["expression.csv"] == expected.outputs["expression.csv"]
    assert "Intact" in parallel.run_command("verify")
    assert list((parallel.root / "staging").iterdir()) == []
    parallel.ledger.close()
