"""Convert expression to scores and calls. A call is made only if every validity check passes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
lazy from graphlib import CycleError, TopologicalSorter

import msgspec

from assayproc.signatures.catalog import list_catalog_names
from assayproc.signatures.clinical import SampleSheetRow, is_control
from assayproc.signatures.cohort import Cohort
from assayproc.signatures.model import RESEARCH_USE, Calls, Gate, Signature
from assayproc.signatures.reasons import Reason, create_reason, format_reasons
from assayproc.signatures.sample_state import SampleState
from assayproc.tables.model import Table, build_table_from_records
from parsers.core.errors import InputError
from parsers.core.message_format import format_truncated_list
from parsers.core.model import Matrix
lazy from assayproc.signatures.formulas import ScoreComputation, compute_scores
lazy from assayproc.signatures.gene_values import ExpressionReader
lazy from assayproc.signatures.population import describe_missing_value, list_population_violations


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """A row of scores.csv, which has the codes of `reasons` in the column `reason_codes`."""

    sample: str
    signature: str
    score: float | None = None
    call: str = ""
    borderline: bool = False
    genes_used: int = 0
    genes_missing: str = ""  # their names, joined by ";"
    note: str = ""  # why there is no call; then anything unusual in how the score was made
    assumes: str = ""  # the assumptions of the call
    favours: str = ""  # of an indeterminate call, the score's side of the cut-off
    use: str = RESEARCH_USE
    genes_detected: int = 0
    reasons: tuple[Reason, ...] = ()  # why there is no call

    @property
    def call_label(self) -> str:
        return f"{self.call} (borderline)" if self.call and self.borderline else self.call


def create_scores_table(scores: Iterable[Score]) -> Table:
    scores = list(scores)
    columns = dict(build_table_from_records(Score, scores).columns)
    del columns["reasons"]
    codes = [";".join(dict.fromkeys(reason.code for reason in row.reasons)) for row in scores]
    return Table({**columns, "reason_codes": codes})


def score_samples(
    matrix: Matrix,
    signatures: Iterable[Signature],
    *,
    annotations: Mapping[str, SampleSheetRow] = {},
    cohorts: Sequence[Cohort] = (),
    gates: Sequence[Gate] = (),
    gene_map: Mapping[str, str] = {},
    required: Sequence[str] = (),
) -> tuple[Score, ...]:
    """Return a row per sample and signature, from that sample's values, state and sheet row alone.

    `required` are sheet columns without which there is no call.
    """
    by_name = {signature.name: signature for signature in signatures}
    if not by_name:
        return ()
    expression = ExpressionReader(matrix, gene_map)
    states = expression.states
    rows = [annotations.get(sample, {}) for sample in matrix.samples]
    cohorts_by_signature = {cohort.signature: cohort for cohort in cohorts}
    sample_reasons = [
        [*state.reasons, *_check_sheet_row(row, required)]
        for state, row in zip(states, rows, strict=True)
    ]
    scores: dict[str, list[Score]] = {}
    for signature, signature_gates in _sort_by_gates(by_name, gates):
        for part in signature.parts:
            expression.require_scale(part)
        results = compute_scores(signature, expression, rows, cohorts_by_signature)
        populations = [part.population for part in signature.parts]
        has_uncorrected = any(state.uncorrected_genes for state in states)
        matches = expression.index.find_columns(signature.genes) if has_uncorrected else ()
        used_genes = {matrix.genes[column] for columns in matches for column in columns}
        for i, (result, row, state) in enumerate(zip(results, rows, states, strict=True)):
            violations = [
                create_reason("outside_population", detail=text)
                for population in populations
                for text in list_population_violations(population, row)
            ]
            result.problems[:0] = [*sample_reasons[i], *violations]
            for gate in signature_gates:
                _apply_gate(gate, scores[gate.on][i], result)
            result.notes += state.notes
            if genes := [gene for gene in state.uncorrected_genes if gene in used_genes]:
                result.notes.append(f"not corrected for the lot: {format_truncated_list(genes)}")
        assumes = _describe_assumptions(signature, matrix)
        unchecked = _list_unchecked(signature, states)
        scores[signature.name] = [
            _create_score(sample, signature, result, assumes + text)
            for sample, result, text in zip(matrix.samples, results, unchecked, strict=True)
        ]
    return tuple(scores[name][i] for i in range(len(rows)) for name in by_name)


def _check_sheet_row(row: SampleSheetRow, required: Sequence[str]) -> list[Reason]:
    if is_control(row):
        return [create_reason("is_control", role=row["role"])]
    texts = (describe_missing_value(row, column) for column in required)
    return [create_reason("sheet_value_unusable", detail=text) for text in texts if text]


def classify_score(calls: Calls, score: float) -> str:
    """Return the call for `score`, including the indeterminate band."""
    if calls.indeterminate and calls.indeterminate[0] <= score <= calls.indeterminate[1]:
        return calls.indeterminate_call
    return classify_by_cutoff(calls, score)


def classify_by_cutoff(calls: Calls, score: float) -> str:
    """Return the positive or negative call for `score`, ignoring the indeterminate band."""
    above = score > calls.cutoff or (score == calls.cutoff and calls.at_cutoff == "positive")
    return calls.positive if above else calls.negative


def _sort_by_gates(
    signatures: Mapping[str, Signature], gates: Sequence[Gate]
) -> list[tuple[Signature, list[Gate]]]:
    """Validate `gates`, and return each signature with its gates in dependency order.

    A signature also inherits the gates of its indices.
    """
    parts = {
        name: {part.name for part in composite.parts} for name, composite in signatures.items()
    }
    known_names = set(list_catalog_names()).union(*parts.values())
    for gate in gates:
        if gate.signature not in known_names:
            raise InputError(
                f"a gate is for {gate.signature}, and no signature has that name",
                "Correct it under [[gates]] in the assay",
            )
    gates_by_signature = {
        name: [gate for gate in gates if gate.signature in parts[name]] for name in signatures
    }
    for gate in chain(*gates_by_signature.values()):
        if gate.on not in signatures:
            raise InputError(
                f"the gate of {gate.signature} needs {gate.on}, which is not being scored",
                "Add it to the assay's signatures",
            )
        calls = signatures[gate.on].calls
        names = calls.names if calls else ()
        if not gate.calls or not set(map(str.casefold, gate.calls)) <= set(
            map(str.casefold, names)
        ):
            raise InputError(
                f"the gate of {gate.signature} waits for "
                f"{format_truncated_list(gate.calls) or 'no call'}, "
                f"and the calls of {gate.on} are {format_truncated_list(names) or 'none'}",
                "Correct `calls` under [[gates]] in the assay",
            )
    try:
        dependencies = {
            name: [gate.on for gate in signature_gates]
            for name, signature_gates in gates_by_signature.items()
        }
        return [
            (signatures[name], gates_by_signature[name])
            for name in TopologicalSorter(dependencies).static_order()
        ]
    except CycleError as error:
        raise InputError(
            f"the gates wait for each other: {' on '.join(error.args[1])}",
            "Remove one of them from the assay",
        ) from error


def _apply_gate(gate: Gate, gate_score: Score, result: ScoreComputation) -> None:
    if gate_score.call.casefold() not in map(str.casefold, gate.calls):
        outcome = f"called {gate_score.call}" if gate_score.call else "made no call"
        expected = " or ".join(gate.calls)
        result.problems.append(
            create_reason("gate_closed", signature=gate.on, outcome=outcome, expected=expected)
        )
    elif gate_score.borderline:
        result.notes.append(f"it rests on a borderline call of {gate.on}")


def _describe_assumptions(signature: Signature, matrix: Matrix) -> str:
    parts = list(signature.parts)
    assumed = [part.population.description for part in parts]
    for part in parts:
        if part.population.min_tumor_percent:
            assumed.append(f"{part.population.min_tumor_percent:g}% tumor cells or more")
        if part.needs_reference:
            assumed.append("measured and normalized as the reference's patients were")
        if part.platform and not matrix.platform:
            assumed.append(f"measured on {part.platform}")
    fallback = f"a sample like those that {signature.name} was fitted on"
    return "; ".join(dict.fromkeys(filter(None, assumed))) or fallback


def _list_unchecked(signature: Signature, states: Sequence[SampleState]) -> list[str]:
    """Return by sample the end of `assumes`: the checks for which the matrix came without data."""
    if not signature.genes:
        return [""] * len(states)
    has_normalization = any(part.normalization for part in signature.parts)
    texts = []
    for state in states:
        unchecked = [] if state.is_detection_known else ["genes above background (no detected.csv)"]
        if not state.is_run_checked:
            unchecked.append("the run's controls, lot and normalization (no manifest.json)")
        elif has_normalization and state.normalization is None:
            unchecked.append("the normalization")
        texts.append(f"; not checked: {', and '.join(unchecked)}" if unchecked else "")
    return texts


def _create_score(
    sample: str, signature: Signature, result: ScoreComputation, assumes: str
) -> Score:
    calls, problems = signature.calls, list(result.problems)
    has_score = math.isfinite(result.score)
    if not (has_score or problems):
        problems.append(Reason("score_not_finite"))
    if result.undetected_genes and has_score:
        undetected = f"{format_truncated_list(result.undetected_genes)} not detected"
        if calls and classify_score(calls, result.low) != classify_score(calls, result.high):
            problems.append(
                create_reason(
                    "depends_on_limit", genes=format_truncated_list(result.undetected_genes)
                )
            )
        elif result.low != result.high:
            limit = "an upper" if result.high < math.inf else "a lower"
            is_open = math.isinf(result.low) and math.isinf(result.high)
            result.notes.append(
                f"{undetected}, so the score is {'approximate' if is_open else limit + ' limit'}"
            )
        else:
            result.notes.append(undetected)
    if not (calls or problems):
        problems.append(create_reason("no_cutoff", signature=signature.name))
    reasons = tuple(dict.fromkeys(problems))
    notes = "; ".join(dict.fromkeys(text.rstrip(".") for text in result.notes))
    no_call = f"No call: {format_reasons(reasons)}" if reasons else ""
    row = Score(
        sample=sample,
        signature=signature.name,
        score=result.score if has_score else None,
        genes_used=len(set(result.used_genes)),
        genes_detected=len(set(result.detected)),
        genes_missing=";".join(dict.fromkeys(result.missing_genes)),
        note=". Also: ".join(filter(None, (no_call, notes))),
        reasons=reasons,
    )
    if problems or not calls:
        return row
    call = classify_score(calls, result.score)
    margin = min(abs(end - edge) for end in (result.low, result.high) for edge in calls.boundaries)
    has_favoured_call = call == calls.indeterminate_call and calls.cutoff not in calls.boundaries
    return msgspec.structs.replace(
        row,
        call=call,
        borderline=margin < calls.borderline,
        assumes=assumes,
        favours=classify_by_cutoff(calls, result.score) if has_favoured_call else "",
    )
