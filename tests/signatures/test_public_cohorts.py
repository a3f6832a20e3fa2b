"""Compare with the papers' figures, and with an independent analysis of the public cohorts."""

from collections import Counter
from copy import replace

import numpy as np
import pytest

from assayproc.pipeline.settings import load_settings
from assayproc.signatures.catalog import load_signature
from assayproc.signatures.reasons import Reason
from assayproc.signatures.scales import detect_scale_mismatches, to_log2
from assayproc.signatures.scoring import score_samples
from assayproc.validation.dataset import ValidationOptions
from assayproc.validation.matrix import validate_matrix
from tests.signatures.builders import (
    HAMANEH_GENES,
    MPI_GENES,
    load_public_cohort,
    parse_csv,
    run_cli,
    write_csv,
)

pytestmark = pytest.mark.usefixtures("shared")


def count_calls(cohort, name):
    matrix, rows = load_public_cohort(cohort)
    scores = score_samples(matrix, [load_signature(name)], annotations=rows)
    return Counter(result.call for result in scores)


def compute_mpi_statistics(shared, cohort, **options):
    sheet = shared / "cohorts" / cohort / "samples.csv"
    settings = load_settings(samples=sheet, signatures=["gentles2015-mpi"])
    matrix, _ = load_public_cohort(cohort)
    matrix = to_log2(
        matrix, [index for index, gene in enumerate(matrix.genes) if gene in MPI_GENES]
    )
    validation = validate_matrix(matrix, settings, ValidationOptions(**options))
    statistics = {row.measure: row for row in validation.statistics}
    ratio = statistics["hazard ratio per SD"]
    return (
        ratio.n,
        *(round(x, 2) for x in (ratio.value, ratio.low, ratio.high)),
        round(statistics["C-index"].value, 3),
    )


def test_hamaneh_calls_962_of_1016_tcga_tumors_correctly():
    assert count_calls("tcga_luad", "hamaneh2022") == {"LUAD": 490, "LUSC": 25, "": 59}
    assert count_calls("tcga_lusc", "hamaneh2022") == {"LUSC": 472, "LUAD": 29, "": 49}


def test_krt5_agr2_calls_961_tcga_tumors_correctly():
    assert (
        count_calls("tcga_luad", "krt5-agr2")["LUAD"],
        count_calls("tcga_lusc", "krt5-agr2")["LUSC"],
    ) == (
        500,
        461,
    )


def test_hamaneh_makes_no_call_with_half_of_its_genes():
    assert count_calls("beer2002", "hamaneh2022") == {"": 86}


def test_mpi_is_prognostic_in_luad_but_not_lusc(shared):
    assert compute_mpi_statistics(shared, "tcga_luad") == (502, 1.51, 1.31, 1.75, 0.646)
    assert compute_mpi_statistics(shared, "beer2002") == (86, 2.31, 1.54, 3.48, 0.751)
    assert compute_mpi_statistics(shared, "tcga_lusc", any_population=True)[:2] == (494, 0.97)


@pytest.mark.parametrize("cohort", ["tcga_luad", "gse33532", "beer2002", "nanostring_molania2019"])
def test_scale_check_accepts_real_data_and_detects_mismatches(cohort):
    matrix, _ = load_public_cohort(cohort)
    matrix = to_log2(matrix, range(0, len(matrix.genes), len(matrix.genes) // 300))
    log2 = matrix.values
    for scale, values in (("log2", log2), ("linear", 2**log2), ("ct", 36 - log2)):
        assert not detect_scale_mismatches(replace(matrix, values=values, scale=scale))
    for values in (2**log2, 36 - log2, (log2 - log2.mean(axis=0)) / (log2.std(axis=0) + 1e-9)):
        assert len(detect_scale_mismatches(replace(matrix, values=values))) > 0.95 * len(log2)


@pytest.mark.parametrize("cohort", ["tcga_luad", "tcga_lusc", "gse33532"])
def test_sign_inversion_is_detected_from_eight_genes(cohort):
    matrix, _ = load_public_cohort(cohort)
    matrix = to_log2(matrix, [matrix.genes.index(gene) for gene in HAMANEH_GENES])
    assert Reason("looks_dct") not in detect_scale_mismatches(matrix).values()
    assert len(detect_scale_mismatches(replace(matrix, values=14 - matrix.values))) == len(
        matrix.samples
    )


def test_single_sample_with_reference_matches_cohort_score(shared, tmp_path):
    matrix, rows = load_public_cohort("tcga_luad")
    mpi_values = matrix.values[:, [matrix.genes.index(gene) for gene in MPI_GENES]]
    lines = [
        [sample, *values]
        for sample, values in zip(matrix.samples, mpi_values.tolist(), strict=True)
    ]
    cohort, reference = (
        write_csv(tmp_path / "all.csv", ["sample", *MPI_GENES], *lines),
        tmp_path / "r.json",
    )
    sheet = shared / "cohorts" / "tcga_luad" / "samples.csv"
    run_cli("reference", cohort, "--scale", "log2", "--samples", sheet, "--out", reference)

    def score_first_row(path, *arguments):
        result = run_cli(
            "score", path, "--scale", "log2", "--signature", "gentles2015-mpi", *arguments
        )
        return parse_csv(result.stdout)[0]

    tumors = mpi_values[[rows[sample]["tissue"] == "tumor" for sample in matrix.samples]]
    z = (mpi_values[0] - tumors.mean(axis=0)) / tumors.std(axis=0, ddof=1)
    in_cohort = score_first_row(cohort, "--reference", reference)
    assert float(in_cohort["score"]) == pytest.approx(np.dot(z, [5, 4, 4, 4, -5, -5, -5, -5, -6]))
    for name in ("FCMR", "FAIM3"):
        single_sample_file = write_csv(
            tmp_path / "one.csv", ["sample", *MPI_GENES[:8], name], lines[0]
        )
        alone = score_first_row(single_sample_file, "--reference", reference)
        assert (alone["score"], alone["call"]) == (in_cohort["score"], "low risk")
    assert score_first_row(single_sample_file)["call"] == ""
    file_without_krt6a = write_csv(
        tmp_path / "one.csv", ["sample", *MPI_GENES[:3], "KRT6C", *MPI_GENES[4:]], lines[0]
    )
    no_krt6a = score_first_row(file_without_krt6a, "--reference", reference)
    assert (no_krt6a["call"], no_krt6a["genes_missing"]) == ("", "KRT6A")


def test_real_htg_export_matches_expected_scores(shared, tmp_path):
    export = shared / "corpus" / "htg" / "gpl3_htp_with_controls.csv"
    run_cli("process", export, "--signature", "hamaneh2022", "--out", tmp_path, "--no-report")
    rows = parse_csv((tmp_path / "scores.csv").read_text(encoding="utf-8"))
    scores = {row["sample"]: float(row["score"]) for row in rows}
    assert len(scores) == 8
    assert (scores["VSCC_1"], scores["VSCC_6"]) == pytest.approx((0.361119, -0.806043), abs=1e-6)
