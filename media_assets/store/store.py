"""A store, its branches and its tags."""

import copy
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl
from msgspec.structs import replace

from media_assets.errors import InvalidInputError, NotFoundError
from media_assets.store.documents import Branch, State, Tag
from media_assets.store.head import UPLOAD_PREFIX, Head, Repository
from media_assets.store.maintenance.collection import Collection, collect_garbage
from media_assets.store.maintenance.lineage import Erasure
from media_assets.store.maintenance.purging import purge
from media_assets.store.maintenance.verification import Verification, Verifier
from media_assets.store.names import MAIN, branch_name, did_you_mean, item_path, set_name, tag_name
from media_assets.store.objects.storage import open_storage
from media_assets.store.questions import sql
from media_assets.store.questions.why import Why, why
from media_assets.store.sets import MediaSet, Table, open_sets
from media_assets.store.tags import create_tag

if TYPE_CHECKING:
    from media_assets.store.datasets.dataset import Dataset
    from media_assets.store.datasets.opening import RowSource


class Store:
    """Named media sets and tables in a local folder or under an `s3://` prefix. Nothing is created before a commit.

    The defaults are `$MEDIA_ASSETS_STORE`, else `./.media_assets`, and `$MEDIA_ASSETS_BRANCH`, else `main`.
    With a `tag`, the store is read as it was then, and cannot be written. `storage_options` go to s3fs.
    """

    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        branch: str | None = None,
        *,
        tag: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        url = url or os.environ.get("MEDIA_ASSETS_STORE") or ".media_assets"
        self._repository = Repository(open_storage(url, storage_options))
        self.branch = branch_name(branch or os.environ.get("MEDIA_ASSETS_BRANCH") or MAIN)
        self.tag_name: str | None = None
        if tag is not None:
            if branch:
                raise InvalidInputError(f"Both tag {tag!r} and branch {branch!r} were given. Give one of them.")
            self.branch, self.tag_name = self.at_tag(tag).branch, tag

    @property
    def url(self) -> str:
        return self._repository.storage.root

    def __repr__(self) -> str:
        place = f"tag={self.tag_name!r}" if self.tag_name else f"branch={self.branch!r}"
        return f"Store({self.url!r}, {place})"

    def media_set(self, name: str) -> MediaSet:
        return MediaSet(self.head(), set_name(name))

    def table(self, name: str) -> Table:
        return Table(self.head(), set_name(name))

    def sets(self) -> dict[str, MediaSet | Table]:
        """Everything that can be read on this branch, all at one moment."""
        return open_sets(self.head())

    def dataset(
        self,
        media: str | MediaSet,
        *,
        rows: "RowSource | None" = None,
        where: pl.Expr | None = None,
        decode: Callable[[dict[str, Any]], Any] | None = None,
    ) -> "Dataset":
        """Samples for training: one for each item or, given `rows`, for each row whose `path` has an item.

        `where` filters the rows, or else the items. `decode` turns each sample into what is returned.
        """
        from media_assets.store.datasets.opening import open_dataset  # NumPy, which most commands never need

        return open_dataset(self.head(), media, rows, where, decode)

    def last_commit(self) -> int:
        """A number that rises whenever anything in the store changes, and is 0 before the first commit."""
        return self.head().state.number

    def sql(self, query: str) -> pl.DataFrame:
        """Run a query in Polars' SQL. Each set is a table, as of one moment, with items' metadata as columns."""
        return sql.query(self.head(), query)

    def why(self, name: str, path: object) -> Why:
        """Where an item or row came from, what derives from it, and what happened to it. A row goes by its key."""
        return why(self.head(), set_name(name), str(path))

    def head(self) -> Head:
        return self._head_at(self._repository.log.latest())

    def on_branch(self, branch: str) -> "Store":
        other = copy.copy(self)
        other.branch, other.tag_name = branch_name(branch), None
        return other

    def at_tag(self, tag: str) -> "Store":
        other = copy.copy(self)
        other.branch, other.tag_name = self.head().tagged(tag_name(tag)).branch, tag
        return other

    def tags(self) -> dict[str, Tag]:
        """Oldest first. Each has `created_at`, `branch`, `git_commit` and `code_versions`."""
        head = self.head()
        return {name: head.tagged(name) for name in head.state.tags}

    def tag(self, name: str, *, copy: bool | None = None) -> "Store":
        """Keep every set as it is now, until the tag is deleted, and return the store at that tag.

        It stores the files that are only referenced, unless `copy` is False. Above 1 GiB, `copy` must be given.
        """
        create_tag(self.head(), tag_name(name), copy)
        return self.at_tag(name)

    def delete_tag(self, name: str) -> None:
        def remove(state: State) -> State:
            self._head_at(state).tagged(name)
            return replace(state, tags={each: at for each, at in state.tags.items() if each != name})

        self._repository.log.commit(remove)

    def branches(self) -> list[str]:
        return sorted({MAIN, *(name for name, branch in self.head().state.branches.items() if branch.is_in_use)})

    def fork(self, branch: str) -> "Store":
        """A new branch with this one's sets and read positions. It copies no bytes and never falls back to main."""
        forked = self.on_branch(branch)

        def start(state: State, existing: Branch) -> Branch:
            if branch == MAIN or existing.is_in_use:
                raise InvalidInputError(f"Branch {branch!r} already exists. Delete it, or pick another name.")
            return self._head_at(state).forked_as(branch).pointers

        self._change_branch(branch, start)
        return forked

    def delete_branch(self, branch: str) -> None:
        def end(state: State, existing: Branch) -> Branch:
            if branch == MAIN:
                raise InvalidInputError("Branch 'main' cannot be deleted. Name another branch.")
            if not existing.is_in_use:
                raise NotFoundError(f"There is no branch {branch!r}.{did_you_mean(branch, self.branches())}")
            return Branch(incarnation=existing.incarnation + 1)

        self._change_branch(branch, end)

    def drop(self, name: str) -> None:
        """Remove a set from this branch, with its history and read positions, so that `gc` can free what they held.

        The name may also be that of an export, or of a transform without outputs.
        """
        name = set_name(name)
        self.head().check_writable()

        def remove(state: State, branch: Branch) -> Branch:
            if name not in branch.sets and name not in branch.progress:
                is_mains = name in self._head_at(state).readable()
                hint = " It is read from main." if is_mains else did_you_mean(name, {*branch.sets, *branch.progress})
                raise NotFoundError(f"Branch {self.branch!r} has no set {name!r} of its own to drop.{hint}")
            sets = {key: location for key, location in branch.sets.items() if key != name}
            progress = {key: at for key, at in branch.progress.items() if key not in (name, UPLOAD_PREFIX + name)}
            return replace(branch, sets=sets, progress=progress)

        self._change_branch(self.branch, remove)

    def gc(self, *, keep_days: float = 30, grace_hours: float = 24, dry_run: bool = False) -> Collection:
        """Remove what no branch, tag, read position or version of the last `keep_days` needs, and repack the rest.

        It is safe beside readers and writers. A write that has been open for longer than `grace_hours` may fail.
        """
        return collect_garbage(Repository(self._repository.storage), keep_days, grace_hours, dry_run=dry_run)

    def verify(self) -> Verification:
        """Check the log and every hash, on all branches and tags. The result is true when nothing is wrong."""
        return Verifier(self._repository.storage).run()

    def purge(self, name: str, path: str, *, erase_untraced: bool = False, dry_run: bool = False) -> Erasure:
        """Erase a path of a set and what derives from it, for good: on all branches and tags, history included.

        `erase_untraced` also empties every set that may hold something made of it and cannot say what.
        """
        repository, name = Repository(self._repository.storage), set_name(name)
        return purge(repository, name, item_path(path, name), erase_untraced=erase_untraced, dry_run=dry_run)

    def _head_at(self, state: State) -> Head:
        return Head(self._repository, state, self.branch, self.tag_name)

    def _change_branch(self, name: str, change: Callable[[State, Branch], Branch]) -> None:
        self._repository.log.commit(
            lambda state: replace(
                state, branches=state.branches | {name: change(state, state.branches.get(name) or Branch())}
            )
        )
