"""Samples that are named like blanks and have no role: each is a blank or a specimen.

One that has a signal gets no result. If it would stop other results as a blank, neither do the
samples of its cartridge or plate.
"""

from collections.abc import Mapping

from assayproc.assay import Assay
from assayproc.pipeline.measurement import MeasuredRun, measure_run
from assayproc.pipeline.settings import Settings
from assayproc.signatures.reasons import Reason, create_reason
from parsers.core.message_format import format_truncated_list
from parsers.core.model import PlateRun, Run
from parsers.core.names import is_blank_name, to_name_tuple
from qc.counts.signal import BLANK_RULES

_CONTAMINATION_RULES = {"ntc_cq", *(rule.name for rule in BLANK_RULES)}


def find_blank_name(name: str, row: Mapping[str, str]) -> str:
    """Return the first of a sample's names that may mean a blank, unless `row` has a role."""
    names = () if "role" in row else (name, row.get("rcc_id", ""), row.get("name", ""))
    return next(filter(is_blank_name, filter(None, names)), "")


def find_unconfirmed_roles(
    run: Run, assay: Assay, settings: Settings, measured: MeasuredRun
) -> dict[str, Reason]:
    """Return a reason for each sample whose result depends on a role that nobody declared."""
    candidates = _find_candidates(run, assay, settings, measured)
    if not candidates:
        return {}
    as_blanks = measure_run(run, assay, settings, assumed_blanks=candidates)
    contaminated = _list_contaminated(as_blanks) - _list_contaminated(measured)
    samples = {sample for sample, _ in contaminated}
    batches = measured.batch_ids_by_sample
    affected_batches = {batch for sample in samples for batch in batches[sample]}
    reasons = {
        sample: create_reason("blank_unconfirmed")
        for sample in measured.annotations
        if not affected_batches.isdisjoint(batches[sample])
    }
    for verdict in measured.checks.verdicts:
        sample = verdict.sample
        has_signal = verdict.status != "fail" or sample in samples or measured.plates
        if sample in candidates and has_signal:
            reasons[sample] = create_reason("role_unconfirmed", name=candidates[sample])
    return reasons


def describe_unconfirmed_roles(reasons: Mapping[str, Reason]) -> list[str]:
    """Return the warning for the result of `find_unconfirmed_roles`, if it is not empty."""
    samples = [sample for sample, reason in reasons.items() if reason.code == "role_unconfirmed"]
    others = ", nor for the others run with them" if len(samples) < len(reasons) else ""
    warning = (
        f"No results for samples that have a signal and are named like blanks "
        f"({format_truncated_list(samples)}){others}. If they are blanks, the run may be "
        "contaminated: give them the role ntc in the sample sheet. If they are specimens, give "
        "them the role sample."
    )
    return [warning] if samples else []


def _find_candidates(
    run: Run, assay: Assay, settings: Settings, measured: MeasuredRun
) -> dict[str, str]:
    """Return by sample its name that may mean a blank. A qPCR sample must have amplified."""
    plates = measured.plates
    candidates = {
        sample: name
        for sample, row in measured.annotations.items()
        if (
            name := find_blank_name(plates.samples[sample].original_name if plates else sample, row)
        )
        and sample not in settings.overrides.excluded
    }
    if not (candidates and plates and isinstance(run, PlateRun)):
        return candidates
    exempt_names = {name.casefold() for name in to_name_tuple(assay.calibrator)}
    # A 384-well plate has a well H20.
    exempt_names |= {well.sample.casefold() for well in run.wells if well.sample == well.well}
    amplified = {group.sample for group in plates.groups if group.cqs}
    return {
        sample: name
        for sample, name in candidates.items()
        if sample in amplified and name.casefold() not in exempt_names
    }


def _list_contaminated(measured: MeasuredRun) -> set[tuple[str, str]]:
    """Return (sample, target) for each value too close to a blank, and each failed blank."""
    withheld = [
        (item.sample, item.target)
        for item in (measured.plates.withheld if measured.plates else ())
        if item.is_contaminated
    ]
    return {
        (verdict.sample, "")
        for verdict in measured.checks.verdicts
        if any(f.level == "fail" and f.rule in _CONTAMINATION_RULES for f in verdict.findings)
    }.union(withheld)
