"""Fitting and applying bridges, which bring reagent lots onto the base lot's scale."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import replace

import msgspec
import numpy as np

from assayproc.normalize.lot_factors import (
    BridgeMethod,
    BridgePairs,
    compute_counting_variance,
    cross_validate_factors,
    fit_lot_factors,
)
from assayproc.normalize.state import NormalizationState
from parsers.core.model import Floats, Mask
from parsers.core.serialization import Record
from qc.counts.metrics import compute_row_means, find_within_negative_limit, get_analyte_mask

PANEL_STANDARD = "panel standard"  # the vendor's synthetic pool, which cannot be mixed up
# A mean log2 difference between lots above this, if no other specimen confirms it, indicates a
# mix-up or a bad lane. On real repeats, nearly all such bridges made agreement worse.
_MAX_LOG2_DIFFERENCE = 1.0
# Mean log2. Lots this close before correction agree as well as replicates on one lot do.
_AGREEING_GAP = 0.5


class Lot(Record, frozen=True, order=True):
    """A group of samples with the same probe efficiencies: codeset, lot and PlexSet set."""

    codeset: str
    name: str = ""
    plexset: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.codeset, " ".join(self.name.casefold().split()), self.plexset

    @property
    def label(self) -> str:
        parts = (self.name or self.codeset, self.plexset and f"set {self.plexset}")
        return " ".join(filter(None, parts))


class Bridge(Record, kw_only=True, frozen=True):
    """The per-gene factors that bring one lot onto the base lot's scale."""

    lot: Lot
    specimens: tuple[str, ...]
    # The mean log2 gap between the lots; after correction it is leave-one-out, which takes two.
    gap_before: float
    gap_after: float | None
    method: BridgeMethod
    unmeasured: tuple[str, ...]  # at background, or absent, in every bridge specimen
    factors: Mapping[str, float]  # added to log2 values

    @property
    def failed_check(self) -> bool:
        """True if the lots differ and the factors move left-out specimens further apart."""
        return self.gap_after is not None and self.gap_after > self.gap_before > _AGREEING_GAP

    @property
    def uncorrected(self) -> tuple[str, ...]:
        """The genes that are not corrected where detected. `ratios` corrects any with a factor."""
        return tuple(
            gene for gene in self.unmeasured if self.method == "shrunk" or gene not in self.factors
        )


class SpecimenProfile(msgspec.Struct, frozen=True):
    """One specimen on one lot, averaged over its repeats."""

    log2: Floats
    variance: Floats
    detected: Mask


def compute_specimen_profiles(
    state: NormalizationState, specimens: Mapping[int, str]
) -> dict[str, SpecimenProfile]:
    """Average each specimen's repeats. `specimens` maps rows of `state` to specimen names."""
    rows_by_specimen = defaultdict(list)
    for row, specimen in specimens.items():
        if specimen:
            rows_by_specimen[specimen].append(row)
    genes, profile_by_specimen = get_analyte_mask(state.probes), {}
    for specimen, rows in sorted(rows_by_specimen.items()):
        log2, is_undetected = state.log2[rows][:, genes], state.undetected[rows][:, genes]
        if state.counts is None:  # there the value is only a bound
            log2, variance = np.where(is_undetected, np.nan, log2), np.zeros(log2.shape)
        else:
            variance = compute_counting_variance(state.counts[rows][:, genes]) / len(rows)
        detected = np.asarray(~is_undetected.all(axis=0))
        profile_by_specimen[specimen] = SpecimenProfile(
            compute_row_means(log2.T), compute_row_means(variance.T), detected
        )
    return profile_by_specimen


def fit_bridges(
    state: NormalizationState,
    lots: Sequence[Lot],
    specimens: Sequence[str],
    method: BridgeMethod,
    *,
    base: Lot,
    bridges: Sequence[Bridge] = (),
    standards: Mapping[str, SpecimenProfile] = {},
) -> list[Bridge]:
    """Fit a bridge for each lot that has none, to `base` directly or through a bridged lot.

    A bridge with `failed_check` is returned for its figures only, and links no other lot.
    `standards` are specimens already on the base's scale.
    """
    specimens_by_lot: dict[Lot, dict[int, str]] = defaultdict(dict)
    for row, (lot, specimen) in enumerate(zip(lots, specimens, strict=True)):
        specimens_by_lot[lot][row] = specimen
    base_profiles = compute_specimen_profiles(state, specimens_by_lot.pop(base, {}))
    base_profiles = {**standards, **base_profiles}
    added: list[Bridge] = []
    pending = list(bridges)
    while True:
        for bridge in pending:
            corrected = apply_bridges(state, lots, [bridge])
            base_profiles = (
                compute_specimen_profiles(corrected, specimens_by_lot.pop(bridge.lot, {}))
                | base_profiles
            )
        shared_specimens = {
            lot: base_profiles.keys() & specimens_by_lot[lot].values()
            for lot in sorted(specimens_by_lot)
        }
        if not any(shared_specimens.values()):
            return added
        lot = max(shared_specimens, key=lambda lot: len(shared_specimens[lot]))
        lot_profiles = compute_specimen_profiles(state, specimens_by_lot[lot])
        fitted = _fit_bridge(
            lot,
            state.genes,
            {s: (base_profiles[s], lot_profiles[s]) for s in shared_specimens[lot]},
            method,
        )
        added += [fitted] if fitted else []
        pending = [fitted] if fitted and not fitted.failed_check else []
        if not pending:
            del specimens_by_lot[lot]


