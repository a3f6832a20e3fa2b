"""An inbox's calibrator group, and target spellings that differ between a watcher's runs."""

from tests.watch.harness import make_plate

# dCt is 5 and 7 in the controls and 3 in t1, so RQ is 2^(6 - 3).
PLATE = (
    "Well,Sample,Target,Cq\nA1,c1,MYC,25\nA2,c1,GAPDH,20\nB1,c2,MYC,27\nB2,c2,GAPDH,20\n"
    "C1,t1,MYC,23\nC2,t1,GAPDH,20\n"
)
SHEET = "sample,group\nc1,control\nc2,control\nt1,treated\n"


def test_calibrator_group_of_an_inbox_applies_once_the_sheet_arrives(lab):
    lab.configure({"housekeeping": ["GAPDH"], "calibrator_group": "group=control"})
    lab.deliver({"p1.csv": PLATE})
    assert "group" in lab.get_revision("p1").problem
    lab.deliver({"p1.samples.csv": SHEET})
    assert not lab.get_revision("p1").problem
    rows = lab.read_table("p1", "fold_changes.csv")
    assert {row["group"]: float(row["rq"]) for row in rows} == {"control": 1, "treated": 8}
    assert lab.run_command("verify", "--recompute").exit_code == 0


def test_export_names_targets_that_differ_only_in_letter_case(qpcr_lab, tmp_path):
    qpcr_lab.deliver({"p1.csv": make_plate()})
    qpcr_lab.deliver({"p2.csv": make_plate(("C", "D"), ("ACTB", "Tp63"), shift=1.5)})
    qpcr_lab.deliver({"p3.csv": make_plate(("E", "F"), ("ACTB", "KRT5"), shift=2.5)})
    completed = qpcr_lab.run_command("export", "--out", str(tmp_path / "out"))
    assert completed.output.count("TP63 on p1 / Tp63 on p2") == 2
