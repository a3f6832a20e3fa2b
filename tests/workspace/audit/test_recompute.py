"""`verify --recompute` separates changed numbers, changed rules and changed wording."""

import copy

import numpy as np
import pytest

from assayproc.tables.model import Table
from assayproc.workspace.audit import comparison, recompute
from qc.rules import Overrides
from tests.workspace.lab import make_lanes


@pytest.fixture
def lab(lab):
    lab.commit_run("A", make_lanes(cartridge_id="A"))
    return lab


def patch_tables(monkeypatch, edit_tables):
    """Make recomputed results have the tables that another version might write."""
    original = recompute.Result.tables.fget

    def get_edited_tables(result):
        tables = copy.deepcopy(original(result))
        edit_tables(tables)
        return tables

    monkeypatch.setattr(recompute.Result, "tables", property(get_edited_tables))


def patch_column(monkeypatch, table_name, column, cells):
    def set_column(tables):
        columns = {**tables[table_name].columns, column: cells}
        tables[table_name] = Table({name: c for name, c in columns.items() if c is not None})

    patch_tables(monkeypatch, set_column)


@pytest.mark.parametrize(("shift", "exit_code"), [(1e-13, 0), (1e-6, 1)])
def test_changed_number_beyond_rounding_is_a_fault(lab, monkeypatch, shift, exit_code):
    def shift_value(tables):
        tables["expression"].numbers[0, 1] += shift

    patch_tables(monkeypatch, shift_value)
    output = lab.run_command("verify", "--recompute", exit_code=exit_code)
    assert ("results/A/r1/expression.csv: row " in output) is bool(exit_code)
    assert ("column S2" in output) is bool(exit_code)


@pytest.mark.parametrize(("table_name", "exit_code"), [("expression", 0), ("raw", 1)])
def test_emptied_value_is_a_fault_only_in_raw_data(lab, monkeypatch, table_name, exit_code):
    def clear_value(tables):
        tables[table_name].numbers[0, 1] = np.nan

    patch_tables(monkeypatch, clear_value)
    assert "recomputed as empty" in lab.run_command("verify", "--recompute", exit_code=exit_code)


@pytest.mark.parametrize(("value", "exit_code"), [(np.nan, 0), (1, 1)])
def test_another_versions_raw_cell_is_a_fault_only_if_its_number_changes(
    lab, monkeypatch, value, exit_code
):
    def set_value(tables):
        tables["raw"].numbers[0, 1] = value

    patch_tables(monkeypatch, set_value)
    monkeypatch.setattr(comparison, "VERSION", "99")
    assert "raw.csv: row " in lab.run_command("verify", "--recompute", exit_code=exit_code)


def test_changed_count_of_omitted_wells_is_no_changed_number():
    stored, current = (Table({"sample": ["S1"], "wells_omitted": [count]}) for count in (0, 2))
    differences = comparison._compare_table("qc.csv", stored, current)
    assert [difference.kind for difference in differences] == ["rule"]


def test_changed_call_is_listed_with_the_reprocess_command(lab, monkeypatch):
    patch_column(monkeypatch, "scores", "call", ["", "", ""])
    output = lab.run_command("verify", "--recompute")
    assert "scores.csv: row S2 hamaneh2022, column call is LU" in output
    assert "assayproc reprocess" in output
    assert str(lab.root) in output


@pytest.mark.parametrize(
    ("table_name", "column"), [("qc", "reasons"), ("scores", "note"), ("qc", "new_column")]
)
def test_wording_and_new_columns_are_not_compared(lab, monkeypatch, table_name, column):
    patch_column(monkeypatch, table_name, column, ["other text"] * 3)
    assert "differs" not in lab.run_command("verify", "--recompute")


def test_lost_column_is_a_fault(lab, monkeypatch):
    patch_column(monkeypatch, "qc", "status", None)
    assert "column status is no longer" in lab.run_command("verify", "--recompute", exit_code=1)


def test_changed_verdict_does_not_turn_run_dependent_numbers_into_faults(lab, monkeypatch):
    lab.commit_run("B", make_lanes(cartridge_id="B"), assay="nsolver")
    original = recompute.process_archived

    def process_with_stricter_rules(root, inputs, settings):
        if "S1" not in settings.overrides.accepted:
            settings = copy.replace(settings, overrides=Overrides(excluded={"S1": "stricter"}))
        result = original(root, inputs, settings)
        return copy.replace(result, settings=copy.replace(result.settings, overrides=Overrides()))

    monkeypatch.setattr(recompute, "process_archived", process_with_stricter_rules)
    output = lab.run_command("verify", "--recompute")
    assert "results/B/r1 differs under this version's rules" in output
    assert "qc.csv: row S1, column status is pass, and is recomputed as fail" in output
