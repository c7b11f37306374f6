"""What a worker on a cluster makes sure of, since its machine is not the one that planned the build."""

import importlib
import os
from pathlib import PurePath
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from media_assets.compute.work import ADDRESS_VARIABLE
from media_assets.errors import BuildError, StoreError
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.media.item import Blob
from media_assets.store.objects.log import Log
from media_assets.store.objects.storage import Storage
from media_assets.versioning.code import Code
from media_assets.versioning.declared import declared_digest, names_path
from media_assets.versioning.project import Codebase

if TYPE_CHECKING:
    from media_assets.store.head import Head

_OR_STAY = f"or unset {ADDRESS_VARIABLE} to build on one machine"


class RemoteChecks(NamedTuple):
    owner: str
    commit: tuple[int, str | None]
    """The number and id of one that the step has seen."""
    dependencies: dict[str | PurePath, object]
    """The libraries and files in `depends_on`, with their fingerprints."""

    @classmethod
    def of(cls, owner: str, head: "Head", code: Code) -> "RemoteChecks":
        if not (root := head.repository.storage.root).startswith("s3://"):
            raise StoreError(
                f"{owner}: the store at {root} is a local folder, which the workers of a Ray cluster cannot reach. "
                f"Keep the store on s3://, {_OR_STAY}."
            )
        outside: list[str | PurePath] = [PurePath(str(each)) for each in code.depends_on if names_path(each)]
        outside += [e.__name__ for e in code.depends_on if isinstance(e, ModuleType) and not code.project.owns(vars(e))]
        return cls(owner, (head.state.number, head.state.transaction), {each: _version(each) for each in outside})

    def checked_reader(self, storage: Storage) -> BlobReader:
        self._require_same_store(storage)
        for each, expected in self.dependencies.items():
            # A file that the node lacks may be one that only the step reads.
            if (isinstance(each, str) or os.path.exists(os.path.expanduser(each))) and _version(each) != expected:
                raise BuildError(
                    f"{self.owner}: {each}, in depends_on, differs on a node of the Ray cluster, so workers would give "
                    "other results than were planned. Give every node the same one."
                )
        return _BucketReader(storage, self.owner)

    def _require_same_store(self, storage: Storage) -> None:
        """Or a commit would name blobs that were written somewhere else."""
        number, transaction = self.commit
        try:
            if not number or Log(storage).entry(number).transaction == transaction:
                return
            found = "another store"
        except StoreError as error:
            found = f"an error ({error})"
        raise StoreError(
            f"{self.owner}: at {storage.root}, a node of the Ray cluster finds {found}. Check that the nodes have "
            "credentials, and that the S3 endpoint names the same server there as here."
        )


class _BucketReader(BlobReader):
    def __init__(self, storage: Storage, owner: str) -> None:
        super().__init__(storage)
        self._owner = owner

    def read(self, blob: Blob, label: str) -> bytes:
        return super().read(self._reachable(blob, label), label)

    def open(self, blob: Blob, label: str) -> BinaryIO:
        return super().open(self._reachable(blob, label), label)

    def _reachable(self, blob: Blob, label: str) -> Blob:
        if blob.url and not blob.url.startswith("s3://"):
            fault = self.faults[label] = StoreError(
                f"{self._owner}: {label!r} refers to the local file {blob.url}, which the workers of a Ray cluster "
                f"cannot reach. Give its source copy=True, move the files to s3://, {_OR_STAY}."
            )
            raise fault
        return blob


def _version(dependency: str | PurePath) -> object:
    entry = importlib.import_module(dependency) if isinstance(dependency, str) else dependency
    return declared_digest("A worker", entry, Codebase())
