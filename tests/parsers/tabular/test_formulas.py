"""A formula without a stored result is not read as an undetected well."""

import openpyxl
import pytest
import xlsxwriter

import assayproc

ROWS = [["Well", "Sample", "Target", "Cq", "dCt"], ["A1", "S1", "GAPDH", 18.2, "=D2-D2"]]


def write_with_openpyxl(path, last_cq):
    book = openpyxl.Workbook()
    for row in (*ROWS, ["A2", "S1", "IL6", last_cq, "=D3-D2"]):
        book.active.append(row)
    book.save(path)


def write_with_xlsxwriter(path, last_cq, stored_result=None):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate((*ROWS, ["A2", "S1", "IL6", last_cq, "=D3-D2"])):
            sheet.write_row(index, 0, row)
        if stored_result:
            sheet.write_formula("D3", last_cq, value=stored_result)


@pytest.mark.parametrize("write_workbook", [write_with_openpyxl, write_with_xlsxwriter])
def test_uncomputed_formula_is_refused_only_in_a_column_that_is_read(tmp_path, write_workbook):
    write_workbook(tmp_path / "formula.xlsx", "=D2+7")
    with pytest.raises(assayproc.InputError, match="UNCOMPUTED FORMULA"):
        assayproc.read(tmp_path / "formula.xlsx")
    write_workbook(tmp_path / "number.xlsx", 25.2)
    assert assayproc.read(tmp_path / "number.xlsx")["cq"].tolist() == [18.2, 25.2]


def test_stored_result_of_a_formula_is_read(tmp_path):
    write_with_xlsxwriter(tmp_path / "plate.xlsx", "=D2+7", stored_result=25.2)
    assert assayproc.read(tmp_path / "plate.xlsx")["cq"].tolist() == [18.2, 25.2]
