"""Simulated matrix files with real gene symbols, which the reader looks up as it does a lab's."""

import numpy as np
import pyarrow as pa
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from assayproc.signatures.hgnc import HGNC_FILE


def list_gene_symbols(count, first=()):
    """Return `count` symbols: `first`, and then approved ones at random."""
    symbols = [line.partition("\t")[0] for line in HGNC_FILE.read_text("utf-8").splitlines()]
    others = np.random.default_rng(0).permutation(sorted(set(symbols) - set(first))).tolist()
    return [*first, *others][:count]


def write_matrix(path, corner_header, row_names, column_names, values):
    """Write CSV or Parquet, by the suffix of `path`."""
    columns = dict(zip(column_names, np.ascontiguousarray(values.T), strict=True))
    table = pa.table({corner_header: row_names, **columns})
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        options = pa_csv.WriteOptions(quoting_style="none", quoting_header="none")
        pa_csv.write_csv(table, path, options)
