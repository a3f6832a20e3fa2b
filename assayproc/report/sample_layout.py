"""The order, axis labels and hover text of a run's samples in a report."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec

from assayproc.pipeline.result import Result
from assayproc.report import figures as draw
from assayproc.report.page import Json, StyledText
from parsers.core.model import CountRun
from qc.rules import QcStatus, QcVerdict

STATUS_LABELS: dict[QcStatus, str] = {"pass": "Pass", "warn": "Warn", "fail": "Fail"}
_MAX_NAMED_SAMPLES, _MAX_NAME_LENGTH = 24, 16
_OVERRIDE_TAGS = {"accepted": "overridden", "excluded": "excluded"}


class SampleLayout(msgspec.Struct, frozen=True, dict=True):
    """A run's samples in display order, with their QC verdicts and short labels."""

    verdicts: Sequence[QcVerdict]
    annotations: Mapping[str, Mapping[str, str]]
    # A sample's lane, well or row number: file names are too long for an axis.
    key_title: str
    keys: Sequence[str]
    locations: Mapping[str, str]  # by sample: cartridge and lane, if the key omits them

    @cached_property
    def names(self) -> list[str]:
        return [verdict.sample for verdict in self.verdicts]

    @cached_property
    def statuses(self) -> list[QcStatus]:
        return [verdict.status for verdict in self.verdicts]

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    def get_positions(self, samples: Sequence[str]) -> list[int]:
        """Return the coordinates of `samples` on the axis from `make_axis`."""
        return [self.index[sample] + 1 for sample in samples]

    @cached_property
    def _uses_names(self) -> bool:
        return len(self.names) <= _MAX_NAMED_SAMPLES and all(
            len(n) <= _MAX_NAME_LENGTH for n in self.names
        )

    def get_labels(self, samples: Sequence[str]) -> list[str]:
        return [sample if self._uses_names else self.keys[self.index[sample]] for sample in samples]

    def make_axis(self) -> Json:
        return dict(self._axis)

    @cached_property
    def _axis(self) -> Json:
        if self._uses_names:
            return draw.make_labelled_axis(self.names)
        title = "Sample (# in the summary)" if self.key_title == "#" else self.key_title
        return draw.make_labelled_axis(self.keys, title, max_ticks=16, tickangle=0)

    def format_hover(self, sample: str, *lines: str) -> str:
        return self._hover_titles[sample] + draw.format_hover_lines(lines)

    @cached_property
    def _hover_titles(self) -> dict[str, str]:
        return {
            n: draw.format_hover(n, self.get_alias(n), self.locations.get(n, ""))
            for n in self.names
        }

    def get_alias(self, sample: str) -> str:
        """Return the sample sheet's name for `sample`, or "" if it is the same."""
        name = self.annotations.get(sample, {}).get("name", "")
        return "" if name == sample else name

    def get_control_role(self, sample: str) -> str:
        """Return the role of a control, or "" for an ordinary sample."""
        role = self.annotations.get(sample, {}).get("role", "")
        return "" if role == "sample" else role

    def build_link(self, sample: str) -> StyledText:
        return StyledText(
            sample,
            link=f"#sample-{self.index[sample]}",
            beside=self.get_control_role(sample),
            below=" · ".join(filter(None, (self.get_alias(sample), self.locations.get(sample)))),
        )


def build_sample_layout(result: Result) -> SampleLayout:
    """Order the samples by cartridge and lane, or by well, or else by name."""
    verdicts = {verdict.sample: verdict for verdict in result.checks.verdicts}
    samples = result.run.samples if isinstance(result.run, CountRun) else ()
    names = sorted(verdicts, key=_make_natural_sort_key)
    lanes = {
        s.name: (s.date, s.lane.cartridge, f"{s.lane.number}{s.lane.plexset}")
        for s in samples
        if s.lane and s.lane.number
    }
    wells = {s.name: ("", "", s.well) for s in samples if s.well}
    title, keys, locations = "#", [str(i + 1) for i in range(len(names))], {}
    for kind, location_by_sample in (("Lane", lanes), ("Well", wells)):
        if location_by_sample.keys() == verdicts.keys():
            # A plate is filled down its columns.
            sort_keys = {
                name: (date, _make_natural_sort_key(carrier), sorted(_make_natural_sort_key(slot)))
                for name, (date, carrier, slot) in location_by_sample.items()
            }
            names.sort(key=sort_keys.__getitem__)
            if len({location[2] for location in location_by_sample.values()}) == len(names):
                title, keys = kind, [location_by_sample[name][2] for name in names]
            else:
                locations = {
                    name: f"{carrier} {kind.lower()} {slot}".strip()
                    for name, (_, carrier, slot) in location_by_sample.items()
                }
            break
    return SampleLayout(
        [verdicts[name] for name in names], result.annotations, title, keys, locations
    )


def build_verdict_cell(verdict: QcVerdict) -> StyledText:
    return StyledText(
        STATUS_LABELS[verdict.status], verdict.status, tags=list_override_tags(verdict)
    )


def list_override_tags(verdict: QcVerdict) -> tuple[str, ...]:
    return tuple(_OVERRIDE_TAGS[f.rule] for f in verdict.findings if f.rule in _OVERRIDE_TAGS)


def _make_natural_sort_key(key: str) -> list[str]:
    return [
        part.zfill(12) if part.isdigit() else part.casefold()
        for part in re.findall(r"\d+|\D+", key)
    ]
