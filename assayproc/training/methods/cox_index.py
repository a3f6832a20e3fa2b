"""Gentles 2015: a molecular index of z-scored genes, a clinical index, and their composite.

1. Keep the genes with P < `p` in a single-gene Cox model. If no more than `clusters` x
   `per_cluster` pass, take that many of the best to step 4.
2. Cluster them, and keep the largest clusters. The paper uses AutoSOME and states no settings.
   Our choice: average linkage on 1 - r.
3. Take `per_cluster` genes from each. Our choice: of its best genes, those that pass most often in
   bootstrap samples.
4. Fit a penalized Cox model to their z-scores. Our choice: the lasso, tuned by cross-validated
   likelihood. The cut-off is the training median.
"""

from copy import replace

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from assayproc.signatures.model import IndexTerm, Linear, Signature
from assayproc.stats.cox import fit_cox, screen_genes
from assayproc.training.covariates import fit_clinical_index
from assayproc.training.dataset import (
    FitResult,
    Indices,
    ProgressCallback,
    TrainingSet,
    compute_percentile_cutoff,
)
from assayproc.training.lasso import fit_lasso
from assayproc.training.options import CoxIndexOptions
from parsers.core.errors import InputError
from parsers.core.model import Floats

_MAX_CLUSTERED = 4000  # the best by P; memory grows with the square of this
_MIN_CLUSTER_FRACTION = 0.05
_SHORTLIST_FACTOR = 3  # x --per-cluster: how many of a cluster's best genes by P are resampled
_PENALTY_FOLDS = 10


def fit_model(
    dataset: TrainingSet,
    options: CoxIndexOptions,
    rng: np.random.Generator,
    report_progress: ProgressCallback,
) -> FitResult:
    """Fit the molecular, clinical or composite index, as `options.index` selects.

    The composite weights the other two by their coefficients in a joint Cox model.

    Parameters
    ----------
    dataset
        Log2 expression, follow-up and covariates, one row per patient.
    options
        The P threshold, and the numbers of clusters, genes per cluster and resamples.
    rng
        Draws the bootstrap samples and the folds that choose the penalty.

    Returns
    -------
    FitResult
        A linear model of the log hazard, with the cut-off at the median training score.
    """
    if options.index == "molecular":
        return _fit_molecular_index(dataset, options, rng, report_progress)
    clinical = fit_clinical_index(dataset)
    if options.index == "clinical":
        return clinical
    molecular = _fit_molecular_index(dataset, options, rng, report_progress)
    scores = np.column_stack([dataset.score_model(part.model) for part in (clinical, molecular)])
    has_scores = np.isfinite(scores).all(axis=1)
    joint = fit_cox(dataset.months[has_scores], dataset.outcome[has_scores], scores[has_scores])
    if not joint.is_finite:
        raise InputError(
            "the clinical and molecular indices give no finite joint Cox model",
            "Train on more patients, or train the two apart",
        )
    parts = {"clinical index": clinical.model, "molecular index": molecular.model}
    indices = tuple(
        IndexTerm(weight=float(weight), signature=Signature(name=name, model=model))
        for weight, (name, model) in zip(joint.coefficients, parts.items(), strict=True)
    )
    return replace(
        molecular,
        model=Linear(indices=indices),
        cutoff=compute_percentile_cutoff(scores[has_scores] @ joint.coefficients),
        notes=clinical.notes + molecular.notes,
    )


def _fit_molecular_index(
    dataset: TrainingSet,
    options: CoxIndexOptions,
    rng: np.random.Generator,
    report_progress: ProgressCallback,
) -> FitResult:
    """Screen genes by Cox P, take the most robust of each cluster, and fit the lasso."""
    p = screen_genes(dataset.months, dataset.outcome, dataset.values).p
    passing_count, target_count = int((p < options.p).sum()), options.clusters * options.per_cluster
    ranked = np.argsort(p)[: min(max(passing_count, target_count), _MAX_CLUSTERED, (p < 1).sum())]
    if not len(ranked):
        raise InputError("no gene varies between the patients", "Check the matrix")
    report_progress(f"{passing_count:,} of {len(p):,} genes have P < {options.p:g}.")
    if len(ranked) > target_count:
        clusters = [
            ranked[c] for c in find_largest_clusters(dataset.values[:, ranked], options.clusters)
        ]
        report_progress(
            f"The largest clusters hold {', '.join(str(len(c)) for c in clusters)} genes."
        )
        ranked = _select_robust_genes(dataset, clusters, options, rng)
    values = dataset.values[:, ranked]
    means, sds = values.mean(axis=0), values.std(axis=0, ddof=1)
    z = (values - means) / sds
    weights, penalty, size_curve = fit_lasso(
        dataset.months, dataset.outcome, z, dataset.iter_folds(_PENALTY_FOLDS, rng)
    )
    nonzero = weights != 0
    report_progress(f"The lasso keeps {nonzero.sum()} of {len(nonzero)} genes.")
    note = (
        f"Only {passing_count} genes had P < {options.p:g}, so the lasso was given the best "
        f"{len(nonzero)}."
    )
    return FitResult(
        model=dataset.build_z_score_model(ranked[nonzero], weights[nonzero] / sds[nonzero]),
        cutoff=compute_percentile_cutoff(z @ weights),
        diagnostics={"genes_passing": passing_count, "penalty": penalty},
        notes=(note,) if passing_count < target_count else (),
        size_curve=size_curve,
    )


def find_largest_clusters(values: Floats, count: int) -> list[Indices]:
    """Cluster the columns of `values`, and return the indices of the `count` largest clusters.

    The tree is cut at the coarsest level where each of them holds 5% of the genes or, if
    there is none, where the smallest of them is largest.
    """
    gene_count = values.shape[1]
    distances = squareform(np.maximum(1 - np.corrcoef(values, rowvar=False), 0), checks=False)
    merges = hierarchy.linkage(distances, "average")[:, :2].astype(np.intp)
    members = {gene: [gene] for gene in range(gene_count)}
    best: list[list[int]] = []
    best_size = 0.0
    for node, (left, right) in enumerate(merges, gene_count):
        if len(members) <= count:
            break
        members[node] = members.pop(left) + members.pop(right)
        largest = sorted(members.values(), key=len, reverse=True)[:count]
        if (size := min(len(largest[-1]), _MIN_CLUSTER_FRACTION * gene_count)) >= best_size:
            best, best_size = largest, size
    return [np.sort(cluster) for cluster in best]


def _select_robust_genes(
    dataset: TrainingSet,
    clusters: list[Indices],
    options: CoxIndexOptions,
    rng: np.random.Generator,
) -> Indices:
    """Select each cluster's genes that pass in the most resamples. Clusters are sorted by P."""
    shortlists = [cluster[: _SHORTLIST_FACTOR * options.per_cluster] for cluster in clusters]
    genes = np.concatenate(shortlists)
    values, pass_counts = dataset.values[:, genes], np.zeros(len(dataset.genes))
    for _ in range(options.resamples):
        resample = rng.integers(len(values), size=len(values))
        screen = screen_genes(dataset.months[resample], dataset.outcome[resample], values[resample])
        pass_counts[genes] += screen.p < options.p
    return np.concatenate(
        [
            shortlist[np.argsort(-pass_counts[shortlist], kind="stable")[: options.per_cluster]]
            for shortlist in shortlists
        ]
    )
