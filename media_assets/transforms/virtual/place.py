"""Where a virtual table is: a local or S3 file or folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from media_assets.errors import ConflictError, MediaAssetsError, SourceError
from media_assets.store.objects import s3_client


@dataclass(frozen=True)
class TablePlace:
    url: str
    options: Mapping[str, Any]

    @property
    def is_local(self) -> bool:
        return not self.url.startswith("s3://")

    @property
    def fs(self) -> Any:
        import fsspec  # every plan imports this module

        return fsspec.filesystem("file") if self.is_local else s3_client.s3_filesystem(self.options)

    @property
    def scan_options(self) -> dict[str, Any]:
        return {} if self.is_local else s3_client.scan_options(self.url, self.options)

    def delta_options(self) -> dict[str, str]:
        """The same for deltalake, which takes the keys themselves."""
        if self.is_local:
            return {}
        given = self.scan_options
        options = given["storage_options"] | (keys()[0] if (keys := given["credential_provider"]) else {})
        if "AWS_SESSION_TOKEN" in os.environ:  # or it would be sent with keys that it does not belong to
            options.setdefault("aws_session_token", "")
        return dict(options, aws_allow_http=str(options["aws_endpoint_url"].startswith("http:")).lower())

    def of(self, path: str) -> str:
        return f"{self.url}/{path}" if path else self.url

    def files(self) -> dict[str, str]:
        """The tag of each file by its relative path, which is empty if the place is itself a file."""
        root = self.url.removeprefix("s3://")
        with self.reading(""):
            if self.is_local and os.path.isfile(root):
                return {"": _local_tag(root)}
            if self.is_local:
                walk = os.walk(root, onerror=_raise)  # an unreadable folder is not an empty one
                found = [os.path.join(folder, name) for folder, _, names in walk for name in names]
                return {path: _local_tag(file) for file in found if _is_data(path := file[len(root) + 1 :])}
            objects = self.fs.find(root, detail=True)
            if not objects:
                raise FileNotFoundError("nothing is there")
            return {path: info["ETag"] for key, info in objects.items() if _is_data(path := key[len(root) + 1 :])}

    @contextmanager
    def reading(self, path: str, remedy: str = "Check that it exists and is complete") -> Iterator[None]:
        try:
            yield
        except MediaAssetsError:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0]
            if isinstance(error, PermissionError) and not self.is_local:
                remedy = "The credentials need s3:ListBucket on its bucket, and s3:GetObject on its files"
            remedy = s3_client.general_remedy(error) or f"{remedy}."
            raise SourceError(f"The virtual table at {self.of(path)} cannot be read: {cause}. {remedy}") from error

    def rewritten(self, path: str) -> ConflictError:
        return ConflictError(f"{self.of(path)} was rewritten while it was read, so nothing was committed. Try again.")


def _is_data(path: str) -> bool:
    """Writers keep markers and unfinished files under names that start with `.` or `_`."""
    return not any(part.startswith((".", "_")) and "=" not in part for part in path.split("/"))


def _local_tag(file: str) -> str:
    status = os.stat(file)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _raise(error: OSError) -> None:
    raise error
