"""A throwaway store laid over a real one: it reads through to that one, and writes to a temporary folder only."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from media_assets.store.documents import Branch, State
from media_assets.store.head import Head, Repository
from media_assets.store.objects.storage import Listed, LocalStorage, Storage


class _Overlay(Storage):
    """It has a log of its own. Other objects have unique names, so the two layers never disagree."""

    def __init__(self, own: Storage, under: Storage) -> None:
        super().__init__(own.root, {})
        self._own, self._under, self.origin = own, under, under.root

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._own, self._under)

    def _layer(self, location: str) -> Storage:
        return self._own if location.startswith("log/") or self._own.exists(location) else self._under

    def url(self, location: str) -> str:
        return self._layer(location).url(location)

    def exists(self, location: str) -> bool:
        return self._layer(location).exists(location)

    def read(self, location: str, start: int | None = None, stop: int | None = None) -> bytes:
        return self._layer(location).read(location, start, stop)

    def scan_options(self) -> dict[str, Any]:
        return self._under.scan_options()

    def list(self, folder: str) -> Iterator[Listed]:
        return self._own.list(folder)

    def write(self, location: str, data: bytes | memoryview) -> None:
        self._own.write(location, data)

    def write_stream(self, location: str, blocks: Iterable[bytes], size: int | None = None) -> None:
        self._own.write_stream(location, blocks, size)

    def create(self, location: str, data: bytes) -> None:
        self._own.create(location, data)

    def delete(self, location: str) -> None:
        self._own.delete(location)


class Scratch:
    """Its files go with `remove`, or when the process ends."""

    def __init__(self, real: Head) -> None:
        self.folder = tempfile.mkdtemp(prefix="media-assets-preview-")
        self.remove = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._own, self._under = LocalStorage(self.folder, {}), real.repository.storage
        self._repository = Repository(_Overlay(self._own, self._under))
        self._seen = real.state

    def lies_over(self, real: Head) -> bool:
        """False once that store was collected or made anew: what is kept here may name objects that have gone."""
        seen, now = self._seen, real.state
        if real.repository.storage.root != self._under.root or now.epoch != seen.epoch or now.number < seen.number:
            return False
        return not seen.number or real.repository.log.read(seen.number) == seen

    def begin(self, real: Head) -> Head:
        """Show what `real` does. Of what was written here before, the blobs and kept results stay."""
        self._seen, (sets, indexes) = real.state, (real.readable(), real.state.indexes)

        def mirror(state: State) -> State:
            ours = {name: [s for s in index if self._own.exists(s.location)] for name, index in state.indexes.items()}
            return replace(
                state,
                branches={real.branch: Branch(sets, real.pointers.progress, forked=True)},
                indexes={name: (*indexes.get(name, ()), *ours.get(name, ())) for name in {*indexes, *ours}},
                forgotten=real.state.forgotten,
            )

        return Head(self._repository, self._repository.log.commit(mirror), real.branch)


def repointed(head: Head, names: Iterable[str], to: Branch) -> Head:
    """A scratch store in which these sets, and their producers' progress, are as in `to`: absent, if it lacks them."""
    names = set(names)

    def moved(now: Mapping[str, str], then: Mapping[str, str]) -> dict[str, str]:
        return {name: now[name] for name in now.keys() - names} | {name: then[name] for name in names & then.keys()}

    now = head.pointers
    branch = replace(now, sets=moved(now.sets, to.sets), progress=moved(now.progress, to.progress))
    if branch == now:
        return head
    state = head.repository.log.commit(lambda state: replace(state, branches={head.branch: branch}))
    return Head(head.repository, state, head.branch)
