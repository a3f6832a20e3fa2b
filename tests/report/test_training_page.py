from copy import replace

import numpy as np
import pytest
from scipy import stats

from assayproc.report.training_page import render_training_page
from assayproc.training.options import make_options
from assayproc.training.train import train_signature
from tests.report.browser import MARKUP_NAMES, ParsedPage
from tests.training.builders import FAST_OPTIONS, simulate_cohort

VOLCANO, SIZES, HEATMAP = "Volcano plot", "Performance by number of genes", "The signature's genes"
CENTROIDS = "Correlation with each class's centroid"


def train_with_report(method, matrix, rows, **settings):
    options = make_options(method, folds=2, **FAST_OPTIONS[method], **settings)
    result = train_signature(matrix, rows, options, name="mine")
    return result, render_training_page(result, "digest")


@pytest.mark.parametrize(
    ("method", "settings", "expected_titles"),
    [
        ("balanced", {}, {VOLCANO, SIZES, HEATMAP}),
        ("svm-rfe", {}, {VOLCANO, SIZES, HEATMAP}),
        ("cox-index", {"index": "composite"}, {VOLCANO, SIZES, HEATMAP}),
        ("cox-index", {"index": "clinical"}, set()),
        ("superpc", {}, {VOLCANO, HEATMAP}),
    ],
)
def test_report_has_the_figures_of_its_method(method, settings, expected_titles):
    result, content = train_with_report(method, *simulate_cohort(method), **settings)
    page = ParsedPage(content)
    held_out_title, *titles = page.figures
    assert held_out_title.endswith("in cross-validation")
    assert set(titles) - {CENTROIDS} == expected_titles
    assert "not the paper's model" in page.text
    if curve := result.fitted.size_curve:
        assert curve.chosen_size == len(result.signature.genes)
        assert curve.chosen_size in curve.sizes


def test_centroid_figures_match_scipy():
    matrix, rows = simulate_cohort("centroid", effect=1)
    result, content = train_with_report("centroid", matrix, rows)
    figures, genes = ParsedPage(content).figures, result.signature.genes
    columns = sorted(map(matrix.genes.index, genes))
    luad, lusc = matrix.values[::2, columns], matrix.values[1::2, columns]

    selected = next(t for t in figures[VOLCANO]["data"] if t.get("name") == "in the signature")
    assert selected["x"] == pytest.approx(luad.mean(axis=0) - lusc.mean(axis=0), rel=1e-4)
    assert selected["y"] == pytest.approx(-np.log10(stats.ttest_ind(luad, lusc).pvalue), abs=1e-3)

    marks = next(trace for trace in figures[CENTROIDS]["data"] if trace["name"] == "LUAD")
    for axis, class_values in ("y", luad), ("x", lusc):
        expected = stats.pearsonr(luad, class_values.mean(axis=0), axis=1).statistic
        assert marks[axis] == pytest.approx(expected, rel=1e-4)

    curve = figures[SIZES]["data"][0]
    assert curve["x"][np.argmax(curve["y"])] == len(genes)
    assert 0.5 < max(curve["y"]) <= 1


def test_every_plot_is_drawn_with_names_as_text(tab):
    matrix, rows = simulate_cohort("centroid")
    matrix = replace(matrix, genes=(*MARKUP_NAMES, *matrix.genes[len(MARKUP_NAMES) :]))
    rows = {
        sample: {"label": MARKUP_NAMES[row["histology"] == "LUAD"]} for sample, row in rows.items()
    }
    _, content = train_with_report("centroid", matrix, rows, positive="<b>bold</b>")
    page = tab.open(content)
    element_counts = tab.count_marks()
    assert len(element_counts) == 5
    assert all(element_counts.values())
    assert "r with <b>bold</b>" in page.locator(".ytitle").all_text_contents()
    assert {"=1+2", "<b>bold</b>"} <= set(page.locator(".ytick").all_text_contents())
