"""Normalized counts that were rounded are refused, and raw counts are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parsers.core.errors import InputError
from parsers.core.source import Source
from parsers.registry import read_source

CLASSES = np.array(["Housekeeping"] * 6 + ["Positive"] * 6 + ["Endogenous"] * 288)
NAMES = [f"POS_{'ABCDEF'[i - 6]}" if 6 <= i < 12 else f"GENE{i}" for i in range(len(CLASSES))]


def simulate_counts(seed=0, sample_count=12):
    """Return raw counts, with samples in rows, of one RNA input."""
    generator = np.random.default_rng(seed)
    levels = np.where(CLASSES == "Endogenous", generator.lognormal(6, 1.5, len(CLASSES)), 2000)
    return generator.poisson(levels * generator.lognormal(0, 0.3, (sample_count, len(CLASSES))))


def read_counts(counts, **source_options):
    table = pd.DataFrame(counts.round().T.astype(int), [CLASSES, NAMES]).add_prefix("S")
    text = table.to_csv(index_label=["CodeClass", "Name"])
    return read_source(Source("counts.csv", text.encode(), **source_options))


def compute_geomeans(values):
    return np.exp(np.log(values).mean(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("compute_level", "expected_text"),
    [
        (lambda counts: compute_geomeans(counts[:, :6]), "its housekeepers"),
        (lambda counts: compute_geomeans(counts[:, 2:6]), "its housekeepers"),
        (lambda counts: compute_geomeans(counts[:, 6:11]), "its positive controls"),
        (
            lambda counts: compute_geomeans(np.sort(counts[:, CLASSES != "Positive"])[:, -100:]),
            "its 100 highest probes",
        ),
        (lambda counts: counts.sum(axis=1, keepdims=True) / 1000, "same total"),
    ],
)
def test_rounded_normalized_counts_are_refused_unless_archived(compute_level, expected_text):
    counts = simulate_counts()
    normalized = counts * 1000 / compute_level(counts)
    with pytest.raises(InputError, match=f"already normalized.*{expected_text}.*assayproc score"):
        read_counts(normalized)
    assert len(read_counts(normalized, is_archived=True).samples) == 12


def test_rounded_nsolver_export_is_refused(shared):
    path = shared / "corpus/nanostring/nsolver-exports/230710_Tildra_Nanostring_Normalised_Data.csv"
    table = pd.read_csv(path, index_col=[0, 1]).filter(like=".RCC").drop(np.nan, level=1)
    text = table.astype(float).round().astype(int).to_csv()
    with pytest.raises(InputError, match="same geometric mean of its housekeepers"):
        read_source(Source("counts.csv", text.encode()))


def test_typed_housekeepers_and_copied_samples_are_no_evidence():
    counts = simulate_counts()
    copies = np.repeat(counts[:2] * 1000 / compute_geomeans(counts[:2, :6]), 6, axis=0)
    assert read_counts(copies)
    counts[:, :6] = 1000
    assert read_counts(counts)
    counts[::2, :2] = 500, 2000
    assert read_counts(counts)


@pytest.mark.parametrize("depth", [50_000, 1_000_000])
def test_downsampled_wells_are_read(depth):
    counts, generator = simulate_counts(), np.random.default_rng(0)
    shares = counts / counts.sum(axis=1, keepdims=True)
    assert read_counts(generator.multinomial(depth, shares))
    assert read_counts(generator.poisson(depth * shares))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 30))
def test_raw_counts_are_read(seed, sample_count):
    assert len(read_counts(simulate_counts(seed, sample_count)).samples) == sample_count
