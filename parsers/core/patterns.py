"""Regular expressions that are compiled on first use.

Compiling takes up to 1 ms a pattern, and a command uses few of those that it imports.
"""

import re
from functools import cached_property
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self._arguments = pattern, flags

    @cached_property
    def _compiled(self) -> re.Pattern[Any]:
        return re.compile(*self._arguments)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._compiled, name)
        setattr(self, name, value)  # so that the next access does not call `__getattr__`
        return value


def compile_lazily[T: (str, bytes)](pattern: T, flags: int = 0) -> re.Pattern[T]:
    """Return a proxy of `re.compile(pattern, flags)`. Use its methods: `re.sub` rejects it."""
    return cast(re.Pattern[T], _LazyPattern(pattern, flags))
