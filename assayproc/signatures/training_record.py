"""Digests of a signature's training samples, by which `validate` recognizes them."""

import hashlib
from collections.abc import Mapping
from copy import replace

import numpy as np

from assayproc.signatures.clinical import SampleSheetRow
from assayproc.signatures.gene_values import ExpressionReader
from assayproc.signatures.model import Signature
from parsers.core.model import Matrix

_DIGEST_LENGTH = 10  # hexadecimal digits
_DIGEST_DECIMALS = 5  # of log2 values: a file saved by a spreadsheet keeps about ten digits
_MAX_UNCALLED_FRACTION = 0.02  # of the training samples, for too few detected genes
VARIES = "values that differed between runs"


def add_training_record(
    signature: Signature, matrix: Matrix, annotations: Mapping[str, SampleSheetRow]
) -> Signature:
    """Add `min_detected`, `normalization` and `training_digests`. `matrix` is the training set."""
    expression = ExpressionReader(matrix, {})
    digests = " ".join(sorted(_compute_digests(signature, expression, annotations)))
    signature = replace(signature, training_digests=digests)
    if not signature.model.genes:
        return signature
    detected_counts = expression.read_signature(signature).detected.sum(axis=1)
    # A model's genes may all mark one class, and be undetected in the other.
    observed = int(np.quantile(detected_counts, _MAX_UNCALLED_FRACTION, method="lower"))
    records = [state.normalization for state in expression.states if state.normalization]
    values = {key: {record.get(key) for record in records} for record in records for key in record}
    return replace(
        signature,
        min_detected=max(min(signature.min_detected_count, observed), 1),
        normalization={
            key: records[0][key] if len(distinct) == 1 else VARIES
            for key, distinct in values.items()
        },
    )


def find_training_samples(
    signature: Signature,
    matrix: Matrix,
    annotations: Mapping[str, SampleSheetRow],
    gene_map: Mapping[str, str],
) -> set[str]:
    """Return the samples of `matrix` that `signature`, or one of its indices, was trained on."""
    samples = set()
    for part in signature.parts:
        if known := set(part.training_digests.split()):
            digests = _compute_digests(part, ExpressionReader(matrix, gene_map), annotations)
            pairs = zip(matrix.samples, digests, strict=True)
            samples |= {sample for sample, digest in pairs if digest in known}
    return samples


def describe_training_overlap(signature: Signature, count: int, sample_count: int) -> str:
    """Return the warning for a validation of which `count` samples were used in training."""
    figures = ", ".join(f"{row.measure} {row.value:.3f}" for row in signature.performance)
    return (
        f"{count} of these {sample_count} samples are the training samples of {signature.name}, "
        "so its figures here are too optimistic and validate nothing."
    ) + (f" By {signature.performance[0].method}, it has {figures}." if figures else "")


def _compute_digests(
    signature: Signature, expression: ExpressionReader, annotations: Mapping[str, SampleSheetRow]
) -> list[str]:
    """Hash record sample's values of the model's genes or, if it has none, its sheet row.

    Names are no identity: other cohorts reuse them, and a shared file must not hold them.
    """
    if genes := signature.model.genes:
        values = expression.read_genes(genes, signature).values.round(_DIGEST_DECIMALS) + 0.0
        texts = map(repr, values.tolist())
    else:
        rows = (sorted(annotations.get(name, {}).items()) for name in expression.matrix.samples)
        texts = map(repr, rows)
    return [hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH] for text in texts]
