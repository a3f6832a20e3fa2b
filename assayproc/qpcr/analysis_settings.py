"""Resolution of a run's reference genes and efficiencies, from settings or the export."""

import math
from collections.abc import Collection, Mapping, Sequence

from assayproc.normalize.genorm import GeneStability
from assayproc.qpcr.model import QpcrSettings
from assayproc.qpcr.samples import RunLayout
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun
from parsers.core.source import get_base_name
from parsers.qpcr.keywords import match_known_name
from qc.qpcr.replicates import PlateSample
from qc.qpcr.standard_curves import StandardCurve

_NAME_REFERENCE_GENES_FIX = "Name the reference genes with --housekeeping A,B or in the assay"
_TIE_PLATES_FIX = (
    "If the rest is on another plate, give that export too; it is used if tie_plates = true "
    "is under the assay's [qpcr]"
)


def make_run_error(run: PlateRun, problem: str, fix: str) -> InputError:
    files = dict.fromkeys(get_base_name(file.name) for file in run.files)
    return InputError(problem, fix, file=format_truncated_list(files))


def resolve_reference_genes(
    run: PlateRun, housekeeping: Sequence[str], targets: Collection[str]
) -> tuple[str, ...]:
    """Return `housekeeping`, or else the export's reference genes, as `targets` spell them.

    The result is empty if neither names any. Raises InputError if they cannot be used.
    """
    if len({plate.cq_method for plate in run.plates}) > 1:
        raise make_run_error(
            run,
            "some plates give Ct and others Crt, which are different algorithms",
            "Export all of them with one Cq method, or process them apart",
        )
    requested = housekeeping
    if not requested:
        plate_by_genes = {
            frozenset(
                match_known_name(gene, targets) or gene for gene in plate.reference_genes
            ): plate
            for plate in run.plates
            if plate.reference_genes
        }
        if len(plate_by_genes) > 1:
            choices = " and ".join(sorted("+".join(sorted(genes)) for genes in plate_by_genes))
            problem = f"the plates state different reference genes ({choices})"
            raise make_run_error(run, problem, _NAME_REFERENCE_GENES_FIX)
        requested = [gene for plate in plate_by_genes.values() for gene in plate.reference_genes]
    target_by_gene = {gene: match_known_name(gene, targets) for gene in requested}
    if absent := [gene for gene, target in target_by_gene.items() if target is None]:
        subject = "the reference gene" if housekeeping else "the export's reference gene"
        raise make_run_error(
            run,
            f"no sample has wells for {subject} {format_truncated_list(absent)}; the targets are "
            f"{format_truncated_list(targets, 12)}",
            f"{_NAME_REFERENCE_GENES_FIX}. {_TIE_PLATES_FIX}",
        )
    genes = tuple(dict.fromkeys(filter(None, target_by_gene.values())))
    if len(genes) == len(targets):
        raise make_run_error(
            run,
            f"has no target beside the reference {'gene' if len(genes) == 1 else 'genes'} "
            f"{format_truncated_list(genes)}, so there is no dCt to work out",
            _TIE_PLATES_FIX,
        )
    return genes


def make_no_reference_gene_error(
    run: PlateRun, targets: Collection[str], stability: Sequence[GeneStability]
) -> InputError:
    if len(targets) == 1:
        problem = (
            f"has only the target {format_truncated_list(targets)}, and dCt takes a "
            f"reference gene too"
        )
        return make_run_error(run, problem, f"{_NAME_REFERENCE_GENES_FIX}. {_TIE_PLATES_FIX}")
    if not stability:
        candidates_text = (
            f"The targets are {format_truncated_list(targets, 30)} (in too few "
            f"samples for geNorm to rank them)"
        )
    else:
        ranked = [f"{gene.gene} (M {gene.m:.2f})" for gene in stability]
        candidates_text = (
            f"The targets in geNorm's order, the most stable first: "
            f"{format_truncated_list(ranked, 30)}"
        )
        ranked_genes = {gene.gene for gene in stability}
        if unranked := [target for target in targets if target not in ranked_genes]:
            candidates_text += (
                f"; not measured in every sample: {format_truncated_list(unranked, 10)}"
            )
    return make_run_error(
        run, f"no reference genes are named. {candidates_text}", _NAME_REFERENCE_GENES_FIX
    )


