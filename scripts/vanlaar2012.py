"""Rebuild the catalog's vanlaar2012-prognosis-tcga. The paper's genes are not available to us.

The prognostic index is `superpc` at its defaults on TCGA's untreated adenocarcinomas, among the
genes that its three test cohorts measure too, so that the model tested is the whole model. An
earlier candidate, among the genes of beer2002, missed the criterion there.

The prognostic criterion was fixed before the first candidate: censored at 60 months, with the
cut-off frozen, each risk group holds a tenth of the patients or more, and the 95% interval of the
hazard ratio of high against low risk lies above 1.

The response index ships only if one of two candidates meets this criterion, which was committed
before the second was trained. Both are `superpc --outcome response` among the genes that the
randomized gse14814_subset has, and each is tried once:

1. gse68465_subset's treated patients, at the defaults. Its unadjusted result on the trial is known.
2. gse42127's treated adenocarcinomas, with all follow-up: by 60 months too few have died to train.

In all of gse14814_subset, censored at 36 months, with the cut-off frozen and adjusted for age, sex,
stage and histology: each group holds a tenth of the patients or more, and the 95% intervals of
chemotherapy's hazard ratio in responders, and of its interaction with the group, lie below 1.
Neither met it. `train` refuses the second, which has 8 deaths.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cohorts import PublicCohort, describe_cohort, load_cohort, parse_cohorts_directory
from formatting import format_cox_term
from msgspec import structs

from assayproc.signatures.catalog import MODELS_DIRECTORY
from assayproc.signatures.model import Population, Signature, format_signature_toml
from assayproc.stats.cox import CoxFit, fit_cox
from assayproc.training.options import SuperpcOptions
from assayproc.training.train import train_signature
from parsers.core.model import Mask

NAME = "vanlaar2012-prognosis-tcga"
TEST_COHORTS = ("gse42127", "cptac_luad", "gse37745")
HORIZON_MONTHS = 60
MIN_GROUP_FRACTION = 0.1
CITATION = (
    "Re-derived after Van Laar RK. Genomic signatures for predicting survival and adjuvant "
    "chemotherapy benefit in patients with non-small-cell lung cancer. BMC Med Genomics 2012;5:30. "
    "doi:10.1186/1755-8794-5-30. Data: The Cancer Genome Atlas Research Network"
)


@dataclass(frozen=True)
class PrognosisEvaluation:
    """High against low risk in one cohort, with the cut-off frozen."""

    high_risk: Mask
    cox: CoxFit

    @property
    def meets_criterion(self) -> bool:
        is_split = has_two_groups(self.high_risk) and not self.cox.unbounded[0]
        return bool(is_split and self.cox.confidence_intervals[0, 0] > 1)


def has_two_groups(in_group: Mask) -> bool:
    return bool(MIN_GROUP_FRACTION <= in_group.mean() <= 1 - MIN_GROUP_FRACTION)


def load_test_cohort(cohorts_directory: Path, name: str) -> PublicCohort:
    return (
        load_cohort(cohorts_directory, name)
        .filter_samples(histology="LUAD")
        .select_with_follow_up()
    )


def evaluate_prognosis(signature: Signature, cohort: PublicCohort) -> PrognosisEvaluation:
    high_risk = cohort.is_above_cutoff(signature)
    cox = fit_cox(*cohort.get_survival(HORIZON_MONTHS), high_risk.astype(np.float64))
    return PrognosisEvaluation(high_risk, cox)


def train_on_tcga(
    cohorts_directory: Path, test_cohorts: tuple[str, ...], where: tuple[str, ...] = ()
) -> Signature:
    """Train `superpc` on tcga_luad, among the genes that all of `test_cohorts` have."""
    tcga = load_cohort(cohorts_directory, "tcga_luad")
    shared_genes = set(tcga.matrix.genes).intersection(
        *(load_cohort(cohorts_directory, name).matrix.genes for name in test_cohorts)
    )
    options = SuperpcOptions(genes=tuple(sorted(shared_genes)), where=where)
    return train_signature(tcga.matrix, tcga.rows, options, name="candidate").signature


def derive_signature(cohorts_directory: Path) -> Signature:
    trained = train_on_tcga(cohorts_directory, TEST_COHORTS)
    statements: dict[bool, list[str]] = {True: [], False: []}
    for name in TEST_COHORTS:
        result = evaluate_prognosis(trained, load_test_cohort(cohorts_directory, name))
        statements[result.meets_criterion].append(
            f"{describe_cohort(name)}, {len(result.high_risk)} adenocarcinomas: hazard ratio "
            f"{format_cox_term(result.cox)}, high against low by {HORIZON_MONTHS} months"
        )
    # `left_out` names patients, and the catalog's files name no library version.
    training = {k: v for k, v in trained.training.items() if k not in ("left_out", "assayproc")}
    return structs.replace(
        trained,
        name=NAME,
        title=f"{len(trained.genes)} genes: risk of death after resection of lung adenocarcinoma, "
        "with genes and weights from TCGA",
        origin="re-derived",
        citation=CITATION,
        specimen="Resected lung adenocarcinoma: trained on frozen tissue",
        validated=tuple(f"With assayproc, on {text}" for text in statements[True]),
        not_validated=(
            *(f"It missed our criterion on {text}" for text in statements[False]),
            "nCounter, HTG EdgeSeq and qPCR",
            "FFPE tissue and biopsies",
            "Predicting benefit from chemotherapy",
        ),
        notes=(
            "Not the paper's index, whose 160 genes we could not obtain. Genes, weights and "
            "cut-off are ours, by its method, and the outcome is overall survival.",
            "It is our second candidate. The first, of 99 genes, missed the criterion on beer2002.",
            "It ranks its genes within the sample, so the cut-off can shift between platforms: "
            "validate it on yours. It needs a whole-transcriptome panel.",
            "The test cohorts include patients who had chemotherapy.",
            *trained.notes,
        ),
        population=Population(
            description="a resected lung adenocarcinoma", histology=("LUAD",), tissue=("tumor",)
        ),
        training=training | {"data": "tcga_luad", "script": "scripts/vanlaar2012.py"},
    )


if __name__ == "__main__":
    signature = derive_signature(parse_cohorts_directory(__doc__))
    path = MODELS_DIRECTORY / f"{NAME}.toml"
    path.write_bytes(format_signature_toml(signature).encode())
    print(f"Wrote {path}")
