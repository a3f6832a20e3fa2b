"""Rebuild the catalog's two Girard models from TCGA. The paper's centroids are not public."""

from collections import defaultdict
from copy import replace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cohorts import PublicCohort, describe_cohort, load_cohort, parse_cohorts_directory
from msgspec import structs

from assayproc.signatures.catalog import MODELS_DIRECTORY
from assayproc.signatures.formulas import compute_gene_scores
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.signatures.model import (
    Calls,
    Correlation,
    Population,
    Signature,
    format_signature_toml,
)
from assayproc.training.cross_validation import classify_with_gene_subsets
from assayproc.training.dataset import FitResult, TrainingSet, discard_progress
from assayproc.training.loading import prepare_training_input
from assayproc.training.methods import centroid
from assayproc.training.options import CentroidOptions
from parsers.core.model import Floats

# Figure 1B, as transcribed in github.com/datachain-uit/CN-23520899-LuanNT (commit 2061786).
HISTOLOGY_GENES = """
    HNF1B SPINK1 LGSN PRR15L CLDN3 SMPDL3B FMO5 RORC TESC CDH15 KCNK5 HPN STK32A NKX2-1 ABCC6 ACSL5
    SFTA2 ALDH3B1 CAPN8 DPP4 GOLT1A
    SOX15 COL7A1 PNCK DST FAM83B DSC3 DAPL1 KRT6C KRT13 KRT16 SERPINB5 VSNL1 DSG3 CLCA2 KRT17 KRT6B
    PKP1 CALML3 TP63 KRT6A KRT5
""".split()
CITATION = (
    "Re-derived after Girard L et al. An Expression Signature as an Aid to the Histologic "
    "Classification of Non-Small Cell Lung Cancer. Clin Cancer Res 2016;22(19):4880-4889. "
    "doi:10.1158/1078-0432.CCR-15-2900. Data: The Cancer Genome Atlas Research Network"
)
MIN_ACCURACY = 0.9
# No setting of either model was chosen on these.
BLIND_COHORTS = ("htg_gse162520", "gse37745", "gse42127", "cptac_luad", "gse10072")


@dataclass(frozen=True)
class ModelRecipe:
    name: str
    title: str
    options: CentroidOptions
    trained_on: tuple[str, ...]
    tuned_on: tuple[str, ...]  # the test cohorts that set `min_genes`
    population: Population
    not_validated: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def tested_on(self) -> tuple[str, ...]:
        return (*BLIND_COHORTS, *self.tuned_on)

    def load_test_cohort(self, cohorts_directory: Path, name: str) -> PublicCohort:
        classes = f"{self.options.positive},{self.options.negative}"
        return load_cohort(cohorts_directory, name).filter_samples(**{self.options.label: classes})


HISTOLOGY = ModelRecipe(
    name="girard2016-histology-tcga",
    title="42 genes: lung adenocarcinoma or squamous cell carcinoma, with centroids from TCGA",
    options=CentroidOptions(
        label="histology", positive="LUAD", negative="LUSC", genes=tuple(HISTOLOGY_GENES)
    ),
    trained_on=("tcga_luad", "tcga_lusc"),
    tuned_on=("gse33532", "bhattacharjee2001", "beer2002"),
    population=Population(
        description="a lung tumor that is either adenocarcinoma or squamous cell carcinoma",
        histology=("LUAD", "LUSC", "NSCLC"),
        tissue=("tumor",),
    ),
    not_validated=("HTG EdgeSeq processed from raw counts", "nCounter and qPCR", "Biopsies"),
    notes=(
        "Not the paper's classifier. The genes are the paper's, by a third party's transcription "
        "of its figure; the centroids and the indeterminate band are ours.",
        "TCGA's two tumor types were quantified by different pipelines, which the centroids carry.",
        "Non-malignant lung mostly scores as LUAD: gate this on girard2016-tumor-tcga.",
    ),
)
TUMOR = ModelRecipe(
    name="girard2016-tumor-tcga",
    title="20 genes: lung tumor or non-malignant lung, with genes and centroids from TCGA",
    options=CentroidOptions(
        label="tissue", positive="tumor", negative="normal", min_size=10, max_size=10, axes="raw"
    ),
    trained_on=("tcga_luad",),
    tuned_on=("tcga_lusc", "gse33532", "bhattacharjee2001", "beer2002"),
    population=Population(
        description="lung tissue that is either non-small-cell cancer or non-malignant",
        histology=("LUAD", "LUSC", "NSCLC", "non-squamous", "large-cell", "normal"),
        tissue=("tumor", "normal"),
    ),
    not_validated=("nCounter, HTG EdgeSeq and qPCR", "FFPE tissue and biopsies"),
    notes=(
        "Not the paper's classifier, whose 20 genes we could not obtain. Genes, centroids and the "
        "indeterminate band are ours, by its method, from adenocarcinomas alone as in the paper.",
        "It is one of four variants that were compared on gse33532, which flatters that result.",
        "A tumor that is mostly stroma can score as normal.",
    ),
)