def make_unnamed_wells_error(run: PlateRun, layout: RunLayout) -> InputError:
    """Build the error for a run in which no well has both a sample and a target."""
    if not run.wells or (
        layout.samples and all(s.role != "unknown" for s in layout.samples.values())
    ):
        return make_run_error(
            run,
            "has only controls and standards, so there is no sample to normalize",
            "If some wells hold samples, name them in a plate map (--plate-map FILE)",
        )
    if any(sample.is_quantified for sample in layout.samples.values()):
        missing_fields = "targets"
    else:
        missing_fields = "samples" if layout.targets else "samples or targets"
    return make_run_error(
        run,
        f"names no {missing_fields} for its wells",
        "Give a plate map with --plate-map FILE or in the assay, or name them in the "
        "instrument's software and export again. A map has columns headed Well, Sample and "
        "Target, or a grid for each name, or one with `sample | target` in each cell. If the "
        "table has the names under other headers, give --columns sample=HEADER,target=HEADER",
    )


def check_calibrator_names(
    run: PlateRun, samples: Mapping[str, PlateSample], calibrators: Sequence[str]
) -> InputError | None:
    """Return an error if any of `calibrators` is the name of no sample."""
    names = [name for name, sample in samples.items() if sample.is_quantified]
    known = {*names, *(samples[name].original_name for name in names)}
    if not (unknown := [name for name in calibrators if not match_known_name(name, known)]):
        return None
    return make_run_error(
        run,
        f"no sample is named {format_truncated_list(unknown)}, the calibrator, so there is dCt "
        f"but no RQ",
        f"Name one of these with --calibrator or in the assay: {format_truncated_list(names, 12)}",
    )


def resolve_efficiencies(
    run: PlateRun, settings: QpcrSettings, layout: RunLayout, curves: Sequence[StandardCurve]
) -> dict[tuple[str, str], float | None]:
    """Return amplification efficiencies in percent, by plate and target.

    The assay's value takes precedence, then a standard curve's if `efficiency_from_curves`
    is set, then the export's. None means that a curve is required and none is valid. An
    absent key means 100%.
    """
    declared = _match_target_names(settings.efficiencies, layout.targets)
    unknown_targets = [name for name in declared if name not in layout.targets]
    if unknown_targets and (
        undeclared_targets := [target for target in layout.targets if target not in declared]
    ):
        raise make_run_error(
            run,
            f"the assay gives an efficiency for {format_truncated_list(unknown_targets)}, which "
            f"is not on the plate, and none for {format_truncated_list(undeclared_targets)}",
            "Spell the targets as the export does, or give every target's efficiency",
        )
    fitted = {(curve.plate, curve.target): curve.efficiency for curve in curves}
    percents: dict[tuple[str, str], float | None] = {}
    for plate in run.plates:
        plate_percents: dict[str, float | None] = {
            **_match_target_names(plate.efficiencies, layout.targets)
        }
        if settings.efficiency_from_curves:
            for target in layout.targets:
                keys = ((name, target) for name in (plate.name, *layout.ties[plate.name]))
                plate_percents[target] = next((fitted[key] for key in keys if key in fitted), None)
        plate_percents.update(declared)
        percents.update(
            {
                (plate.name, target): percent
                for target, percent in plate_percents.items()
                if percent != 100
            }
        )
    return percents


def compute_gain(percent: float | None) -> float | None:
    """Return log2(1 + percent / 100), the factor that corrects a Cq for its efficiency."""
    return None if percent is None else math.log2(1 + percent / 100)


def _match_target_names(
    by_target: Mapping[str, float], targets: Collection[str]
) -> dict[str, float]:
    return {match_known_name(name, targets) or name: value for name, value in by_target.items()}
