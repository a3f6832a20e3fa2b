"""Tables of the catalog's signatures on the public cohorts, beside the published figures."""

from copy import replace
from itertools import product
from pathlib import Path

import girard2016
import numpy as np
from cohorts import PublicCohort, label_cohort, load_cohort
from formatting import (
    TableRows,
    format_count,
    format_statistic,
)

from assayproc.reference.fit_cohorts import fit_cohorts
from assayproc.signatures.catalog import load_signature
from assayproc.signatures.formulas import MIN_SIGNAL_LOG2, compute_gene_scores
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.signatures.scoring import score_samples
from assayproc.validation.dataset import ValidationOptions

TCGA = ("tcga_luad", "tcga_lusc")
_EARLIER_COHORTS = ("gse33532", "bhattacharjee2001", "beer2002")
_SURVIVAL_COHORTS = ("tcga_luad", "gse37745", "gse42127", "cptac_luad")


def build_histology_table(cohorts_directory: Path) -> TableRows:
    yield (
        *("Signature", "Cohort", "Genes", "Calls", "Right", "LUAD right", "LUSC right"),
        *("Borderline, right", "The paper"),
    )
    tests = [TCGA, *((name,) for name in (*girard2016.BLIND_COHORTS, *_EARLIER_COHORTS))]
    published = {
        ("hamaneh2022", TCGA): "493 of 513 LUAD, 472 of 501 LUSC",
        ("hamaneh2022", ("htg_gse162520",)): "94.6% on FFPE, not by HTG",
        ("hamaneh2022", ("gse37745",)): "93.6% over 34 sets",
        ("krt5-agr2", TCGA): "91.8% over 32 sets",
    }
    for name, cohorts in product(("hamaneh2022", "krt5-agr2"), tests):
        cohort = load_cohort(cohorts_directory, *cohorts).filter_samples(histology="LUAD,LUSC")
        rows, luad = (
            cohort.score_signature(load_signature(name)),
            cohort.match_values("histology", "LUAD"),
        )
        calls = np.array([row.call for row in rows])
        correct, called = calls == np.where(luad, "LUAD", "LUSC"), calls != ""
        borderline = np.array([row.borderline for row in rows])
        yield (
            *(
                f"`{name}`",
                " + ".join(map(label_cohort, cohorts)),
                rows[0].genes_used,
                format_count(called),
            ),
            *(
                format_count(correct[mask])
                for mask in (called, called & luad, called & ~luad, borderline)
            ),
            published.get((name, cohorts), ""),
        )


def build_detected_genes_table(directory: Path) -> TableRows:
    """Simulate less RNA: raise each sample's limit of detection by 5% of its genes at a time."""
    yield (
        *("Signature", "Minimum", "Fewest detected in a real call"),
        *("Same side, under the minimum", "At the minimum", "Over it"),
    )
    names = (*TCGA, "cptac_luad", "gse10072", "gse33532", "gse37745", "gse42127", "htg_gse162520")
    cohorts = [load_cohort(directory, name) for name in names]
    limits = [np.nanquantile(c.matrix.values, np.arange(20) / 20, axis=1) for c in cohorts]
    for name in ("hamaneh2022", "girard2016-histology-tcga", "girard2016-tumor-tcga"):
        signature, real_counts, counts, agreements = load_signature(name), [], [], []
        for cohort, cohort_limits in zip(cohorts, limits, strict=True):
            scores = cohort.score_signature(signature)
            real_counts += [row.genes_detected for row in scores if row.call]
            is_called = np.array([bool(row.call) for row in scores])
            values = ExpressionReader(cohort.matrix, {}).read_signature(signature).values
            expected = compute_gene_scores(signature.model, values) > 0
            for limit in cohort_limits[:, :, None]:
                censored = np.maximum(values, limit)
                spread = np.nanmax(censored, axis=1) - np.nanmin(censored, axis=1)
                kept = is_called & (spread >= MIN_SIGNAL_LOG2)
                counts += (values > limit).sum(axis=1)[kept].tolist()
                actual = compute_gene_scores(signature.model, censored) > 0
                agreements += (actual == expected)[kept].tolist()
        sides = np.sign(np.array(counts) - signature.min_detected_count)
        yield (
            f"`{name}`",
            f"{signature.min_detected_count} of {len(signature.genes)}",
            min(real_counts),
            *(f"{np.array(agreements)[sides == side].mean():.1%}" for side in (-1, 0, 1)),
        )


def _load_tumors_with_follow_up(cohorts_directory: Path, name: str) -> PublicCohort:
    cohort = load_cohort(cohorts_directory, name)
    return cohort.filter_samples(tissue="tumor", histology="LUAD").select_with_follow_up()


