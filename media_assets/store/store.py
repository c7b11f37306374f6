"""A store, and its branches."""

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from media_assets.errors import InvalidInputError, NotFoundError
from media_assets.store.documents import Branch, State
from media_assets.store.head import UPLOAD_PREFIX, Head, Repository
from media_assets.store.maintenance.collection import Collection, collect_garbage
from media_assets.store.maintenance.lineage import Erasure
from media_assets.store.maintenance.purging import purge
from media_assets.store.maintenance.verification import Verification, Verifier
from media_assets.store.names import MAIN, branch_name, did_you_mean, item_path, set_name
from media_assets.store.objects.storage import open_storage
from media_assets.store.sets import MediaSet, Table


class Store:
    """Named media sets and tables in a local folder or under an `s3://` prefix. Nothing is created before a commit.

    The defaults are `$MEDIA_ASSETS_STORE`, else `./.media_assets`, and `$MEDIA_ASSETS_BRANCH`, else `main`.
    `storage_options` go to s3fs.
    """

    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        branch: str | None = None,
        *,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        url = url or os.environ.get("MEDIA_ASSETS_STORE") or ".media_assets"
        self._repository = Repository(open_storage(url, storage_options))
        self.branch = branch_name(branch or os.environ.get("MEDIA_ASSETS_BRANCH") or MAIN)

    @property
    def url(self) -> str:
        return self._repository.storage.root

    def __repr__(self) -> str:
        return f"Store({self.url!r}, branch={self.branch!r})"

    def media_set(self, name: str) -> MediaSet:
        return MediaSet(self.head(), set_name(name))

    def table(self, name: str) -> Table:
        return Table(self.head(), set_name(name))

    def sets(self) -> dict[str, MediaSet | Table]:
        """Everything that can be read on this branch, all at one moment."""
        head = self.head()
        return {name: open_set(head, name) for name in sorted(head.readable())}

    def head(self) -> Head:
        return self._repository.head(self.branch)

    def on_branch(self, branch: str) -> "Store":
        other = copy.copy(self)
        other.branch = branch_name(branch)
        return other

    def branches(self) -> list[str]:
        return sorted({MAIN, *(name for name, branch in self.head().state.branches.items() if _in_use(branch))})

    def fork(self, branch: str) -> "Store":
        """A new branch with this one's sets and read positions. It copies no bytes and never falls back to main."""
        forked = self.on_branch(branch)

        def start(state: State, existing: Branch) -> Branch:
            if branch == MAIN or _in_use(existing):
                raise InvalidInputError(f"Branch {branch!r} already exists. Delete it, or pick another name.")
            origin = Head(self._repository, state, self.branch)
            return Branch(origin.readable(), origin.pointers.progress, True, existing.incarnation)

        self._change_branch(branch, start)
        return forked

    def delete_branch(self, branch: str) -> None:
        def end(state: State, existing: Branch) -> Branch:
            if branch == MAIN:
                raise InvalidInputError("Branch 'main' cannot be deleted. Name another branch.")
            if not _in_use(existing):
                raise NotFoundError(f"There is no branch {branch!r}.{did_you_mean(branch, self.branches())}")
            return Branch(incarnation=existing.incarnation + 1)

        self._change_branch(branch, end)

    def drop(self, name: str) -> None:
        """Remove a set from this branch, with its history and read positions, so that `gc` can free what they held.

        The name may also be that of an export, or of a transform without outputs.
        """
        name = set_name(name)

        def remove(state: State, branch: Branch) -> Branch:
            if name not in branch.sets and name not in branch.progress:
                is_mains = name in Head(self._repository, state, self.branch).readable()
                hint = " It is read from main." if is_mains else did_you_mean(name, {*branch.sets, *branch.progress})
                raise NotFoundError(f"Branch {self.branch!r} has no set {name!r} of its own to drop.{hint}")
            sets = {key: location for key, location in branch.sets.items() if key != name}
            progress = {key: at for key, at in branch.progress.items() if key not in (name, UPLOAD_PREFIX + name)}
            return replace(branch, sets=sets, progress=progress)

        self._change_branch(self.branch, remove)

    def gc(self, *, keep_days: float = 30, grace_hours: float = 24, dry_run: bool = False) -> Collection:
        """Remove what no branch, read position or version of the last `keep_days` needs, and repack the rest.

        It is safe beside readers and writers. A write that has been open for longer than `grace_hours` may fail.
        """
        return collect_garbage(Repository(self._repository.storage), keep_days, grace_hours, dry_run=dry_run)

    def verify(self) -> Verification:
        """Check the log and every hash, on all branches. The result is true when nothing is wrong."""
        return Verifier(self._repository.storage).run()

    def purge(self, name: str, path: str, *, erase_untraced: bool = False, dry_run: bool = False) -> Erasure:
        """Erase a path of a set and what derives from it, on all branches, history included. It cannot be undone.

        `erase_untraced` also empties every set that may hold something made of it and cannot say what.
        """
        repository, name = Repository(self._repository.storage), set_name(name)
        return purge(repository, name, item_path(path, name), erase_untraced=erase_untraced, dry_run=dry_run)

    def _change_branch(self, name: str, change: Callable[[State, Branch], Branch]) -> None:
        self._repository.log.commit(
            lambda state: replace(
                state, branches=state.branches | {name: change(state, state.branches.get(name) or Branch())}
            )
        )


def open_set(head: Head, name: str) -> MediaSet | Table:
    """A set of either kind."""
    manifest = head.manifest(name)
    return Table(head, name) if manifest and manifest.kind == "table" else MediaSet(head, name)


def _in_use(branch: Branch) -> bool:
    return bool(branch.sets or branch.progress or branch.forked)
