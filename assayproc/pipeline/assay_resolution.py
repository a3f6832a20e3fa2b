"""Resolution of a run's assay from the settings, the reference and the platform's defaults."""

from collections.abc import Sequence

from msgspec import structs

from assayproc.assay import Assay, check_limits, get_assay_steps, load_default_assay
from assayproc.normalize.background import ProbeCorrection
from assayproc.normalize.scaling import Housekeeping
from assayproc.normalize.steps import AnyStep
from assayproc.pipeline.settings import Settings
from assayproc.platforms import PLATFORMS, has_cq_scale
from assayproc.reference.model import Reference
from parsers.core.errors import InputError
from parsers.core.model import CountRun, ProbeKind, Run
lazy from assayproc.reference.compatibility import require_assay, require_platform


def resolve_assay(run: Run, settings: Settings) -> Assay:
    """Return the assay for `run`, with the options and the platform's defaults applied."""
    reference, assay = settings.reference, settings.chosen_assay
    platform = run.platform or (assay.platform if assay else None)
    if platform is None or (isinstance(run, CountRun) and has_cq_scale(platform)):
        count_assays = [p.default_assay for p in PLATFORMS.values() if p.raw_scale == "counts"]
        raise InputError(
            f"is a table of counts, but the platform {platform} takes Cq values"
            if platform
            else "is a table of counts that does not say which instrument made it",
            f"Add --assay {' or --assay '.join(count_assays)}, or an assay that names its "
            "`platform`",
            file=run.files[0].name,
        )
    if reference:
        require_platform(reference, platform)
    assay = assay or load_default_assay(platform)
    if assay.platform not in (None, platform):
        raise InputError(
            f"the assay {assay.name} is for {assay.platform}, and this run is {platform}",
            "Process it on its own, with another assay or none",
            file=run.files[0].name,
        )
    reference_assay = reference.assay if reference else assay
    # A reference keeps the default steps of the release that fitted it.
    has_default_steps = assay.steps is None or assay == load_default_assay(platform)
    steps = get_assay_steps(reference_assay if has_default_steps else assay, platform)
    step_genes = next((step.genes for step in steps if isinstance(step, Housekeeping)), ())
    housekeeping = (
        settings.housekeeping or assay.housekeeping or step_genes or reference_assay.housekeeping
    )
    kind = "mirna" if is_mirna_run(run) and not housekeeping else "mrna"
    steps = _select_applicable_steps(steps, kind, corrections=is_mirna_run(run))
    uses_housekeepers = has_cq_scale(platform) or any(
        isinstance(step, Housekeeping) for step in steps
    )
    if housekeeping and not uses_housekeepers:
        raise InputError(
            f"housekeepers are named, but the assay {assay.name} has no housekeeping step",
            'Add a [[steps]] entry with step = "housekeeping" to an assay, or name none',
        )
    calibrator_source = next(
        (source for source in (settings, assay) if source.calibrator or source.calibrator_group),
        reference_assay,
    )
    assay = structs.replace(
        assay,
        platform=platform,
        steps=steps,
        housekeeping=housekeeping,
        calibrator=calibrator_source.calibrator,
        calibrator_group=calibrator_source.calibrator_group,
    )
    check_limits(assay)
    return assay


def require_reference_assay(reference: Reference, run: Run, assay: Assay) -> None:
    """Raise InputError unless `assay` gives the same numbers on `run` as the reference's."""
    require_assay(reference, assay, resolve_assay(run, Settings(reference=reference)).steps or ())


def _select_applicable_steps(
    steps: Sequence[AnyStep], kind: str, *, corrections: bool
) -> tuple[AnyStep, ...]:
    """Return the `steps` that apply to a panel of `kind` (`mrna` or `mirna`)."""
    return tuple(
        step
        for step in steps
        if step.only in (None, kind) and (corrections or not isinstance(step, ProbeCorrection))
    )


def get_steps_to_fit(assay: Assay) -> tuple[AnyStep, ...]:
    """Return the assay's steps, with its housekeepers set on each housekeeping step."""
    return tuple(
        structs.replace(step, genes=assay.housekeeping) if isinstance(step, Housekeeping) else step
        for step in assay.steps or ()
    )


def is_mirna_run(run: Run) -> bool:
    return isinstance(run, CountRun) and bool(run.probes.corrections) and can_normalize(run)


def can_normalize(run: CountRun) -> bool:
    """Return whether `run` has targets, or else housekeepers and no unsupported probes."""
    kinds = {*run.probes.kinds}
    return ProbeKind.TARGET in kinds or (
        ProbeKind.HOUSEKEEPING in kinds and ProbeKind.UNSUPPORTED not in kinds
    )
