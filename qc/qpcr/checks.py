"""qPCR QC verdicts. Each depends only on the sample's wells, and its plate's controls and Tm."""

from collections.abc import Mapping, Sequence
from copy import replace

import msgspec

from parsers.core.message_format import format_truncated_list
from qc.qpcr.blanks import BlankSignals, check_blank, check_margins, is_ipc
from qc.qpcr.melt import TargetTemperatures, compute_target_temperatures, measure_melt_wells
from qc.qpcr.replicates import BLANK_ROLES, PlateSample, Replicates
from qc.qpcr.rules import RULES
from qc.qpcr.standard_curves import StandardCurve, fit_standard_curves
from qc.qpcr.verdicts import (
    RULE_BY_WELL_STATUS,
    VerdictBuilder,
    check_unused_wells,
    format_well_label,
)
from qc.rules import Checks, Finding, Limit, Overrides, apply_limits, apply_overrides

# Vendor flags that duplicate an assayproc rule, whose limit the assay may have changed.
_REDUNDANT_FLAGS = frozenset({"HIGHSD", "AMPNC"})
_NOT_RUN_EXPLANATION = (
    "its wells were left off the plate, or bear another sample name",
    "Check the names on the plate; if the gene is on another plate, tie the plates",
)
_CONTAMINATED_EXPLANATION = (
    "contamination, or too little RNA to stand out from it",
    "Repeat the sample",
)


class PlateChecks(msgspec.Struct, frozen=True):
    """The verdicts, withheld targets and standard curves of a qPCR run."""

    checks: Checks
    withheld: dict[tuple[str, str], str]  # the reason, by sample and target
    curves: tuple[StandardCurve, ...]
    valid_curves: tuple[StandardCurve, ...]  # those within the limits


def check_plates(
    samples: Mapping[str, PlateSample],
    groups: Mapping[str, Sequence[Replicates]],
    references: Sequence[str],
    *,
    limits: Mapping[str, Limit],
    overrides: Overrides,
) -> PlateChecks:
    """Evaluate the qPCR rules for every sample, control and standard.

    Parameters
    ----------
    samples : Mapping[str, PlateSample]
        The samples, by name.
    groups : Mapping[str, Sequence[Replicates]]
        Each sample's replicate groups, by sample name.
    references : Sequence[str]
        The reference genes.
    limits : Mapping[str, Limit]
        The assay's changes to the rules, by rule name.
    overrides : Overrides
        Manual decisions. An excluded blank or standard is not used for any sample.

    Returns
    -------
    PlateChecks
        The verdicts, the targets withheld as too close to a blank, and the standard curves.
    """
    rules = {rule.name: rule for rule in apply_limits(RULES, limits)}
    controls = [sample for name, sample in samples.items() if name not in overrides.excluded]
    blanks = BlankSignals(controls, groups)
    curves = fit_standard_curves(
        group
        for control in controls
        if control.role == "standard"
        for group in groups[control.name]
    )
    curve_by_key = {(curve.plate, curve.target): curve for curve in curves}
    target_temperatures = compute_target_temperatures(
        group
        for sample in controls
        if sample.role not in BLANK_ROLES
        for group in groups[sample.name]
    )
    verdicts, withheld = [], {}
    for name, sample in samples.items():
        builder, sample_groups = VerdictBuilder(rules, overrides.omitted), groups[name]
        if sample.role in BLANK_ROLES:
            check_blank(builder, sample, sample_groups)
        elif sample.role == "standard":
            _check_replicate_sd(builder, sample_groups)
            _check_wells(builder, sample_groups)
            _check_curves(builder, sample_groups, curve_by_key, required=True)
        elif sample.is_quantified:
            contaminated = check_margins(builder, sample, sample_groups, blanks)
            withheld.update({(name, target): reason for target, reason in contaminated.items()})
            _check_references(builder, sample_groups, references, contaminated)
            _check_signal(builder, sample_groups, references)
            _check_replicate_sd(builder, sample_groups)
            _check_wells(builder, sample_groups)
            _check_curves(builder, sample_groups, curve_by_key, required=False)
        else:
            builder.findings.append(_make_unnamed_sample_finding(sample_groups))
        if sample.role not in BLANK_ROLES:
            _check_melt(builder, sample_groups, target_temperatures)
        verdicts.append(apply_overrides(builder.build_verdict(sample), overrides))
    valid_curves = tuple(
        curve
        for curve in curves
        if not rules["curve_efficiency"].check(curve.efficiency)
        and not rules["curve_r2"].check(curve.r2)
    )
    checks = Checks(verdicts=tuple(verdicts), rules=tuple(rules.values()))
    return PlateChecks(checks, withheld, curves, valid_curves)


def _make_unnamed_sample_finding(groups: Sequence[Replicates]) -> Finding:
    wells = dict.fromkeys(well.well for group in groups for well in group.wells)
    return Finding(
        "sample_name",
        "fail",
        f"wells with a Cq but no sample name ({format_truncated_list(wells)}): nothing says "
        f"whose they are",
        "Name their samples in a plate map (--plate-map)",
    )


