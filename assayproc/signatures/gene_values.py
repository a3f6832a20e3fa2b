"""Extract a signature's genes from a matrix, as measured, undetected or absent in each sample."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import replace

import msgspec
import numpy as np

from assayproc.signatures.gene_names import GeneIndex
from assayproc.signatures.model import Linear, Signature
from assayproc.signatures.reasons import Reason, create_reason
from assayproc.signatures.sample_state import to_sample_matrix
from assayproc.signatures.scales import FAINT_CYCLE, find_detection_floors, to_log2
from assayproc.stats.row_statistics import average_rows
from parsers.core.errors import InputError
from parsers.core.model import Floats, Mask, Matrix
lazy from assayproc.normalize.quantile import normalize_quantiles


class GeneReadings(msgspec.Struct, frozen=True):
    """Log2 expression of selected genes, with one row per sample and one column per gene."""

    values: Floats  # an undetected gene's count or, where it has none, its bound; NaN: absent
    undetected: Mask
    detected: Mask  # measured, not undetected, and not the 0 of log2(count + 1)
    bounds: Floats  # the upper limit of an undetected gene
    bound_only: Mask  # undetected, and with no value of its own
    has_no_signal: Mask  # by sample: genes were measured, and every one is at the background
    notes: tuple[str, ...]  # on the genes' names
    reasons: tuple[Reason, ...] = ()  # each withholds every sample's call


class ExpressionReader:
    """A matrix with its gene index and scale checks, shared by all signatures that score it."""

    def __init__(self, matrix: Matrix, gene_map: Mapping[str, str]) -> None:
        self.matrix = to_sample_matrix(matrix)
        self.states = [self.matrix.states[sample] for sample in matrix.samples]
        self.index = GeneIndex(matrix.genes, gene_map)
        self._floors = find_detection_floors(matrix)[:, None]

    def get_scale_mismatches(self, signature: Signature) -> list[Reason | None]:
        """Return by sample why its values are not on a scale that `signature` accepts."""
        # A gene's z-score is the same whether or not the gene was centered first.
        accepts_centered = signature.needs_reference or signature.scale == "centered"
        return [
            None if reason and accepts_centered and reason.code == "looks_centered" else reason
            for reason in (state.scale_mismatch for state in self.states)
        ]

    def require_scale(self, signature: Signature) -> None:
        """Raise InputError if many samples are on another scale than the declared one.

        With few genes the check can miss single samples, which would then get a call.
        """
        mismatch_counts = Counter(
            reason.text for reason in self.get_scale_mismatches(signature) if reason
        )
        if signature.model.genes and mismatch_counts.total() >= max(
            5, len(self.matrix.samples) / 4
        ):
            raise InputError(
                f"{signature.name} cannot score this matrix, since in {mismatch_counts.total()} of "
                f"{len(self.matrix.samples)} samples {mismatch_counts.most_common(1)[0][0]}"
            )

    def read_signature(self, signature: Signature) -> GeneReadings:
        """Read the genes of `signature.model`, applying its ΔCt or quantile normalization."""
        model = signature.model
        readings = self.read_genes(model.genes, signature)
        if self.matrix.scale == "ct" and signature.housekeeping:
            readings = self._subtract_housekeeping(readings, signature)
        if not (isinstance(model, Linear) and model.quantiles):
            return readings
        panel = self.read_genes(model.quantiles.genes, signature).values
        normalized = normalize_quantiles(panel, np.array(model.quantiles.target))
        values = normalized[:, [model.quantiles.genes.index(gene) for gene in model.genes]]
        return replace(readings, values=values, bounds=values)

    def _subtract_housekeeping(self, readings: GeneReadings, signature: Signature) -> GeneReadings:
        """Convert -Ct to -ΔCt, so that the amount of input RNA does not move the score."""
        names = " and ".join(signature.housekeeping)
        if not any(self.index.find_columns(signature.housekeeping)):
            reason = create_reason("needs_housekeepers", genes=names)
            return replace(readings, reasons=(reason,))
        housekeepers = self.read_genes(signature.housekeeping, signature)
        is_complete = ~(housekeepers.undetected | np.isnan(housekeepers.values)).any(
            axis=1, keepdims=True
        )
        housekeeping_mean = np.where(
            is_complete, average_rows(housekeepers.values)[:, None], np.nan
        )
        return replace(
            readings,
            values=readings.values - housekeeping_mean,
            undetected=readings.undetected & is_complete,
            detected=readings.detected & is_complete,
            bounds=readings.bounds - housekeeping_mean,
            bound_only=readings.bound_only & is_complete,
            notes=(*readings.notes, f"relative to {names}, each of which must have a Ct"),
        )

    def read_genes(self, genes: Sequence[str], signature: Signature) -> GeneReadings:
        """Read `genes` in log2, combining each gene's probes by `signature.probes`."""
        rule = signature.probes
        columns = self.index.find_columns(genes, exact_first=signature.origin == "trained")
        log2 = to_log2(self.matrix, [column for gene_columns in columns for column in gene_columns])
        raw_values = np.where(np.isfinite(log2.values), log2.values, np.nan)
        bounds = np.full(raw_values.shape, np.nan) if log2.bounds is None else log2.bounds
        # As in published RNA-seq analyses, a log2(count + 1) of 0 is a value, not a bound.
        bounds = np.where(
            (raw_values == self._floors) & (raw_values != 0), np.fmax(bounds, raw_values), bounds
        )
        censored = np.isfinite(bounds)
        filled = np.where(censored & np.isnan(raw_values), bounds, raw_values)
        upper_limits = np.where(censored, np.fmax(bounds, raw_values), raw_values)

        shape = (len(raw_values), len(genes))
        values, gene_limits = np.full(shape, np.nan), np.full(shape, np.nan)
        undetected, bound_only = np.zeros(shape, np.bool_), np.zeros(shape, np.bool_)
        combine = average_rows if rule == "mean" else lambda block: np.fmax.reduce(block, axis=1)
        end = 0
        for gene, gene_columns in enumerate(columns):
            probes = slice(end, end := end + len(gene_columns))
            if gene_columns:
                values[:, gene] = combine(filled[:, probes])
                gene_limits[:, gene] = combine(upper_limits[:, probes])
                without_value = censored[:, probes] | np.isnan(raw_values[:, probes])
                undetected[:, gene] = without_value.all(axis=1) & censored[:, probes].any(axis=1)
                bound_only[:, gene] = undetected[:, gene] & np.isnan(raw_values[:, probes]).all(
                    axis=1
                )
        missing = [
            gene for gene, gene_columns in zip(genes, columns, strict=True) if not gene_columns
        ]
        notes = (
            *self.index.describe_aliases(genes, columns, rule),
            *self.index.describe_near_matches(missing),
        )
        faint = values <= (-FAINT_CYCLE if self.matrix.scale == "ct" else self._floors)
        absent = np.isnan(values)
        has_no_signal = (undetected | faint | absent).all(axis=1) & ~absent.all(axis=1)
        detected = ~(absent | undetected | (values <= self._floors))
        return GeneReadings(
            values, undetected, detected, gene_limits, bound_only, has_no_signal, notes
        )
