from functools import cache

import numpy as np

from assayproc.report.validation_page import render_validation_page
from assayproc.signatures.catalog import load_signature
from assayproc.signatures.scoring import Score
from assayproc.validation.dataset import ValidationOptions
from assayproc.validation.validate import validate_scores
from tests.report.browser import MARKUP_NAMES, ParsedPage


@cache
def simulate_validation():
    """Two signatures on 40 specimens, each measured twice. Deaths fall in months 1 to 40."""
    rng = np.random.default_rng(3)
    signatures = [load_signature(name) for name in ("hamaneh2022", "krt5-agr2")]
    sheet, scores = {}, []
    for n in range(40):
        level = rng.normal(0.3 if n % 2 else -0.3, 0.3)
        for kind in ("<b>FFPE", "frozen"):
            sample = f"{n} {kind}"
            sheet[sample] = {
                "specimen": str(n),
                "kept": kind,
                "histology": "LUAD" if n % 2 else "LUSC",
                "grade": f"G{n % 3 + 1}",
                "site": MARKUP_NAMES[n % 3 % 2],
                "os_months": str(n + 1),
                "os_event": "1" if n % 4 < 3 else "0",
            }
            for signature in signatures:
                score = float(level + rng.normal(0, 0.05))
                call = "LUAD" if score > 0 else "LUSC"
                scores.append(
                    Score(sample=sample, signature=signature.name, score=score, call=call)
                )
    return validate_scores(
        scores,
        signatures,
        sheet,
        ValidationOptions(time="os_months", pairs="kept", subgroups=("site",)),
    )


def test_every_statistic_appears_in_table():
    validation = simulate_validation()
    page = ParsedPage(render_validation_page(validation))
    tables = "//table[thead/tr/th='Measure']/tbody/tr"
    measures = page.main.xpath(f"{tables}/td[last() - 5]/text()")
    assert sorted(m.lower() for m in measures) == sorted(
        r.measure.lower() for r in validation.statistics
    )
    assert {row["Subgroup"] for row in page.get_table_rows("Subgroup")} == {
        "site==1+2",
        "site=<b>bold</b>",
    }
    assert [row["Sample"] for row in page.get_table_rows("Class")] == [
        case.score.sample for case in validation.findings[0].discordant
    ]
    assert [row["Figure"] for row in page.get_table_rows("Figure")[:4]] == ["Accuracy"] * 2 + [
        "AUC"
    ] * 2
    assert "Research use only" in page.text


def test_at_risk_table_counts_patients_in_follow_up():
    figures = ParsedPage(render_validation_page(simulate_validation())).figures.values()
    figure = next(figure for figure in figures if "yaxis2" in figure["layout"])
    rows = [trace for trace in figure["data"] if trace["mode"] == "text"]
    assert rows[0]["x"] == [0, 10, 20, 30, 40]
    at_risk = np.array([trace["text"] for trace in rows], dtype=int).sum(axis=0)
    assert at_risk.tolist() == [40, 31, 21, 11, 1]


def test_every_plot_is_drawn(tab):
    page = tab.open(render_validation_page(simulate_validation()))
    element_counts = tab.count_marks()
    kinds = (
        "ROC curve",
        "score by class",
        "Passing-Bablok",
        "score by grade",
        "accuracy",
        "risk of death by score",
        "calibration of probability",
    )
    assert {f"hamaneh2022: {kind}" for kind in kinds} <= element_counts.keys()
    assert "site=<b>bold</b>" in page.locator(".ytick").all_text_contents()
    assert all(element_counts.values())
    assert "<b>FFPE" in page.locator(".xtitle").all_text_contents()
