"""Compatibility checks of runs, matrices and assays against a reference."""

from collections.abc import Iterable, Sequence

import msgspec

from assayproc.assay import Assay
from assayproc.normalize.steps import AnyStep
from assayproc.reference.model import Panel, Reference, create_panel, derive_panel
from assayproc.signatures.gene_names import GeneIndex
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun, Platform, Run
from parsers.core.serialization import Record

_REFIT_FIX = "Use the reference that was fitted for it, or fit one with `assayproc reference`"
_MAX_ALIAS_LOOKUPS = 500  # looking a name up takes a millisecond


def map_to_reference_gene_names(reference: Reference, genes: Sequence[str]) -> tuple[str, ...]:
    """Return `genes` as `reference` names them, such as KRT5 for Krt5 or FCMR for FAIM3."""
    reference_genes = reference.known_genes
    smaller, larger = sorted(
        (sorted(set(genes) - reference_genes), sorted(reference_genes.difference(genes))), key=len
    )
    if not smaller:
        return tuple(genes)
    matches = zip(
        smaller, GeneIndex(larger).find_columns(smaller[:_MAX_ALIAS_LOOKUPS]), strict=False
    )
    aliases = {name: larger[columns[0]] for name, columns in matches if len(columns) == 1}
    aliases |= {other: name for name, other in aliases.items()}
    return tuple(aliases.get(gene, gene) for gene in genes)


def find_matching_panel(reference: Reference, run: Run) -> Panel | None:
    """Return the reference's panel for `run`, or None.

    Panel names must agree if both have one. A qPCR plate may hold a subset of the targets.
    """
    run_panel = derive_panel(run)
    if isinstance(run, PlateRun):
        export_references = (gene for plate in run.plates for gene in plate.reference_genes)
        # expression.csv leaves the reference genes out.
        ignored_genes = _casefold_names(
            [*reference.housekeepers, *(export_references if reference.is_from_matrix else ())]
        )
        targets = (
            _casefold_names(map_to_reference_gene_names(reference, run_panel.genes)) - ignored_genes
        )
        reference_genes = _casefold_names(reference.known_genes) - ignored_genes
        is_compatible = targets <= reference_genes or (
            _can_accept_extra_genes(reference) and reference_genes <= targets
        )
        return reference.panels[0] if is_compatible else None
    if run_panel in reference.panels:
        return run_panel
    candidates = [p for p in reference.panels if not run.panel or p == create_panel("", p.genes)]
    matches = [
        panel
        for panel in candidates
        if panel.genes == run_panel.genes
        or (_can_accept_extra_genes(reference) and set(panel.genes) <= set(run_panel.genes))
    ]
    return matches[0] if len(matches) == 1 else None


def require_platform(reference: Reference, platform: Platform) -> None:
    """Raise InputError unless `reference` applies to instrument files of `platform`."""
    if reference.platform is None or (reference.is_from_matrix and reference.scale != "log2"):
        raise InputError(
            f"the reference was fitted on a {reference.scale} matrix of "
            f"{reference.platform or 'no declared platform'}, and serves only such matrices",
            "Fit it on the instrument's files, or on their expression.csv with --scale log2 and "
            "--platform",
        )
    if platform != reference.platform:
        raise InputError(
            f"the reference is for {reference.platform}, and this is {platform}", _REFIT_FIX
        )


def require_panel(reference: Reference, run: Run) -> Panel:
    """Return the reference's panel for `run`, or raise InputError naming the difference."""
    if panel := find_matching_panel(reference, run):
        return panel
    run_panel = derive_panel(run)
    nearest = max(reference.panels, key=lambda panel: len(set(panel.genes) & set(run_panel.genes)))
    raise InputError(
        f"the reference is for the panel "
        f"{format_truncated_list(panel.name for panel in reference.panels)}, "
        f"and this run is of "
        f"{run_panel.name}{_describe_gene_difference(nearest.genes, run_panel.genes, 'run')}",
        f"{_REFIT_FIX}; --extend bridges a new codeset, given a `specimen` that was run on both",
    )


