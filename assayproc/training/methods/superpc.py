"""Van Laar 2012: supervised principal components (Bair and Tibshirani 2004) of percent ranks.

index = sum of weight x (the gene's percent rank among the signature's genes - its training mean).

1. Keep the genes with P < `p`, adjusted for the covariates, in two or more of ten folds. A gene
   whose score test is under a third of the required chi-square is not fitted. For response, the
   paper adds the prognostic risk group as a covariate, as `prognosis` does.
2. Our choice: add the next best genes until both directions are present (`_balance_directions`).
3. Convert the values to percent ranks among these genes. Our choice: within each sample.
4. Fit a Cox model to the first principal components.
"""

import numpy as np
from scipy.special import chdtri

from assayproc.signatures.model import Linear
from assayproc.stats.cox import fit_cox, screen_genes
from assayproc.stats.row_statistics import compute_percent_ranks
from assayproc.training.covariates import build_design_matrix
from assayproc.training.dataset import (
    FitResult,
    Indices,
    ProgressCallback,
    TrainingSet,
    compute_percentile_cutoff,
)
from assayproc.training.options import SuperpcOptions
from parsers.core.errors import InputError
from parsers.core.model import Floats

_SELECTION_FOLDS = 10
_MIN_SELECTIONS = 2
_CUTOFF_PERCENTILE = {"prognosis": 60, "response": 50}
_MIN_GENES_PER_DIRECTION = 5


def fit_model(
    dataset: TrainingSet,
    options: SuperpcOptions,
    rng: np.random.Generator,
    report_progress: ProgressCallback,
) -> FitResult:
    """Fit a Cox model on the principal components of the selected genes' percent ranks.

    A gene is selected if its covariate-adjusted Cox P is below `options.p` in at least 2 of
    10 folds.

    Parameters
    ----------
    dataset
        Log2 expression, follow-up and covariates, one row per patient.
    options
        The P threshold, the number of components and the outcome.
    rng
        Assigns patients to folds.

    Returns
    -------
    FitResult
        A percent-rank model. The cut-off is the 60th percentile of the training scores for
        prognosis, and the 50th for response.
    """
    covariates = build_design_matrix(dataset)
    selection_counts = np.zeros(len(dataset.genes), dtype=np.intp)
    # A score test avoids fitting the genes that are far from passing.
    min_score = float(chdtri(1, options.p)) / 3
    for held_out in dataset.iter_folds(_SELECTION_FOLDS, rng):
        training = dataset.select_samples(~held_out)
        screen = screen_genes(
            training.months,
            training.outcome,
            training.values,
            covariates[~held_out],
            min_score=min_score,
        )
        selection_counts += screen.p < options.p
    selected = np.flatnonzero(selection_counts >= _MIN_SELECTIONS)
    report_progress(f"{len(selected)} genes have P < {options.p:g} in two or more of ten folds.")
    genes = _balance_directions(dataset, covariates, selected)

    ranks = compute_percent_ranks(dataset.values[:, genes])
    means = ranks.mean(axis=0)
    _, singular_values, axes = np.linalg.svd(ranks - means, full_matrices=False)
    loadings = axes[singular_values > 1e-9][: options.components]
    cox = fit_cox(dataset.months, dataset.outcome, (ranks - means) @ loadings.T)
    if not (len(loadings) and cox.is_finite):
        raise InputError(
            "the ranks of the selected genes give no finite Cox model",
            "Give more genes or patients, or use cox-index",
        )
    weights = cox.coefficients @ loadings
    index = (ranks - means) @ weights
    note = (
        f"{len(selected)} genes had P < {options.p:g}. Ranks need enough genes in both directions, "
        f"so the next best {len(genes) - len(selected)} were added."
    )
    return FitResult(
        model=Linear(
            transform="percent-rank",
            weights=dataset.map_to_genes(genes, weights),
            means=dataset.map_to_genes(genes, means),
        ),
        cutoff=compute_percentile_cutoff(index, _CUTOFF_PERCENTILE[options.outcome]),
        diagnostics={"genes_passing": len(selected)},
        notes=(note,) if len(genes) > len(selected) else (),
    )


def _balance_directions(dataset: TrainingSet, covariates: Floats, selected: Indices) -> Indices:
    """Extend `selected` until each direction has 5 genes and a quarter of the other's count.

    Genes that all rise together keep their ranks, so alone they would carry no signal.
    """
    z = screen_genes(dataset.months, dataset.outcome, dataset.values[:, selected], covariates).z
    counts = {1: int((z > 0).sum()), -1: int((z < 0).sum())}
    minimum = max(_MIN_GENES_PER_DIRECTION, max(counts.values()) // 4)
    if min(counts.values()) >= minimum:
        return selected
    z = screen_genes(dataset.months, dataset.outcome, dataset.values, covariates).z
    others = np.setdiff1d(np.flatnonzero(z), selected)
    added = [
        others[np.argsort(-sign * z[others])[: max(minimum - count, 0)]]
        for sign, count in counts.items()
    ]
    return np.union1d(selected, np.concatenate(added))