def derive_signature(recipe: ModelRecipe, cohorts_directory: Path) -> Signature:
    rng, options = np.random.default_rng(0), recipe.options
    training = load_cohort(cohorts_directory, *recipe.trained_on)
    dataset = prepare_training_input(training.matrix, training.rows, options).dataset
    if options.genes:
        fitted = centroid.fit_centroids(
            dataset, np.array([dataset.genes.index(g) for g in options.genes])
        )
    else:
        fitted = centroid.fit_model(dataset, options, rng, discard_progress)
    assert isinstance(fitted.model, Correlation)
    centroids = {g: (round(a, 4), round(b, 4)) for g, (a, b) in fitted.model.centroids.items()}
    fitted = replace(fitted, model=Correlation(centroids=centroids))
    band = round(fitted.indeterminate_half_width, 3)
    test_cohorts = {
        name: recipe.load_test_cohort(cohorts_directory, name) for name in recipe.tested_on
    }
    signature = Signature(
        name=recipe.name,
        title=recipe.title,
        origin="re-derived",
        citation=CITATION,
        specimen="Lung tissue: trained on frozen resections",
        min_genes=find_min_gene_count(
            [test_cohorts[name] for name in recipe.tuned_on], fitted, options
        ),
        not_validated=recipe.not_validated,
        notes=recipe.notes,
        population=recipe.population,
        calls=Calls(
            positive=options.positive,
            negative=options.negative,
            cutoff=0.0,
            borderline=round(
                estimate_replicate_shift(
                    dataset, fitted, load_replicate_differences(cohorts_directory)
                ),
                3,
            ),
            indeterminate=(-band, band),
        ),
        model=fitted.model,
        training={
            "method": "centroid",
            "label": options.label,
            "data": ", ".join(recipe.trained_on),
            "samples": len(dataset.rows),
            "script": "scripts/girard2016.py",
        },
    )
    validated = []
    for name, cohort in test_cohorts.items():
        if any(row.call for row in cohort.score_signature(signature)):
            signs = np.where(cohort.match_values(options.label, options.positive), 1, -1)
            correct_count = int((cohort.compute_score_array(signature) * signs > 0).sum())
            validated.append(
                f"With assayproc, on {describe_cohort(name)}: "
                f"{correct_count} of {len(signs)} right by sign"
            )
    return structs.replace(signature, validated=tuple(validated))


def find_min_gene_count(
    test_cohorts: list[PublicCohort], fitted: FitResult, options: CentroidOptions
) -> int:
    """Return the lowest gene count, from all down to half, before any test cohort fails.

    A cohort fails if over 5% of random subsets of its genes classify under 90% of its samples
    correctly.
    """
    rng, total = np.random.default_rng(0), len(fitted.model.genes)
    signature = Signature(name="unseen", model=fitted.model)
    readings = [
        ExpressionReader(cohort.matrix, {}).read_signature(signature).values
        for cohort in test_cohorts
    ]
    for count in range(total - 1, total // 2 - 1, -1):
        for cohort, values in zip(test_cohorts, readings, strict=True):
            if np.isfinite(values).any(axis=0).sum() < count:
                continue
            sides = classify_with_gene_subsets(values, fitted, count, rng)
            signs = np.where(cohort.match_values(options.label, options.positive), 1, -1)
            accuracy = (sides == signs).mean(axis=1)
            if np.quantile(accuracy, 0.05) < MIN_ACCURACY:
                return count + 1
    return total // 2


def load_replicate_differences(cohorts_directory: Path) -> Floats:
    """Return log2 differences, one row per specimen that Molania's study ran twice."""
    cohort = load_cohort(cohorts_directory, "nanostring_molania2019").filter_samples(low_signal="0")
    lanes = defaultdict(list)
    for row, values in zip(cohort.rows.values(), cohort.matrix.values, strict=True):
        lanes[row["specimen"]].append(values)
    return np.array(
        [replicates[1] - replicates[0] for replicates in lanes.values() if len(replicates) > 1]
    )


def estimate_replicate_shift(dataset: TrainingSet, fitted: FitResult, differences: Floats) -> float:
    """Return the 95th percentile of simulated score shifts, for samples within twice the band.

    No cohort has replicates of these genes, so a replicate is simulated from a real pair's
    differences in other genes.
    """
    rng, model = np.random.default_rng(0), fitted.model
    values = dataset.get_gene_values(model.genes)
    near_cutoff = values[
        np.abs(compute_gene_scores(model, values)) < 2 * fitted.indeterminate_half_width
    ]
    replicate_scores = [
        compute_gene_scores(model, near_cutoff + rng.choice(pair, near_cutoff.shape))
        for pair in differences
    ]
    return float(
        np.quantile(np.abs(replicate_scores - compute_gene_scores(model, near_cutoff)), 0.95)
    )


if __name__ == "__main__":
    cohorts = parse_cohorts_directory(__doc__)
    for model in (HISTOLOGY, TUMOR):
        path = MODELS_DIRECTORY / f"{model.name}.toml"
        path.write_bytes(format_signature_toml(derive_signature(model, cohorts)).encode())
        print(f"Wrote {path}")
