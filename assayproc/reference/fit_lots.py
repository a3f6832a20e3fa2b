"""Fitting of a reference's lots: the choice of base lot, and a bridge for each other."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import structs

from assayproc.normalize.lot_correction import (
    PANEL_STANDARD,
    Bridge,
    Lot,
    SpecimenProfile,
    apply_bridges,
    compute_specimen_profiles,
    fit_bridges,
)
from assayproc.normalize.state import NormalizationState, rename_genes
from assayproc.reference.compatibility import map_to_reference_gene_names
from assayproc.reference.model import VERSION, LotNote, Reference
from assayproc.signatures.clinical import is_control, parse_clinical_cell
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.tabular.cells import normalize_header

_NO_LOT_ADDED_NOTE = "No lot was added: give the bridge specimens' runs on the earlier lot too."
_NO_SHARED_SPECIMEN_REASON = "no passed `specimen` was run both on it and on a bridged lot."
_SUSPECTED_MIX_UP_REASON = (
    "each bridge specimen that passed QC on both lots differs more than twofold between them, as "
    "after a mix-up, or no gene was measured on both. Check the `specimen` names and which samples "
    "failed, and run more specimens on both lots."
)


def get_specimen_key(row: Mapping[str, str]) -> str:
    """Return the normalized specimen of `row`. Every Panel Standard is the same specimen."""
    is_standard = normalize_header(row.get("role", "")) == normalize_header(PANEL_STANDARD)
    standard = PANEL_STANDARD if is_standard else ""
    specimen = parse_clinical_cell("specimen", row.get("specimen", ""))  # None for "unknown"
    return " ".join(str(specimen or standard).casefold().split())


def fit_lots(
    reference: Reference,
    state: NormalizationState,
    lots: Sequence[Lot],
    annotations: Mapping[str, Mapping[str, str]],
    base_lot: str,
) -> Reference:
    """Return `reference` with bridges for the lots that it lacks; existing ones are fixed."""
    state = rename_genes(state, map_to_reference_gene_names(reference, state.probes.genes))
    lots = [
        lot if parse_clinical_cell("lot", lot.name) else structs.replace(lot, name="")
        for lot in lots
    ]
    if extending := len(reference.fitted_on) > 1:
        reference = _assign_base_lot_name(reference, lots, base_lot)
    canonical_lots = {
        lot.key: lot for lot in (*reversed(lots), *reference.unbridged, *reference.lots)
    }
    lots = [canonical_lots[lot.key] for lot in lots]
    base = reference.base_lot or _choose_base_lot(lots, base_lot)
    rows = [annotations[sample] for sample in state.samples]
    # Among named lots, a sample with none could be of any, and must not bridge them.
    codesets_with_lots = {lot.codeset for lot in (*lots, base) if lot.name}
    has_unknown_lot = [not lot.name and lot.codeset in codesets_with_lots for lot in lots]
    specimens = [
        "" if is_unknown else get_specimen_key(row)
        for is_unknown, row in zip(has_unknown_lot, rows, strict=True)
    ]
    fitted = fit_bridges(
        state,
        lots,
        specimens,
        reference.assay.lots.method,
        base=base,
        bridges=reference.bridges,
        standards=_load_standard_profiles(reference, state.genes),
    )
    added = [bridge for bridge in fitted if not bridge.failed_check]
    bridges = (*reference.bridges, *added)
    on_scale = {base, *(bridge.lot for bridge in bridges)}
    unbridged_lots = {
        lot for lot, is_unknown in zip(lots, has_unknown_lot, strict=True) if not is_unknown
    } - on_scale
    controls = {
        i: specimens[i] for i, row in enumerate(rows) if is_control(row) and lots[i] in on_scale
    }
    standards = (
        compute_specimen_profiles(apply_bridges(state, lots, bridges), controls) if controls else {}
    )
    measured_pairs = set(zip(lots, specimens, strict=True))
    base_specimens = {
        *reference.standards,
        *(specimen_key for lot, specimen_key in measured_pairs if lot in on_scale),
    } - {""}
    attempted_lots = {lot for lot, specimen in measured_pairs if specimen in base_specimens}
    causes = dict.fromkeys(attempted_lots, _SUSPECTED_MIX_UP_REASON) | {
        bridge.lot: _describe_failed_check(bridge) for bridge in fitted if bridge.failed_check
    }
    if reference.version == 1:
        reference = _migrate_lot_notes(reference)
    superseded_lots = {None, *on_scale, *unbridged_lots}
    lot_notes = [
        *(note for note in reference.lot_notes if note.lot not in superseded_lots),
        *(
            LotNote(
                lot=lot,
                text=f"Lot {lot.label} is not bridged, and its samples get no calls: "
                + causes.get(lot, _NO_SHARED_SPECIMEN_REASON),
            )
            for lot in sorted(unbridged_lots)
        ),
    ]
    notes = [*reference.notes, *map(_describe_weak_bridge, added)]
    if unknown_lot_samples := [
        name for name, is_unknown in zip(state.samples, has_unknown_lot, strict=True) if is_unknown
    ]:
        notes.append(
            f"The sample sheet gives no lot for {format_truncated_list(unknown_lot_samples)}, so "
            "they were not used."
        )
    if extending and not added and not unbridged_lots & attempted_lots:
        lot_notes.append(LotNote(lot=None, text=_NO_LOT_ADDED_NOTE))
    is_single_unnamed_lot = not (bridges or unbridged_lots or base.name or base.plexset)
    return structs.replace(
        reference,
        base_lot=None if is_single_unnamed_lot else base,
        bridges=bridges,
        unbridged=tuple(sorted({*reference.unbridged, *unbridged_lots} - on_scale)),
        standards={
            **{
                name: _serialize_profile(profile, state.genes)
                for name, profile in standards.items()
            },
            **reference.standards,
        },
        notes=tuple(dict.fromkeys(filter(None, notes))),
        lot_notes=tuple(lot_notes),
    )


def _choose_base_lot(lots: Sequence[Lot], name: str) -> Lot:
    """Return the lot or codeset `name`, or else the largest; for PlexSet, the first set."""
    sizes = Counter(lots)
    candidates = [lot for lot in sorted(sizes) if not name or _matches_lot_name(lot, name)]
    if not candidates:
        raise InputError(
            f"no passed sample is of the lot {name}",
            "Give lots in the sample sheet's `lot` column; these samples have "
            + (format_truncated_list(sorted({lot.name for lot in lots if lot.name})) or "none"),
        )
    return min(candidates, key=lambda lot: (not lot.name, lot.plexset, -sizes[lot]))


def _assign_base_lot_name(reference: Reference, lots: Sequence[Lot], name: str) -> Reference:
    """Prepare `reference` for extension, giving `name` to a base lot that has none."""
    base = reference.base_lot or Lot(reference.panels[0].name)
    if _matches_lot_name(base, name):
        name = ""
    if name and (
        base.name or any(_matches_lot_name(Lot(panel.name), name) for panel in reference.panels)
    ):
        raise InputError(
            f"the reference's base lot is {base.label}, and --extend cannot change that",
            "Leave out --base-lot",
        )

    def apply_name(lot: Lot) -> Lot:  # of a PlexSet, every set
        return structs.replace(lot, name=lot.name or name) if lot.codeset == base.codeset else lot

    reference = structs.replace(
        reference,
        base_lot=apply_name(base),
        bridges=tuple(
            structs.replace(bridge, lot=apply_name(bridge.lot)) for bridge in reference.bridges
        ),
        unbridged=tuple(map(apply_name, reference.unbridged)),
    )
    for codeset in sorted({lot.codeset for lot in reference.lots if not lot.name}):
        if names := sorted({lot.name for lot in lots if lot.codeset == codeset} - {""}):
            raise InputError(
                f"the reference was fitted on {codeset} with no lot's name, and these samples "
                f"have lots ({format_truncated_list(names)})",
                "Say with --base-lot which lot it was fitted on"
                if codeset == base.codeset
                else "Fit a new reference, with every sample's `lot` in the sample sheet",
            )
    return reference


def _matches_lot_name(lot: Lot, name: str) -> bool:
    return normalize_header(name) in {
        normalize_header(text) for text in (lot.name, lot.codeset, lot.label) if text
    }


def _migrate_lot_notes(reference: Reference) -> Reference:
    """Upgrade version 1, whose `notes` held the lot notes. These are the texts that 0.2.0 wrote."""
    lot_by_prefix: dict[str, Lot | None] = {
        "No lot was added: ": None,
        **{f"Lot {lot.label} is not bridged, ": lot for lot in reference.unbridged},
    }
    lot_notes = tuple(
        LotNote(lot=lot, text=note)
        for note in reference.notes
        for prefix, lot in lot_by_prefix.items()
        if note.startswith(prefix)
    )
    moved_texts = {note.text for note in lot_notes}
    notes = tuple(note for note in reference.notes if note not in moved_texts)
    return structs.replace(reference, version=VERSION, notes=notes, lot_notes=lot_notes)


def _describe_weak_bridge(bridge: Bridge) -> str:
    if bridge.gap_after is None:
        return f"Lot {bridge.lot.label} rests on one specimen, so its bridge cannot be checked."
    return ""


def _describe_failed_check(bridge: Bridge) -> str:
    return (
        f"its bridge fails the leave-one-out check: the mean log2 gap between the lots rises from "
        f"{bridge.gap_before:.2f} to {bridge.gap_after:.2f}. Check that each `specimen` names the "
        "same material on both lots, and run more specimens on both."
    )


def _serialize_profile(
    profile: SpecimenProfile, genes: Sequence[str]
) -> dict[str, tuple[float, float, bool]]:
    cells = zip(
        profile.log2.tolist(), profile.variance.tolist(), profile.detected.tolist(), strict=True
    )
    return {gene: cell for gene, cell in zip(genes, cells, strict=True) if np.isfinite(cell[0])}


def _load_standard_profiles(
    reference: Reference, genes: Sequence[str]
) -> dict[str, SpecimenProfile]:
    profile_by_name = {}
    for name, cells in reference.standards.items():
        log2, variance, detected = np.array(
            [cells.get(gene, (np.nan, np.nan, 0)) for gene in genes]
        ).T
        profile_by_name[name] = SpecimenProfile(log2, variance, detected > 0)
    return profile_by_name