def apply_bridges(
    state: NormalizationState, lots: Sequence[Lot | None], bridges: Sequence[Bridge]
) -> NormalizationState:
    """Add each bridge's factors to the log2 values of its lot's samples.

    Parameters
    ----------
    state : NormalizationState
        The samples to correct.
    lots : Sequence[Lot or None]
        Each sample's lot.
    bridges : Sequence[Bridge]
        The bridges. A gene in `Bridge.uncorrected` is unchanged where it is detected.

    Returns
    -------
    NormalizationState
        The corrected state. `linear` is unchanged, in the platform's units.
    """
    log2, genes = state.log2.copy(), state.probes.genes
    undetected = state.undetected
    if bridges and state.counts is not None:
        undetected = find_within_negative_limit(state.counts, state.probes)
    for bridge in bridges:
        rows = np.array([lot == bridge.lot for lot in lots], dtype=np.bool_)
        factors = np.array([bridge.factors.get(gene, 0.0) for gene in genes])
        # An unmeasured probe's factor reflects the background, so it does not apply to a signal.
        is_uncorrected = np.isin(genes, bridge.uncorrected) & ~undetected[rows]
        log2[rows] += np.where(is_uncorrected, 0, factors)
    return replace(state, compute_log2=lambda: log2)


def _fit_bridge(
    lot: Lot,
    genes: tuple[str, ...],
    profile_pairs: Mapping[str, tuple[SpecimenProfile, SpecimenProfile]],
    method: BridgeMethod,
) -> Bridge | None:
    """Fit one lot's bridge; return None if no gene is shared or a mix-up is suspected."""
    ordered = [profile_pairs[specimen] for specimen in sorted(profile_pairs)]
    differences = np.array(
        [base_profile.log2 - lot_profile.log2 for base_profile, lot_profile in ordered]
    )
    if np.isnan(differences).all():
        return None
    pairs = BridgePairs(
        differences,
        np.array(
            [base_profile.variance + lot_profile.variance for base_profile, lot_profile in ordered]
        ),
    )
    measured = np.isfinite(differences) & [
        base_profile.detected | lot_profile.detected for base_profile, lot_profile in ordered
    ]
    factors = defaultdict(list)  # a matrix may have several probes under one gene's name
    for gene, factor in zip(genes, fit_lot_factors(pairs, method).tolist(), strict=True):
        if np.isfinite(factor):
            factors[gene].append(factor)
    # A probe that this codeset lacks is not reported as unmeasured.
    present = np.any(
        [np.isfinite(lot_profile.log2) | ~lot_profile.detected for _, lot_profile in ordered],
        axis=0,
    )
    before, after = cross_validate_factors(pairs, method)
    is_single_standard = PANEL_STANDARD in profile_pairs or lot.plexset  # or its calibration lane
    is_confirmed = is_single_standard if after is None else after <= _MAX_LOG2_DIFFERENCE
    min_difference = np.nanmin(compute_row_means(np.abs(differences)))
    if method == "shrunk" and min_difference > _MAX_LOG2_DIFFERENCE and not is_confirmed:
        return None
    if after is not None and after > before and before <= _AGREEING_GAP:
        # The lots agree, and the fitted factors would only add noise.
        factors, after = defaultdict(list, {gene: [0.0] for gene in factors}), before
    return Bridge(
        lot=lot,
        specimens=tuple(sorted(profile_pairs)),
        gap_before=before,
        gap_after=after,
        method=method,
        unmeasured=tuple(genes[i] for i in np.flatnonzero(present & ~measured.any(axis=0))),
        factors={
            gene: sum(gene_factors) / len(gene_factors) for gene, gene_factors in factors.items()
        },
    )
