"""Exclusions, acceptances and omitted wells when a run's files or names change."""

import pytest

from tests.parsers.qpcr.eds.builders import make_eds, make_export, simulate_reactions
from tests.watch.harness import make_plate, make_plate_map

SAMPLES = list("ABCDEFGH")


def reprocess_run(lab, run, *arguments):
    result = lab.run_command("reprocess", run, *arguments, "--reason", "checked")
    assert result.exit_code == 0, result.output


def list_failed_samples(lab, run="p"):
    return [name for name, sample in lab.get_samples(run).items() if sample.status == "fail"]


def list_omitted_wells(lab, run):
    rows = lab.read_table(run, "raw.csv")
    return [(row["plate"], row["well"]) for row in rows if row["status"] == "omitted"]


def apply_map(lab, samples):
    lab.write_files({"map.csv": make_plate_map(samples)}, "documents")
    reprocess_run(
        lab, "p", "--plate-map", str(lab.root / "documents/map.csv"), "--use-file", "map.csv"
    )


def test_omission_follows_well_between_native_file_and_export(qpcr_lab):
    qpcr_lab.deliver({"p.eds": make_eds(simulate_reactions())})
    reprocess_run(qpcr_lab, "p", "--omit-well", "A2")
    qpcr_lab.deliver({"results.txt": make_export(simulate_reactions(shift=0.4))})
    assert list_omitted_wells(qpcr_lab, "p") == [("results", "2")]
    reprocess_run(qpcr_lab, "p", "--use-file", "p.eds")
    assert list_omitted_wells(qpcr_lab, "p") == [("p", "A2")]


def test_omission_follows_well_to_export_of_another_name(qpcr_lab):
    files = {"p.csv": make_plate(SAMPLES, named=False), "p_map.csv": make_plate_map(SAMPLES)}
    qpcr_lab.deliver(files)
    reprocess_run(qpcr_lab, "p", "--omit-well", "B1")
    qpcr_lab.deliver({"named.csv": make_plate(SAMPLES)})
    assert list_omitted_wells(qpcr_lab, "p") == [("named", "B1")]
    assert qpcr_lab.get_hold_codes("p") == []


@pytest.mark.parametrize("source", ["export", "map"])
@pytest.mark.parametrize(
    ("samples", "expected"),
    [(["Z", *SAMPLES[1:]], ["Z"]), (["B", "A", *SAMPLES[2:]], ["B", "A"])],
)
def test_exclusion_follows_wells_and_name(qpcr_lab, source, samples, expected):
    qpcr_lab.deliver({"p.csv": make_plate(SAMPLES)})
    reprocess_run(qpcr_lab, "p", "--exclude", "A")
    if source == "export":
        qpcr_lab.deliver({"p.csv": make_plate(samples)})
    else:
        apply_map(qpcr_lab, samples)
    assert list_failed_samples(qpcr_lab) == expected


def test_acceptance_does_not_move_to_other_wells(qpcr_lab):
    late_references = make_plate(SAMPLES).replace(",20.00", ",39.00").replace(",21.00", ",39.50")
    qpcr_lab.deliver({"p.csv": late_references})
    assert list_failed_samples(qpcr_lab) == ["A", "B"]
    reprocess_run(qpcr_lab, "p", "--accept", "A")
    apply_map(qpcr_lab, [*SAMPLES[:-1], "Z"])
    assert list_failed_samples(qpcr_lab) == ["B"]
    apply_map(qpcr_lab, ["B", "A", *SAMPLES[2:]])
    assert list_failed_samples(qpcr_lab) == ["B", "A"]


@pytest.mark.parametrize("override", [("--exclude", "H"), ("--omit-well", "H2")])
def test_override_that_a_partial_export_lacks_holds_the_run(qpcr_lab, override):
    qpcr_lab.deliver({"p.csv": make_plate(SAMPLES)})
    reprocess_run(qpcr_lab, "p", *override)
    qpcr_lab.deliver({"p.csv": make_plate(SAMPLES[:-1])})
    qpcr_lab.deliver({"p.csv": make_plate(SAMPLES)})
    assert qpcr_lab.runs == {"p": (4, 8)}
    assert qpcr_lab.get_hold_codes("p") == ["lapsed_override"]
