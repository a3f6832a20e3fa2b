"""Control samples: where one is absent or fails, its cartridge or plate gets no calls."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from assayproc.assay import Assay, RequiredControl
from assayproc.pipeline.roles import BLANK, CONTROL, POSITIVE, get_role, parse_role
from assayproc.reference.model import Reference
from assayproc.signatures.model import Signature
from parsers.core.model import Matrix
from qc.counts.signal import BLANK_RULES
from qc.reference_range import ReferenceBaseline
from qc.rules import Finding, QcVerdict, Rule
lazy from assayproc.pipeline.control_genes import REPEAT_RUN, ControlGeneChecker

_BLANK_RULE_NAMES = {rule.name for rule in BLANK_RULES}


def matches_sample_pattern(pattern: str, sample: str, row: Mapping[str, str]) -> bool:
    """Return whether `pattern` matches the sample's name, display name, specimen or RCC ID.

    `*` matches any text, and case is ignored.
    """
    regex = ".*".join(map(re.escape, re.split(r"\*+", pattern.strip())))
    names = (sample, row.get("name"), row.get("specimen"), row.get("rcc_id"))
    return any(name and re.fullmatch(regex, name, re.IGNORECASE) for name in names)


def list_control_patterns(assay: Assay) -> list[str]:
    patterns = {control.sample for control in assay.controls} | {
        chart.control for chart in assay.charts
    }
    return sorted(patterns - {""})


def mark_controls(assay: Assay, annotations: dict[str, dict[str, str]]) -> None:
    """Give the role `control` to samples that `assay` names, so they are not patients."""
    for pattern in list_control_patterns(assay):
        for sample, row in annotations.items():
            if matches_sample_pattern(pattern, sample, row):
                row.setdefault("role", "control")


def list_declared_roles(assay: Assay) -> list[str]:
    """Return the roles that the assay's controls and charts refer to."""
    return [*(c.role for c in assay.controls), *(chart.control for chart in assay.charts)]


def should_amplify(row: Mapping[str, str]) -> bool:
    return get_role(row) in (POSITIVE, CONTROL)


def check_controls(
    controls: Sequence[RequiredControl],
    verdicts: Sequence[QcVerdict],
    annotations: Mapping[str, Mapping[str, str]],
    batch_ids_by_sample: Mapping[str, tuple[str, ...]],
    log2: Matrix,
    *,
    signatures: Sequence[Signature] = (),
    reference: Reference | None = None,
    gene_map: Mapping[str, str] = {},
) -> tuple[dict[str, list[Finding]], dict[str, str]]:
    """Return the findings by control sample, and the reason for no call by affected sample.

    `controls` are required. A blank or positive control that only the sheet names is checked too.
    """
    checker = ControlGeneChecker(log2, signatures, reference, gene_map)
    findings: dict[str, list[Finding]] = defaultdict(list)
    fault_by_batch: dict[str, str] = {}
    batches_by_control: list[set[str]] = [set() for _ in controls]
    for verdict in verdicts:
        sample, row = verdict.sample, annotations[verdict.sample]
        matched = []
        for control, control_batches in zip(controls, batches_by_control, strict=True):
            if _matches_control(control, verdict, row):
                matched.append(control)
                control_batches.update(batch_ids_by_sample.get(sample, ()))
        if not (matched or _is_checked_when_optional(verdict, row, signatures)):
            continue
        if verdict.status == "fail":
            failure = next(finding for finding in verdict.findings if finding.level == "fail")
            fault = f"failed QC ({failure.reason})"
        else:
            findings[sample] += _check_values(matched, verdict, row, checker)
            fault = next((finding.reason for finding in findings[sample]), "")
        for batch_id in batch_ids_by_sample.get(sample, ()) if fault else ():
            fault_by_batch.setdefault(batch_id, f"control {sample}: {fault}")
    no_call = {}
    for sample, sample_batches in batch_ids_by_sample.items():
        faults = [fault_by_batch[c] for c in sample_batches if c in fault_by_batch]
        faults += [
            _describe_missing_control(control)
            for control, control_batches in zip(controls, batches_by_control, strict=True)
            if not control_batches.issuperset(sample_batches)
        ]
        if faults:
            no_call[sample] = faults[0]
    return findings, no_call