def require_genes(reference: Reference, genes: Sequence[str]) -> None:
    """Raise InputError unless a matrix of `genes` is compatible with `reference`.

    A subset of the genes is accepted, unless a step computes its scale from all of them.
    """
    matrix_genes = set(map_to_reference_gene_names(reference, genes))
    reference_genes = reference.known_genes
    steps = [step.name for step in reference.steps if step.reads_all_genes]
    if reference.is_from_matrix and steps and matrix_genes and matrix_genes != reference_genes:
        raise InputError(
            f"the reference's {format_truncated_list(steps)} step needs the very genes that it "
            f"was fitted on" + _describe_gene_difference(reference_genes, matrix_genes, "matrix"),
            "Give the whole matrix, or fit a reference on these genes",
        )
    mostly_shared = 2 * len(matrix_genes & reference_genes) > min(
        len(matrix_genes), len(reference_genes)
    )
    if not (
        matrix_genes <= reference_genes or (_can_accept_extra_genes(reference) and mostly_shared)
    ):
        difference = _describe_gene_difference(reference_genes, matrix_genes, "matrix")
        raise InputError(f"the reference is for another panel{difference}", _REFIT_FIX)


def require_assay(reference: Reference, assay: Assay, steps: Sequence[AnyStep]) -> None:
    """Raise InputError if `assay` differs from the reference's in a way that alters values.

    QC limits, controls and signatures may differ. `steps` are those of the reference's
    assay that apply to the data being processed.
    """
    frozen = reference.assay
    differences = []
    # A lab that began with the platform's default may write its own assay later.
    if frozen.name not in (assay.name, reference.platform):
        differences.append(f"it is named {frozen.name or 'nothing'}, not {assay.name}")
    if (assay.steps or ()) != tuple(steps):
        differences.append(_describe_step_difference(steps, assay.steps or ()))
    if assay.housekeeping and _casefold_names(assay.housekeeping) != _casefold_names(
        reference.housekeepers
    ):
        differences.append(
            f"its housekeepers are {format_truncated_list(reference.housekeepers) or 'none'}, "
            f"not {format_truncated_list(assay.housekeeping)}"
        )
    if reference.cohorts and assay.genes != frozen.genes:
        changed = dict(sorted(assay.genes.items() ^ frozen.genes.items()))
        differences.append(
            f"its means and SDs took other [genes] for {format_truncated_list(changed)}"
        )
    qpcr = msgspec.structs.replace(frozen.qpcr, confidence=assay.qpcr.confidence)
    differences += _describe_changed_keys(qpcr, assay.qpcr, "qpcr")
    differences += _describe_changed_keys(frozen.lots, assay.lots, "lots")
    if differences:
        raise InputError(
            f"the reference was fitted with another assay: {'; '.join(differences)}",
            "Leave out --assay and --housekeeping to use the reference's own, or fit a new one",
        )


def _can_accept_extra_genes(reference: Reference) -> bool:
    """Return whether data may have genes that `reference` lacks.

    Its matrix may have been a subset of a panel, but bridges could not correct the extra
    genes.
    """
    return reference.is_from_matrix and not reference.bridges


def _casefold_names(genes: Iterable[str]) -> set[str]:
    return set(map(str.casefold, genes))


def _describe_gene_difference(
    reference_genes: Iterable[str], actual_genes: Iterable[str], kind: str
) -> str:
    missing_by_side = {
        "reference": set(actual_genes) - set(reference_genes),
        kind: set(reference_genes) - set(actual_genes),
    }
    return "".join(
        f"; the {side} lacks {format_truncated_list(sorted(genes))}"
        for side, genes in missing_by_side.items()
        if genes
    )


def _describe_step_difference(frozen: Sequence[AnyStep], actual: Sequence[AnyStep]) -> str:
    frozen_names, actual_names = (
        ", ".join(step.name for step in steps) or "none" for steps in (frozen, actual)
    )
    if frozen_names != actual_names:
        return f"its steps are {frozen_names}, not {actual_names}"
    pairs = zip(frozen, actual, strict=True)
    return "; ".join(
        text for old, new in pairs for text in _describe_changed_keys(old, new, old.name)
    )


def _describe_changed_keys(old: Record, new: Record, table: str) -> list[str]:
    return [
        f"its {table} {key} is {str(getattr(old, key))[:40]}, not {str(getattr(new, key))[:40]}"
        for key in old.__struct_fields__
        if getattr(old, key) != getattr(new, key)
    ]
