"""Listing an `s3://` prefix as if it were a folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from media_assets.errors import SourceError
from media_assets.failures import ARCHIVED, Failure
from media_assets.sources.fetch.downloads import RemoteReader
from media_assets.sources.fetch.origin import Keeping, Scan, unusable_path
from media_assets.sources.fetch.reading import Reader
from media_assets.sources.fetch.s3 import REFERENCE_OPTIONS, S3, stamp_of
from media_assets.sources.folder.selection import Selection
from media_assets.sources.places import bucket_and_key, is_within
from media_assets.store.names import path_fault
from media_assets.store.objects.storage import Storage
from media_assets.store.rows.segments import KEY

_FOLDER_MARKERS = ("/", "_$folder$")


@dataclass(frozen=True)
class BucketFolder:
    owner: str
    root: str
    selection: Selection
    options: Mapping[str, Any]
    archived: Mapping[str, str] = field(default_factory=dict)
    """The error of each object that was refused as archived. None is asked for again until it is restored."""

    @property
    def identity(self) -> str:
        return " ".join(filter(None, [self.root, *map(self.options.get, REFERENCE_OPTIONS)]))

    def knowing(self, failures: pl.DataFrame) -> Self:
        return replace(self, archived=dict(failures.filter(cause=ARCHIVED)[KEY, "error"].rows()))

    def reader(self, storage: Storage, keeping: Keeping, scan: Scan) -> Reader:
        return RemoteReader(S3(self.owner, self.options), storage, keeping)

    def scan(self, store: str, *, first: bool) -> Scan:
        scan, prefix, seen = Scan(), bucket_and_key(self.root)[1], 0
        own = store[len(self.root) + 1 :] if is_within(store, self.root) else None
        s3 = S3(self.owner, self.options)
        for page in s3.pages(self.root, **({"OptionalObjectAttributes": ["RestoreStatus"]} if self.archived else {})):
            seen += len(page)
            for found in page:
                path = found["Key"][len(prefix) + 1 :] if prefix else found["Key"]
                marker = found["Key"].endswith(_FOLDER_MARKERS)
                if marker or (own and is_within(path, own)) or not self.selection.selects(path):
                    continue
                if fault := path_fault(path):
                    scan.failures[path] = unusable_path(fault)
                    continue
                if path in self.archived and s3.is_archived(f"{self.root}/{path}", found):
                    scan.failures[path] = Failure(self.archived[path], ARCHIVED)
                    continue
                scan.paths.append(path)
                scan.stamps.append(stamp_of(found["ETag"], found["Size"]))
                scan.sizes.append(found["Size"])
        # A bucket cannot tell an emptied folder from a mistyped one. Later on, the deletion guard decides.
        if first and prefix and not seen:
            raise SourceError(f"{self.owner}: there is nothing under {self.root}/. Check the prefix, or upload a file.")
        return scan
