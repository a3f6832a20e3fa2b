import re

import pytest

from parsers.core.patterns import compile_lazily


def test_lazy_pattern_applies_its_flags():
    pattern = compile_lazily(r"pos_([a-f])", re.IGNORECASE)
    assert pattern.findall("POS_A, POS_G, pos_f") == ["A", "f"]
    assert pattern.fullmatch("POS_G") is None


def test_lazy_pattern_is_not_compiled_before_first_use():
    pattern = compile_lazily("(")
    with pytest.raises(re.PatternError):
        pattern.match("")
