"""Readers with fixed options, for tests that take a reader as a parameter."""

from parsers.matrix.reader import read_matrix


def read_log2_matrix(source):
    return read_matrix(source, "log2", is_gene=str.isupper)
