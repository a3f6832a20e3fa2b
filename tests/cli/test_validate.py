import csv

import pytest
from click.testing import CliRunner

import assayproc
from assayproc.cli.main import cli
from tests.signatures.builders import HAMANEH_GENES, LUAD, LUSC


def read_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_command_and_python_give_subgroups_and_discordant_cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = {"A": LUAD, "B": LUAD, "C": LUSC, "D": LUSC, "=1+2": LUSC}
    matrix = [("sample", *HAMANEH_GENES), *((name, *row) for name, row in samples.items())]
    lines = (",".join(map(str, row)) for row in matrix)
    (tmp_path / "x.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    sheet = "sample,histology,Kind\nA,ADC,core\nB,ADC,wedge\nC,SCC,core\nD,SCC,wedge\n=1+2,ADC,core"
    (tmp_path / "s.csv").write_text(sheet, encoding="utf-8")
    result = CliRunner().invoke(
        cli,
        "validate x.csv --scale log2 --samples s.csv --signature hamaneh2022 --out out "
        "--subgroup Kind --markers KRT7,TP63",
    )
    assert result.exit_code == 0, result.stderr
    rows = read_rows(tmp_path / "out" / "statistics.csv")
    accuracies = {row["subgroup"]: row["detail"] for row in rows if row["measure"] == "accuracy"}
    assert accuracies == {"": "4 of 5", "Kind=core": "2 of 3", "Kind=wedge": "2 of 2"}
    (case,) = read_rows(tmp_path / "out" / "discordant.csv")
    assert (case["sample"], case["log2_KRT7"], case["log2_TP63"]) == ("'=1+2", "9", "12")

    tables = assayproc.validate(
        "x.csv", "hamaneh2022", scale="log2", samples="s.csv", subgroups="Kind", markers="KRT7,TP63"
    )
    assert tables["statistics"]["measure"].tolist() == [row["measure"] for row in rows]
    assert tables["discordant"]["score"].tolist() == pytest.approx([float(case["score"])])
