"""What a transform's parameter gets by naming it, and what of that counts toward the version."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any


class Resource:
    """A plain object, which is handed over as it is. Dagster's own kinds have subclasses."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resource) and self._value is other._value

    def code(self) -> list[object]:
        """The classes and functions behind it."""
        return [self._value if hasattr(self._value, "__code__") else type(self._value)]

    def settings(self) -> object:
        """Without its secrets."""
        return self._value

    def variables(self) -> Iterable[tuple[str, str]]:
        """Those that its settings come from, as reads."""
        return ()

    def opened(self) -> AbstractContextManager[Any]:
        return nullcontext(self._value)


def set_up(resources: Mapping[str, Resource], teardown: ExitStack) -> dict[str, Any]:
    return {key: teardown.enter_context(each.opened()) for key, each in resources.items()}


def code_of(resources: Mapping[str, Resource]) -> list[object]:
    return [each for resource in resources.values() for each in resource.code()]