def _get_control_role(verdict: QcVerdict, row: Mapping[str, str]) -> str:
    """Return the sheet's role, or `positive` for a qPCR export's positive control."""
    role = get_role(row)
    return POSITIVE if role == CONTROL and verdict.metrics.get("role") == POSITIVE else role


def _matches_control(control: RequiredControl, verdict: QcVerdict, row: Mapping[str, str]) -> bool:
    if control.sample:
        return matches_sample_pattern(control.sample, verdict.sample, row)
    return parse_role(control.role) in (get_role(row), _get_control_role(verdict, row))


def _is_checked_when_optional(
    verdict: QcVerdict, row: Mapping[str, str], signatures: Sequence[Signature]
) -> bool:
    """Return True for a contaminated count blank, or a positive control of a run with calls.

    A qPCR blank is not among them: its own rules withhold the targets that it amplifies.
    """
    role = get_role(row)
    if role not in (BLANK, POSITIVE):
        return False
    failed_rules = {finding.rule for finding in verdict.findings if finding.level == "fail"}
    if "excluded" in failed_rules:
        return False
    return bool(failed_rules & _BLANK_RULE_NAMES if role == BLANK else signatures)


def _check_values(
    controls: Sequence[RequiredControl],
    verdict: QcVerdict,
    row: Mapping[str, str],
    checker: ControlGeneChecker,
) -> Iterator[Finding]:
    sample, role = verdict.sample, _get_control_role(verdict, row)
    for control in controls:
        yield from _check_control_ranges(control, sample, checker.log2)
    if role not in (POSITIVE, CONTROL) or sample not in checker.log2.samples:
        return
    ranges = [item for control in controls for item in control.ranges.items()]
    baselines = _find_baselines(checker.reference, sample, row)
    # With its own ranges, a control that is not declared positive may be negative for any gene.
    optional_genes = (
        checker.log2.genes
        if ranges and role == CONTROL
        else [gene for gene, limits in ranges if limits.min is None]
    )
    yield from checker.check_sample(
        sample, baselines, is_positive=role == POSITIVE, optional_genes=optional_genes
    )


def _find_baselines(
    reference: Reference | None, sample: str, row: Mapping[str, str]
) -> Mapping[str, ReferenceBaseline]:
    """Return the reference's baselines for `sample`, preferring an exact name to a pattern."""
    stored = reference.baselines.controls if reference else {}
    names = [name for name in stored if matches_sample_pattern(name, sample, row)]
    return stored[min(names, key=lambda name: "*" in name)] if names else {}


def _describe_missing_control(control: RequiredControl) -> str:
    if control.sample:
        return (
            f"the required control {control.sample} was not run with it: if it was, give it that "
            "name in the sample sheet's `name` column; if not, repeat the run with it"
        )
    return (
        f"the required control with the role {control.role} was not run with it: if it was, write "
        f"{control.role} in its `role` column of the sample sheet (--samples); if not, repeat the "
        "run with it"
    )


def _check_control_ranges(control: RequiredControl, sample: str, log2: Matrix) -> Iterator[Finding]:
    columns = {gene.casefold(): i for i, gene in enumerate(log2.genes)} if control.ranges else {}
    for gene, allowed in control.ranges.items():
        value = math.nan
        if sample in log2.samples and gene.casefold() in columns:
            cell = log2.samples.index(sample), columns[gene.casefold()]
            value = float(log2.values[cell])
            if math.isnan(value) and allowed.min is None and log2.bounds is not None:
                value = float(log2.bounds[cell])
        rule = Rule(
            name="control_range",
            metric=gene,
            label=gene,
            min=allowed.min,
            max=allowed.max,
            level="warn",
            source="the assay",
            cause="the control is out of its range",
            action=REPEAT_RUN,
        )
        if math.isnan(value):
            yield Finding(
                rule.name, "warn", f"{gene} has no value to hold to its range", REPEAT_RUN
            )
        elif finding := rule.check(value):
            yield finding
