"""Plates that are tied into one run."""

import pytest

from tests.watch.harness import make_plate, make_plate_map

REFERENCES, TARGETS = make_plate(targets=["ACTB"]), make_plate(targets=["TP63"], shift=3)
TIE = "file,plate_set\none.csv,s1\ntwo.csv,s1\n"


def read_delta_cts(lab):
    (run,) = lab.runs
    return [float(row["dct"]) for row in lab.read_table(run, "ddct.csv") if row["target"] == "TP63"]


def test_plates_that_sheet_ties_wait_for_each_other(qpcr_lab):
    qpcr_lab.deliver({"sets.csv": TIE, "one.csv": REFERENCES})
    assert qpcr_lab.runs == {}
    assert "1 of 2 plates, without two.csv" in qpcr_lab.waiting
    qpcr_lab.deliver({"two.csv": TARGETS})
    assert (qpcr_lab.runs, read_delta_cts(qpcr_lab), qpcr_lab.waiting) == (
        {"one": (1, 2)},
        [3, 3],
        "",
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "sheet", [TIE, "file,plate_set,sample,name\none.csv,s1,,\ntwo.csv,s1,,\n,,A,Ann\n,,B,Bo\n"]
)
def test_plate_that_arrives_after_the_wait_joins_its_set(qpcr_lab, order, sheet):
    first, second = [{"one.csv": REFERENCES}, {"two.csv": TARGETS}][::order]
    qpcr_lab.deliver({"sets.csv": sheet, **first})
    qpcr_lab.advance_time(601)
    qpcr_lab.deliver(second)
    assert (list(qpcr_lab.runs.values()), read_delta_cts(qpcr_lab)) == ([(2, 2)], [3, 3])


def test_late_sheet_makes_one_run_of_two(qpcr_lab):
    qpcr_lab.deliver({"one.csv": REFERENCES})
    qpcr_lab.deliver({"two.csv": TARGETS})
    assert len(qpcr_lab.runs) == 2
    qpcr_lab.deliver({"sets.csv": TIE})
    assert (qpcr_lab.runs, read_delta_cts(qpcr_lab)) == ({"one": (2, 2)}, [3, 3])
    qpcr_lab.deliver({"sets.csv": "file,plate_set,lot\none.csv,s1,L\ntwo.csv,s1,L\n"})
    assert qpcr_lab.runs == {"one": (3, 2)}
    qpcr_lab.verify()


def test_tied_plates_each_keep_their_own_map(qpcr_lab):
    qpcr_lab.deliver(
        {
            "sets.csv": TIE,
            "one.csv": make_plate(targets="x", named=False),
            "two.csv": make_plate(targets="x", named=False, shift=3),
            "one_map.csv": make_plate_map(targets=["ACTB"]),
            "two_map.csv": make_plate_map("BA", ["TP63"]),
        }
    )
    assert read_delta_cts(qpcr_lab) == [4, 2]


def test_assay_ties_plates_of_one_day_and_directory(lab):
    assay = 'name = "x"\nplatform = "qpcr"\nhousekeeping = ["ACTB"]\n[qpcr]\ntie_plates = true\n'
    lab.write_files({"tied.toml": assay}, ".")
    lab.configure({"assay": "tied.toml"})
    lab.deliver({"a/one.csv": REFERENCES})
    lab.deliver({"a/two.csv": TARGETS})
    assert (lab.runs, read_delta_cts(lab)) == ({"one": (2, 2)}, [3, 3])
    lab.deliver({"b/other.csv": make_plate(shift=0.5)})
    assert lab.runs == {"one": (2, 2), "other": (1, 2)}


def test_rejected_run_is_not_tied_to_its_repeat(lab):
    assay = 'name = "x"\nplatform = "qpcr"\nhousekeeping = ["ACTB"]\n[qpcr]\ntie_plates = true\n'
    lab.write_files({"tied.toml": assay}, ".")
    lab.configure({"assay": "tied.toml", "require_approval": True})
    lab.deliver({"first.csv": make_plate()})
    assert lab.run_command("reject", "first", "--reason", "evaporation").exit_code == 0
    lab.deliver({"repeat.csv": make_plate(shift=0.5)})
    assert lab.runs == {"first": (2, 2), "repeat": (1, 2)}
    assert lab.get_hold_codes("repeat") == ["approval"]


@pytest.mark.parametrize(("order", "revision"), [(1, 1), (-1, 2)])
def test_summary_that_repeats_run_is_never_second_run(lab, shared, order, revision):
    names = ["cfx_manager1_decimal_comma.txt", "cfx_manager1_summary_decimal_comma.txt"]
    for name in names[::order]:
        lab.deliver({name: (shared / "corpus/qpcr/biorad-cfx" / name).read_bytes()})
    (run,) = lab.runs
    assert [file.name for file in lab.get_revision(run).inputs] == names[:1]
    assert lab.get_revision(run).number == revision
    assert lab.status.passed_over[0].file.endswith(names[1])


def test_plate_set_ties_within_each_days_directory(qpcr_lab):
    for day in (1, 2):
        files = {
            "sets.csv": TIE,
            "one.csv": make_plate(targets=["ACTB"], shift=day / 7),
            "two.csv": make_plate(targets=["TP63"], shift=3 * day),
        }
        for name, data in files.items():
            qpcr_lab.deliver({f"day{day}/{name}": data})
    inputs = [[file.name for file in qpcr_lab.get_revision(run).inputs] for run in qpcr_lab.runs]
    assert inputs == [[f"day{day}/one.csv", f"day{day}/two.csv"] for day in (1, 2)]


def test_reused_export_name_is_not_tied_to_earlier_partner(qpcr_lab):
    qpcr_lab.deliver({"sets.csv": TIE, "one.csv": REFERENCES, "two.csv": TARGETS})
    qpcr_lab.deliver({"one.csv": make_plate(targets=["ACTB"], shift=0.4)})
    assert qpcr_lab.runs == {"one": (1, 2), "one-2": (1, 2)}
    assert len(qpcr_lab.get_revision("one-2").inputs) == 1


def test_plate_set_sheet_also_gives_its_sample_rows(qpcr_lab):
    sheet = "file,plate_set,sample,name\none.csv,s1,,\ntwo.csv,s1,,\n,,A,Ann\n,,B,Bo\n"
    qpcr_lab.deliver({"sets.csv": sheet, "one.csv": REFERENCES, "two.csv": TARGETS})
    assert qpcr_lab.get_patients("one") == ["Ann", "Bo"]
