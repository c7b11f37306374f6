"""What folders, buckets and manifests share as nodes: look outside, then follow what was seen."""

import copy
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, Self, TypeVar

import polars as pl
from msgspec.structs import replace

from media_assets.nodes.node import FIRST_BUILD, Node, NodeOptions, Pending, Proposals, Request
from media_assets.sources.state import SourceState
from media_assets.store.head import Head

_FRESH_S = 10
_Survey = TypeVar("_Survey")

Choose = Callable[[pl.Series], pl.Series]


class _Look(NamedTuple):
    basis: object
    survey: Any
    fresh_until: float


_looks: ContextVar[dict[Node, _Look] | None] = ContextVar("looks", default=None)


@contextmanager
def scanning_once() -> Iterator[None]:
    """Around a plan and the build that follows at once: each source builds from the scan that the plan made."""
    token = _looks.set({})
    try:
        yield
    finally:
        _looks.reset(token)


class Source(Node, Generic[_Survey]):
    lists_failures = True

    def __init__(self, name: str, scan_every: float, options: NodeOptions, description: str) -> None:
        super().__init__(name, {}, {name: "media_set"}, options, description)
        self.scan_every = scan_every
        self._choose: Choose | None = None

    def only(self, choose: Choose) -> Self:
        """A copy that reads only the paths that `choose` picks from all that the source has."""
        sample = copy.copy(self)
        sample._choose = choose
        return sample

    @property
    @abstractmethod
    def place(self) -> str: ...

    @abstractmethod
    def _survey(self, state: SourceState, *, reread: bool) -> _Survey:
        """What is outside, set against what the store holds."""

    @abstractmethod
    def _waiting(self, state: SourceState, survey: _Survey) -> Pending: ...

    @abstractmethod
    def _follow(self, state: SourceState, survey: _Survey, request: Request) -> Proposals: ...

    def pending(self, head: Head) -> Pending:
        began, state = time.monotonic(), self._state(head)
        survey = self._survey(state, reread=False)
        if (looks := _looks.get()) is not None:
            now = time.monotonic()
            looks[self] = _Look(self._basis(head), survey, now + max(_FRESH_S, now - began))
        waiting = self._waiting(state, survey)
        return waiting if state.exists else Pending(FIRST_BUILD, waiting.items, FIRST_BUILD, token=waiting.token)

    def propose(self, request: Request) -> Proposals:
        state, look = self._state(request.head), (_looks.get() or {}).pop(self, None)
        is_fresh = look and look.basis == self._basis(request.head) and time.monotonic() < look.fresh_until
        survey = look.survey if look and is_fresh and not request.force else self._survey(state, reread=request.force)
        state.progress = replace(state.progress, place=self.place)
        return self._follow(state, survey, request)

    def _state(self, head: Head) -> SourceState:
        return SourceState(head, self.name, self.version)

    def _basis(self, head: Head) -> object:
        pointers = head.pointers
        return head.repository.storage.root, head.branch, pointers.sets.get(self.name), pointers.progress.get(self.name)
