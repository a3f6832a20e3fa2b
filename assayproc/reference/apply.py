"""Application of a reference's lot factors, and reporting of what stays uncorrected."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from assayproc.normalize.lot_correction import Lot, apply_bridges
from assayproc.normalize.state import AppliedStep, FitSource, NormalizationState, rename_genes
from assayproc.reference.compatibility import map_to_reference_gene_names
from assayproc.reference.model import Reference
from parsers.core.message_format import format_truncated_list


class LotCorrection(msgspec.Struct, frozen=True):
    """The lot-corrected state, with the samples and genes that could not be corrected."""

    state: NormalizationState
    steps: tuple[AppliedStep, ...] = ()
    unbridged: Mapping[str, str] = {}  # by sample, the reason
    # By sample: detected genes that its lot's bridge could not measure.
    uncorrected: Mapping[str, Sequence[str]] = {}
    warnings: tuple[str, ...] = ()


def correct_lots(
    state: NormalizationState, lots: Sequence[Lot], reference: Reference | None
) -> LotCorrection:
    """Bring each sample onto the base lot's scale, if `reference` has a bridge for its lot."""
    if reference is None or reference.base_lot is None:
        return LotCorrection(state, warnings=_warn_of_mixed_lots(lots))
    reference_lot_by_lot = {lot: reference.find_lot(lot) for lot in set(lots)}
    reference_lots = [reference_lot_by_lot[lot] for lot in lots]
    bridges = [
        bridge for bridge in reference.bridges if bridge.lot in reference_lot_by_lot.values()
    ]
    genes = map_to_reference_gene_names(reference, state.probes.genes)
    column_by_gene = {gene: i for i, gene in enumerate(genes)}
    uncorrected_by_lot = {
        b.lot: [gene for gene in b.uncorrected if gene in column_by_gene] for b in bridges
    }
    counts = Counter(reference_lots)
    # Only a version 1 reference stores such a bridge. Its values stay, but support no call.
    failed: dict[Lot | None, str] = {
        bridge.lot: f"the bridge of lot {bridge.lot.label} fails its leave-one-out check: check "
        "the `specimen` names, and fit a new reference"
        for bridge in bridges
        if bridge.failed_check
    }
    return LotCorrection(
        rename_genes(
            apply_bridges(rename_genes(state, genes), reference_lots, bridges), state.probes.genes
        ),
        steps=tuple(
            AppliedStep(
                name="codeset",
                summary=f"Brought {counts[bridge.lot]} samples of lot {bridge.lot.label} onto the "
                f"scale of {reference.base_lot.label}, by {len(bridge.specimens)} specimens.",
                fitted_on=FitSource.REFERENCE,
            )
            for bridge in bridges
        ),
        unbridged={
            sample: failed.get(reference_lot_by_lot[lot]) or describe_unbridged_lot(lot, reference)
            for sample, lot in zip(state.samples, lots, strict=True)
            if reference_lot_by_lot[lot] is None or reference_lot_by_lot[lot] in failed
        },
        uncorrected={
            sample: [
                gene for gene in uncorrected_by_lot[lot] if not is_undetected[column_by_gene[gene]]
            ]
            for sample, lot, is_undetected in zip(
                state.samples, reference_lots, state.undetected, strict=True
            )
            if lot in uncorrected_by_lot
        },
        warnings=tuple(
            f"The bridge of lot {lot.label} could not measure {format_truncated_list(genes)}: "
            "where they are detected, they are not corrected."
            for lot, genes in uncorrected_by_lot.items()
            if genes
        ),
    )


def describe_unbridged_lot(lot: Lot, reference: Reference) -> str:
    known = format_truncated_list(known.label for known in reference.lots)
    if not lot.name and any(
        reference_lot.name
        for reference_lot in reference.lots
        if lot.codeset in ("", reference_lot.codeset)
    ):
        return f"its lot is unknown: give it in the sample sheet (the reference has {known})"
    return (
        f"lot {lot.label} is not bridged to the reference's scale ({known}): "
        "add it with `assayproc reference --extend`"
    )


def _warn_of_mixed_lots(lots: Sequence[Lot]) -> tuple[str, ...]:
    labels = sorted({lot.key: lot.label or "unnamed" for lot in lots}.values())
    if len(labels) < 2:
        return ()
    return (
        f"Differences between these lots or sets are not corrected: "
        f"{format_truncated_list(labels, 8)}. To correct "
        "them, run one specimen on each and fit a reference with `assayproc reference`.",
    )
