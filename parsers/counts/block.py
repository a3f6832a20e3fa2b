"""The block that all count tables share: one row per probe, one column per sample."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

import msgspec
import numpy as np

from parsers.block_boundary import check_block_boundary
from parsers.core.errors import IncompleteFileError, InputError
from parsers.core.limits import MAX_CELLS, SPLIT_FILE_FIX, check_limit
from parsers.core.message_format import format_truncated_list, prefix_file_name, quote_cell
from parsers.core.model import CountRun, Floats, InputFile, Platform, Probes, Sample
from parsers.counts.lanes import split_plexset_samples
from parsers.counts.merge import add_name_suffix
from parsers.counts.normalized import find_equalized_level
from parsers.counts.probes import build_codeset, infer_classes_from_names, is_probe_class
from parsers.counts.validation import make_unique_probe_names, parse_counts
from parsers.tabular.cells import (
    CellRows,
    TabularFile,
    clean_text,
    format_cell_location,
    is_blank,
    normalize_header,
)
from parsers.tabular.last_cell import make_last_cell_error
from parsers.tabular.layout import TOTAL_LABELS, get_cell, is_footnote, is_number

_EXPORT_AGAIN_FIX = "Export the counts again"


def make_missing_probes_error() -> IncompleteFileError:
    return IncompleteFileError("ends before its first probe", "Copy or export the file again")


def warn_of_excluded_columns(headers: Sequence[str]) -> list[str]:
    if not headers:
        return []
    return [f"These columns are not taken for samples: {format_truncated_list(headers)}."]


def check_table_size(row_count: int, column_count: int) -> None:
    """Check the cell limit: short rows under a long header expand to a large table."""
    check_limit(row_count * column_count, MAX_CELLS, "cells", SPLIT_FILE_FIX)


class CountBlock(msgspec.Struct, frozen=True, dict=True):
    """The probe rows below a table's header. Errors raised here do not name the file."""

    book: TabularFile
    sheet: str
    rows: CellRows
    header_row: int  # the row of sample names
    first_probe_row: int  # probes are looked for from this row on
    name_column: int
    class_column: int | None = None
    accession_column: int | None = None
    transposed: bool = False  # the file has these rows as columns

    def format_location(self, row: int, column: int) -> str:
        """Describe the cell at `row` and `column` for a message, undoing any transposition."""
        row, column = (column, row) if self.transposed else (row, column)
        return format_cell_location(self.sheet, row, column)

    @cached_property
    def file(self) -> InputFile:
        return InputFile(self.book.source.name, self.book.source.sha256)

    @cached_property
    def probe_rows(self) -> list[int]:
        """The indices of rows that name a probe, without nSolver's group rows and footnotes."""
        probe_indices: list[int] = []
        rows = self.rows
        for row_index in range(self.first_probe_row, len(rows)):
            name = get_cell(rows[row_index], self.name_column).strip()
            if not name:
                if (
                    probe_indices
                    and any(map(is_number, filter(None, rows[row_index])))
                    and row_index != self.totals_row
                ):
                    raise InputError(
                        "a row of counts has no probe name",
                        "Type the name there, or delete the row",
                        location=self.format_location(row_index, self.name_column),
                    )
            elif row_index != self.totals_row and rows[row_index] != rows[self.header_row]:
                probe_indices.append(row_index)
        while probe_indices and is_footnote(rows[probe_indices[-1]]):
            probe_indices.pop()
        return probe_indices

    @cached_property
    def totals_row(self) -> int | None:
        """The index of the totals row: above the probes in HTG exports, last if user-added."""
        last_rows = [i for i in range(len(self.rows))[-20:] if not is_blank(self.rows[i])][-3:]
        for row_index in [*range(min(self.first_probe_row + 1, len(self.rows))), *last_rows]:
            labels = map(normalize_header, self.rows[row_index][: self.name_column + 1])
            is_probe = self.class_column is not None and is_probe_class(
                get_cell(self.rows[row_index], self.class_column)
            )
            if row_index != self.header_row and TOTAL_LABELS.intersection(labels) and not is_probe:
                return row_index
        return None

    @cached_property
    def names(self) -> list[str]:
        return [clean_text(self.rows[row_index][self.name_column]) for row_index in self.probe_rows]

    @cached_property
    def classes(self) -> list[str] | None:
        if (column := self.class_column) is None:
            return None
        classes = [
            clean_text(get_cell(self.rows[row_index], column)) for row_index in self.probe_rows
        ]
        if "" in classes:
            raise InputError(
                "the probe has no class",
                "Type it in, such as Endogenous",
                location=self.format_location(self.probe_rows[classes.index("")], column),
            )
        return classes

    def to_run(
        self,
        samples: dict[int, Sample],
        platform: Platform | None,
        panel: str = "",
        warnings: Sequence[str] = (),
    ) -> CountRun:
        """Build the CountRun of `samples`, which are keyed by column index."""
        if not self.probe_rows:
            raise make_missing_probes_error()
        if not samples:
            raise InputError("has no samples", _EXPORT_AGAIN_FIX)
        check_table_size(len(self.probe_rows), max(samples))
        self._check_ending(max(samples))
        all_warnings = list(warnings)
        if notes := [row for row in self.rows[self.probe_rows[-1] + 1 :] if is_footnote(row)]:
            note = " ".join(filter(None, notes[0]))
            all_warnings.append(f"{quote_cell(note)}, below the counts, is taken for a note.")
        counts = self._parse_counts(self.probe_rows, samples)
        classes = self.classes or infer_classes_from_names(self.names, htg=platform == "htg")
        accessions = (
            () if self.accession_column is None else map(self._get_accession, range(len(classes)))
        )
        names = make_unique_probe_names(
            classes,
            self.names,
            self._get_accession,
            lambda row: self.format_location(self.probe_rows[row], self.name_column),
        )
        self._check_totals(counts, samples)
        if not self.book.is_workbook:
            self._check_last_count(counts, max(samples))
            # With samples in rows, totals do not show that a sample is missing.
            has_footer = not self.transposed and (self.totals_row is not None or bool(notes))
            check_block_boundary(self.book.source, has_footer=has_footer)
        unique_samples = self._disambiguate_sample_names(samples, counts, all_warnings)
        codeset_layout = build_codeset(tuple(classes), names, tuple(accessions))
        counts_by_set = counts.T.take(np.concatenate(list(codeset_layout.rows.values())), axis=1)
        run_counts = counts_by_set.reshape(-1, len(codeset_layout.probes.names))
        self._check_not_normalized(run_counts, codeset_layout.probes)
        return CountRun(
            platform=platform,
            panel=panel,
            samples=tuple(
                set_sample
                for sample in unique_samples
                for set_sample in split_plexset_samples(sample, codeset_layout)
            ),
            probes=codeset_layout.probes,
            counts=run_counts,
            files=(self.file,),
            is_table=True,
            warnings=prefix_file_name(self.file.name, [*all_warnings, *codeset_layout.warnings]),
        )

    def _get_accession(self, probe_index: int) -> str:
        row, column = self.rows[self.probe_rows[probe_index]], self.accession_column
        return "" if column is None else clean_text(get_cell(row, column))

    @cached_property
    def _lacks_final_newline(self) -> bool:
        return not (self.book.is_workbook or self.book.source.text.endswith(("\n", "\r")))

    def _check_ending(self, last_column: int) -> None:
        """Raise IncompleteFileError if a text file ends before the last sample's cell."""
        last_row = self.rows[-1]
        if not self._lacks_final_newline or is_blank(last_row) or is_footnote(last_row):
            return
        if len(last_row) <= last_column or not last_row[last_column].strip():
            raise IncompleteFileError(
                "ends in the middle of a row: it was cut short or is still being written",
                "Copy the file again",
                location=self.format_location(len(self.rows) - 1, len(last_row) - 1),
            )

    def _check_last_count(self, counts: Floats, last_column: int) -> None:
        """Raise if text ends in a count that may have lost digits. No count starts with 0."""
        if (
            self.totals_row is None
            and self.book.source.may_end_within_cell
            and self.probe_rows[-1] == len(self.rows) - 1
            and last_column == len(self.rows[-1]) - 1
            and counts[-1, -1]
        ):
            raise make_last_cell_error(self.rows[-1][-1])

    def _check_not_normalized(self, counts: Floats, probes: Probes) -> None:
        # Not a NotRawCountsError: that skips a worksheet, which the archived file would then read.
        if not self.book.source.is_archived and (level := find_equalized_level(counts, probes)):
            raise InputError(
                "holds values that are already normalized and were rounded: every sample has the "
                f"same {level}",
                "Export the raw counts; to score this table as it is, use `assayproc score`",
                location=self.sheet and f"sheet {self.sheet}",
            )

    def _parse_counts(self, row_indices: list[int], samples: dict[int, Sample]) -> Floats:
        columns = list(samples)
        width = columns[-1] + 1
        is_contiguous = width - columns[0] == len(columns)
        select_cells = (
            itemgetter(slice(columns[0], width)) if is_contiguous else itemgetter(*columns)
        )
        for row_index in row_indices:
            if len(self.rows[row_index]) > width and self._has_extra_numbers(
                self.rows[row_index], width
            ):
                raise InputError(
                    "the row has more numbers than there are samples",
                    _EXPORT_AGAIN_FIX,
                    location=self.format_location(row_index, width),
                )

        def get_cells(row: int) -> Sequence[str]:
            full_row = self.rows[row_indices[row]]
            selected: Sequence[str] = select_cells(
                full_row if len(full_row) >= width else full_row + [""] * width
            )
            return selected

        def format_count_location(row: int, column: int) -> str:
            probe = clean_text(get_cell(self.rows[row_indices[row]], self.name_column))
            cell = self.format_location(row_indices[row], columns[column])
            return f"{cell} ({probe}, sample {samples[columns[column]].name})"

        return parse_counts(len(row_indices), get_cells, format_count_location)

    def _has_extra_numbers(self, row: list[str], width: int) -> bool:
        """Return whether `row` has numbers past `width` in columns without a header.

        A separator inside a cell shifts every later count to the next sample.
        """
        header = self.rows[self.header_row]
        return any(
            is_number(cell) and not get_cell(header, column).strip()
            for column, cell in enumerate(row[width:], width)
        )

    def _check_totals(self, counts: Floats, samples: dict[int, Sample]) -> None:
        """Raise if a sample's counts do not add up to its value in the totals row."""
        if self.totals_row is None:
            return
        declared_totals = self._parse_counts([self.totals_row], samples)[0]
        sums = counts.sum(axis=0)
        mismatches = np.flatnonzero(declared_totals != sums)
        if not mismatches.size:
            return
        sample_index, column = mismatches[0], list(samples)[mismatches[0]]
        # Truncation lowers the sums of most samples; an edit changes only one.
        has_lost_rows = 2 * mismatches.size > len(sums) and not self.book.is_workbook
        is_truncated = (sums <= declared_totals).all() and (
            has_lost_rows or self._lacks_final_newline
        )
        raise (IncompleteFileError if is_truncated else InputError)(
            f"the counts of {samples[column].name} add up to {sums[sample_index]:,.0f}, but its "
            f"total is "
            f"given as {declared_totals[sample_index]:,.0f} ({mismatches.size} of {len(sums)} "
            "samples differ): the file was cut short or edited",
            "Use the export as it was written",
            location=self.format_location(self.totals_row, column),
        )

    def _disambiguate_sample_names(
        self, samples: dict[int, Sample], counts: Floats, warnings: list[str]
    ) -> list[Sample]:
        """Keep all columns that share a name, adding a suffix hashed from each one's counts."""
        renamed, columns = list(samples.values()), list(samples)
        indices_by_name: dict[str, list[int]] = {}
        for index, sample in enumerate(renamed):
            indices_by_name.setdefault(sample.name, []).append(index)
        for name, indices in indices_by_name.items():
            if len(indices) == 1:
                continue
            locations = [self.format_location(self.header_row, columns[index]) for index in indices]
            for index in indices:
                digest = hashlib.sha256(np.sort(counts[:, index]).astype("<i8").tobytes())
                renamed[index] = add_name_suffix(renamed[index], digest.hexdigest())
            if len({renamed[index].name for index in indices}) < len(indices):
                raise InputError(
                    f"sample {name} occurs again with the same counts",
                    "Delete the copy",
                    location=format_truncated_list(locations),
                )
            warnings.append(
                f"Samples share the name {name} ({format_truncated_list(locations)}); each gets "
                f"a suffix."
            )
        return renamed
