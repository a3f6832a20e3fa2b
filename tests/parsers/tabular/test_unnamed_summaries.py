"""A summary under a header that is not recognized is never read as a sample."""

import numpy as np
import pandas as pd
import pytest

from parsers.core.errors import InputError
from parsers.core.reader_options import parse_reader_options
from parsers.core.source import Source
from parsers.matrix.reader import read_matrix


def simulate_frame(gene_count, sample_count):
    values = np.random.default_rng(0).uniform(2, 14, (gene_count, sample_count)).round(2)
    genes = pd.Index([f"GENE{index}" for index in range(gene_count)], name="gene")
    return pd.DataFrame(values, genes, [f"S{index}" for index in range(sample_count)])


def read_samples(frame, columns=None):
    source = Source("matrix.csv", frame.round(2).to_csv().encode())
    options = parse_reader_options(columns=columns)
    return read_matrix(source, "log2", is_gene=lambda name: "GENE" in name, options=options).samples


@pytest.mark.parametrize("statistic", ["mean", "sum", "std"])
@pytest.mark.parametrize(("gene_count", "sample_count"), [(2, 3), (6, 3), (6, 40), (30, 2)])
def test_summary_with_little_evidence_is_rejected_as_ambiguous(statistic, gene_count, sample_count):
    frame = simulate_frame(gene_count, sample_count)
    table = frame.assign(Wert=frame.agg(statistic, axis=1))
    with pytest.raises(InputError, match=r"'Wert' may be a sample.*sample=Wert.*ignore=Wert"):
        read_samples(table)
    assert read_samples(table, "ignore=Wert") == tuple(frame)
    assert read_samples(table, "sample=Wert") == tuple(table)


@pytest.mark.parametrize("statistic", ["median", "std", "max"])
def test_proved_summary_is_left_out(statistic):
    frame = simulate_frame(30, 5)
    assert read_samples(frame.assign(Wert=frame.agg(statistic, axis=1))) == tuple(frame)


def test_means_of_groups_are_left_out():
    frame = simulate_frame(30, 6)
    table = frame.assign(Gesund=frame.iloc[:, 3:].mean(axis=1))
    table.insert(3, "Krank", frame.iloc[:, :3].mean(axis=1))
    assert read_samples(table) == tuple(frame)


@pytest.mark.parametrize(("gene_count", "sample_count"), [(2, 3), (2, 500), (8, 12)])
def test_table_without_a_summary_is_read(gene_count, sample_count):
    frame = simulate_frame(gene_count, sample_count)
    assert read_samples(frame) == tuple(frame)
