"""Which pipeline of the user's each derived pipeline came from, and what is kept for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from media_assets.errors import InvalidInputError
from media_assets.previews.cache import PreviewCache


@dataclass
class _Family:
    user: Any
    cache: PreviewCache = field(default_factory=PreviewCache)
    roots: set[str] = field(default_factory=set)


class UserPipelineTracker:
    """Links derived pipelines to their user pipeline, and keeps one cache for all the previews of each.

    A pipeline is any object, such as definitions or a node, and is told from others by identity.
    """

    def __init__(self) -> None:
        self._known: dict[str, tuple[Any, _Family]] = {}

    def add_user_pipeline(self, p: Any) -> Any:
        """Track `p`, and return it. If it is tracked already, nothing changes and its user pipeline is returned."""
        return self._family(p).user

    def add_derived_pipeline(self, maybe_user_pipeline: Any, derived_pipeline: Any) -> None:
        """Link a new pipeline to the user pipeline of `maybe_user_pipeline`, which becomes one if it is unknown."""
        if _pid(derived_pipeline) in self._known or derived_pipeline is maybe_user_pipeline:
            raise InvalidInputError(
                f"{derived_pipeline!r:.100} is tracked already, and a pipeline has one parent. Evict it first."
            )
        self._known[_pid(derived_pipeline)] = derived_pipeline, self._family(maybe_user_pipeline)

    def get_user_pipeline(self, p: Any) -> Any:
        """The user pipeline that `p` is or derives from, or None."""
        known = self._known.get(_pid(p))
        return known[1].user if known else None

    def get_pipeline(self, pid: str | int) -> Any:
        """The tracked pipeline whose id is `str(id(pipeline))`, or None."""
        known = self._known.get(str(pid))
        return known[0] if known else None

    def evict(self, pipeline: Any) -> None:
        """Forget a derived pipeline; or a user pipeline, all that derive from it, its cache and its scratch files."""
        known = self._known.pop(_pid(pipeline), None)
        if known and (family := known[1]).user is pipeline:
            self._known = {pid: other for pid, other in self._known.items() if other[1] is not family}
            family.cache.free()

    def clear(self) -> None:
        """Evict every pipeline."""
        for pipeline, _ in list(self._known.values()):
            self.evict(pipeline)

    def cache_for(self, given: Any, derived: Any, roots: Iterable[str]) -> PreviewCache:
        """Link `derived` to `given`, and return the cache that they share.

        Running a notebook's cell again makes new objects, so an unknown pipeline that starts from the same set as a
        previewed one is taken for an edit of that one.
        """
        roots = set(roots)
        if _pid(given) not in self._known:
            for _, family in list(self._known.values()):
                if family.roots & roots:
                    self.add_derived_pipeline(family.user, given)
                    break
        self.add_derived_pipeline(given, derived)
        family = self._family(given)
        family.roots |= roots
        return family.cache

    def _family(self, pipeline: Any) -> _Family:
        return self._known.setdefault(_pid(pipeline), (pipeline, _Family(pipeline)))[1]


def _pid(pipeline: object) -> str:
    return str(id(pipeline))