def build_gentles_table(cohorts_directory: Path) -> TableRows:
    signatures = [load_signature(f"gentles2015-{index}") for index in ("mpi", "cpi", "crm")]
    options = ValidationOptions(horizons=(60,), subgroups=("stage=I", "stage=IA"))
    cohorts = [load_cohort(cohorts_directory, name) for name in _SURVIVAL_COHORTS]
    results = [cohort.validate_signatures(signatures, options) for cohort in cohorts]
    yield "Measure", *map(label_cohort, _SURVIVAL_COHORTS), "The paper, on microarrays"
    for index, paper in ("mpi", "543 (182)"), ("crm", "543 (182)"):
        rows = (result[f"gentles2015-{index}"]["", "hazard ratio per unit"] for result in results)
        counts = (f"{row.n} ({row.detail.split()[0]})" for row in rows)
        yield f"{index.upper()}, patients (deaths)", *counts, paper
    groups, per_unit = "hazard ratio, high risk against low risk", "hazard ratio per unit"
    added = "of gentles2015-mpi beside gentles2015-cpi"
    for label, index, subgroup, measure, paper in (
        ("MPI, per SD", "mpi", "", "hazard ratio per SD", ""),
        ("MPI, C-index", "mpi", "", "C-index", ""),
        ("MPI, AUC at 60 months", "mpi", "", "AUC at 60", ""),
        ("MPI, high against low", "mpi", "", groups, "2.42 (1.78–3.29)"),
        ("The same in stage I", "mpi", "stage=I", groups, "2.28 (1.48–3.53)"),
        ("The same in stage IA", "mpi", "stage=IA", groups, "2.99 (1.55–5.76)"),
        ("MPI per unit, in stage I", "mpi", "stage=I", per_unit, "1.02 (1.01–1.03)"),
        ("MPI, proportional hazards", "mpi", "", "proportional-hazards test", ""),
        ("MPI added to CPI: likelihood ratio", "mpi", "", f"likelihood-ratio test {added}", ""),
        ("The same: NRI at 60 months", "mpi", "", f"NRI at 60 {added}", ""),
        ("The same: IDI at 60 months", "mpi", "", f"IDI at 60 {added}", ""),
        ("CPI, per unit", "cpi", "", per_unit, "3.04 (2.32–3.97)"),
        ("CRM, per unit", "crm", "", per_unit, "2.43 (2.05–2.88)"),
        ("CRM, high against low", "crm", "", groups, "3.49 (2.50–4.88)"),
        ("The same in stage I", "crm", "stage=I", groups, "3.43 (2.18–5.39)"),
    ):
        found = (result[f"gentles2015-{index}"].get((subgroup, measure)) for result in results)
        yield label, *map(format_statistic, found), paper


def build_single_patient_table(cohorts_directory: Path) -> TableRows:
    cohort, mpi = (
        _load_tumors_with_follow_up(cohorts_directory, "tcga_luad"),
        load_signature("gentles2015-mpi"),
    )
    fitted_cohorts, _ = fit_cohorts(cohort.matrix, [mpi], cohort.rows)
    single_sample = cohort.select_samples(np.arange(len(cohort.rows)) == 0).matrix

    def rename_gene(old: str, new: str) -> tuple[str, ...]:
        return tuple(new if gene == old else gene for gene in single_sample.genes)

    yield f"{single_sample.samples[0]}, scored", "MPI", "Call"
    for scenario, matrix, reference in (
        ("With the whole cohort", cohort.matrix, fitted_cohorts),
        ("Alone, against the frozen reference", single_sample, fitted_cohorts),
        (
            "Alone, with FCMR named FAIM3",
            replace(single_sample, genes=rename_gene("FCMR", "FAIM3")),
            fitted_cohorts,
        ),
        ("Alone, without a reference", single_sample, ()),
        (
            "Alone, without KRT6A",
            replace(single_sample, genes=rename_gene("KRT6A", "unnamed")),
            fitted_cohorts,
        ),
    ):
        row = score_samples(matrix, [mpi], cohorts=reference)[0]
        yield scenario, "–" if row.score is None else f"{row.score:.9f}", row.call or "no call"


def build_girard_table(cohorts_directory: Path) -> TableRows:
    yield (
        *("Model", "Cohort", "Genes", "Right by sign", "LUAD or tumor", "LUSC or normal"),
        *("Calls", "Indeterminate", "Wrong calls", "The paper, by sign"),
    )
    published = {
        ("histology", "htg_gse162520"): "34 of 35 resections by HTG",
        ("histology", "gse37745"): "93% over 22 sets",
        ("tissue", "htg_gse162520"): "44 of 46 resections by HTG",
        ("tissue", "gse37745"): "86% over 22 sets",
        ("tissue", "tcga_lusc"): "98% of TCGA",
    }
    for recipe in (girard2016.HISTOLOGY, girard2016.TUMOR):
        signature, options = load_signature(recipe.name), recipe.options
        for name in recipe.tested_on:
            cohort = recipe.load_test_cohort(cohorts_directory, name)
            rows, positive = (
                cohort.score_signature(signature),
                cohort.match_values(options.label, options.positive),
            )
            signed = cohort.compute_score_array(signature) * np.where(positive, 1, -1)
            correct, scored = signed > 0, np.isfinite(signed)
            calls = np.array([row.call for row in rows])
            yield (
                *(
                    options.label,
                    label_cohort(name),
                    f"{rows[0].genes_used} of {len(signature.genes)}",
                ),
                *(
                    format_count(correct[mask])
                    for mask in (scored, scored & positive, scored & ~positive)
                ),
                *(format_count(calls != ""), (calls == "indeterminate").sum()),
                (calls == np.where(positive, options.negative, options.positive)).sum(),
                published.get((options.label, name), ""),
            )


def build_girard_limits_table(_cohorts_directory: Path) -> TableRows:
    yield "Model", "Minimum of genes", "Indeterminate", "The paper's band", "Borderline within"
    for recipe, paper in (girard2016.HISTOLOGY, "±0.17"), (girard2016.TUMOR, "±0.10"):
        signature = load_signature(recipe.name)
        assert signature.calls
        band, margin = signature.calls.boundaries[-1], signature.calls.borderline
        yield f"`{recipe.name}`", signature.min_genes, f"±{band}", paper, margin