def _check_references(
    builder: VerdictBuilder,
    groups: Sequence[Replicates],
    references: Sequence[str],
    contaminated: Mapping[str, str],
) -> None:
    if not references:
        builder.mark_not_evaluable("reference_cq", "no reference gene is known")
        return
    reference_groups = [group for group in groups if group.target in references]
    unusable_genes = [
        f"{gene} not run" for gene in references if all(g.target != gene for g in reference_groups)
    ]
    explanation = _NOT_RUN_EXPLANATION if unusable_genes else None
    for group in reference_groups:
        if group.mean is None:
            state = "has no usable well" if group.later_than is None else "undetected"
            unusable_genes.append(f"{group.target} {state}")
        elif group.target in contaminated:
            unusable_genes.append(f"{group.target} too close to its blank")
            explanation = explanation or _CONTAMINATED_EXPLANATION
    builder.check_count("reference_genes", unusable_genes, explanation)
    builder.check_values(
        "reference_cq", [(g.target, g.mean) for g in reference_groups if g.mean is not None]
    )


def _check_signal(
    builder: VerdictBuilder, groups: Sequence[Replicates], references: Sequence[str]
) -> None:
    detected = [
        group for group in groups if group.cqs and group.later_than is None and not is_ipc(group)
    ]
    targets = {group.target for group in detected}
    builder.metrics["targets_detected"] = len(targets)
    rule = builder.rules["detected_targets"]
    # If nothing amplified, the reference gene rule has already reported it.
    if (targets or not references) and (finding := rule.check(len(targets))):
        no_signal_finding = replace(finding, reason=f"no well has a Cq: {rule.cause}")
        builder.findings.append(finding if targets else no_signal_finding)
    mean_cqs = [(g.target, g.mean) for g in detected if g.mean is not None]
    # A reference gene is held to its own limit, and one reason is enough.
    reference_cq = builder.rules["reference_cq"]
    builder.check_values(
        "late_cq",
        [
            (target, cq)
            for target, cq in mean_cqs
            if not (target in references and reference_cq.check(cq))
        ],
    )
    builder.check_values("early_cq", [(g.target, min(g.cqs)) for g in detected])
    partly_detected = [g for g in groups if g.undetected and g.target in targets and g.target]
    builder.check_count(
        "partly_detected",
        [
            format_well_label(format_truncated_list(g.undetected, 3), g.target)
            for g in partly_detected
        ],
    )
    if controls := [group for group in groups if is_ipc(group)]:
        builder.check_count(
            "internal_control",
            [format_well_label(well, g.target) for g in controls for well in g.undetected],
        )


def _check_replicate_sd(builder: VerdictBuilder, groups: Sequence[Replicates]) -> None:
    sds = [(group.target, group.sd) for group in groups if group.sd is not None]
    if builder.check_values("replicate_sd", sds) and (finding := builder.findings[-1]):
        rule = builder.rules["replicate_sd"]
        wells = format_truncated_list(
            f"{group.target} {' '.join(group.used)}".lstrip()
            for group in groups
            if group.sd is not None and rule.check(group.sd)
        )
        builder.findings[-1] = replace(finding, reason=f"{finding.reason} (wells: {wells})")
    if not sds:
        builder.mark_not_evaluable("replicate_sd", "no target has two measured wells")
    elif single_well_targets := [
        group.target for group in groups if group.target and len(group.cqs) == 1
    ]:
        builder.mark_not_evaluable(
            "replicate_sd", f"one measured well for {format_truncated_list(single_well_targets)}"
        )


def _check_wells(builder: VerdictBuilder, groups: Sequence[Replicates]) -> None:
    flagged = [
        f"{format_well_label(well.well, group.target)} {' '.join(flags)}"
        for group in groups
        for well in group.wells
        # On a well with no Cq, a flag such as NOAMP is redundant.
        if well.flags and well.well in group.used and well.cq is not None
        if (flags := [flag for flag in well.flags if flag not in _REDUNDANT_FLAGS])
    ]
    builder.check_count("vendor_flags", flagged)
    check_unused_wells(builder, groups, RULE_BY_WELL_STATUS)
    changed = [
        f"{format_well_label(well, group.target)} {change}"
        for group in groups
        if group.too_late or group.dropped or group.imputed
        for change, wells in group.changes
        for well in wells
    ]
    builder.check_count("changed_wells", changed)
    builder.check_count("unnamed_wells", [w.well for g in groups if not g.target for w in g.wells])


def _check_melt(
    builder: VerdictBuilder, groups: Sequence[Replicates], target_temperatures: TargetTemperatures
) -> None:
    extra_peaks, offsets = measure_melt_wells(groups, target_temperatures)
    if extra_peaks is not None:
        builder.check_count("melt_peaks", extra_peaks)
        builder.check_values("melt_temperature", offsets)


def _check_curves(
    builder: VerdictBuilder,
    groups: Sequence[Replicates],
    curve_by_key: Mapping[tuple[str, str], StandardCurve],
    *,
    required: bool,
) -> None:
    keys = dict.fromkeys((group.plate, group.target) for group in groups)
    curves = [curve_by_key[key] for key in keys if key in curve_by_key]
    builder.check_values("curve_efficiency", [(curve.target, curve.efficiency) for curve in curves])
    builder.check_values("curve_r2", [(curve.target, curve.r2) for curve in curves])
    if required and len(curves) < len(keys):
        builder.mark_not_evaluable(
            "curve_efficiency", "it takes a named target with a Cq at two known quantities"
        )
