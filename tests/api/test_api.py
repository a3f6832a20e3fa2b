"""Tests of the public Python API."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import assayproc
from assayproc.demo.ncounter import simulate_cartridge
from tests.builders import write_files

GENES = ["TP63", "CALML3", "KRT5", "PKP1", "TESC", "SPINK1", "C9orf152", "KRT7"]
# Worked by hand from the paper's weights.
TWO_SAMPLES = pd.DataFrame(
    [[5, 4, 6, 7, 10, 11, 9, 13], [12, 11, 14, 10, 6, 5, 6, 9]], ["0042", "NA"], GENES
)


def test_documented_python_example_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/reference/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path / "my-run", simulate_cartridge(2))
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert list(names["scores"]["call"]) == ["LUAD", "LUSC"]
    assert (tmp_path / "results/results.xlsx").exists()


def test_every_exported_name_exists():
    assert all(getattr(assayproc, name) for name in assayproc.__all__)


def test_score_preserves_frame_sample_names():
    scores = assayproc.score(TWO_SAMPLES, "hamaneh2022", scale="log2").set_index("sample")
    assert scores["score"].round(6).to_dict() == {"0042": 0.880325, "NA": -0.948817}


@pytest.mark.parametrize(
    ("frame", "scale", "message"),
    [
        (TWO_SAMPLES, None, "scale is not given"),
        (TWO_SAMPLES.T, "log2", "genes in its rows"),
        (TWO_SAMPLES.assign(note="x"), "log2", "other than numbers"),
        (TWO_SAMPLES.set_axis(["a", "a"]), "log2", "several rows named a"),
        (TWO_SAMPLES.replace(5, -np.inf), "log2", "infinite"),
    ],
)
def test_score_rejects_invalid_frame(frame, scale, message):
    with pytest.raises(assayproc.InputError, match=message):
        assayproc.score(frame, "hamaneh2022", scale=scale)


def test_validate_accepts_trained_signature():
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"histology": ["LUAD", "LUSC"] * 40}, [f"s{i}" for i in range(80)])
    frame = pd.DataFrame(rng.normal(8, 1, (80, 40)), sheet.index).add_prefix("G")
    frame.iloc[::2, :5] += 4
    frame.iloc[1::2, 5:10] += 4
    with pytest.warns(UserWarning, match="no row"):
        assayproc.score(frame, "hamaneh2022", scale="log2", samples=sheet[:5])
    trained = assayproc.train("centroid", frame[:40], samples=sheet, scale="log2", repeats=2)
    tables = assayproc.validate(frame[40:], trained, samples=sheet, scale="log2")
    assert tables["statistics"].set_index("measure").loc["AUC", "value"] > 0.95


def test_compare_does_not_score_the_assays_signatures(tmp_path):
    """hamaneh2022 refuses z-scores, which a comparison can use."""
    (assay := tmp_path / "assay.toml").write_text('signatures = ["hamaneh2022"]')
    samples = pd.DataFrame({"arm": ["a", "b"] * 6}, index=[f"S{i}" for i in range(12)])
    values = np.random.default_rng(0).normal(size=(len(samples), len(GENES)))
    frame = pd.DataFrame(values, samples.index, GENES)
    options = {"samples": samples, "group": "arm", "baseline": "a", "scale": "log2"}
    expected = assayproc.compare(frame, **options)["comparison"]
    assert assayproc.compare(frame, assay=assay, **options)["comparison"].equals(expected)
