"""Objects on Google Cloud Storage."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from media_assets.errors import MissingExtraError, SourceError
from media_assets.failures import DENIED, MISSING, UNREADABLE
from media_assets.sources.fetch.downloads import BLOCK, Body, FetchError, Remote

_RANGE = 8 * BLOCK
_CREDENTIALS = "Check the credentials: GOOGLE_APPLICATION_CREDENTIALS, `gcloud auth` or storage_options."


class Gcs(Remote):
    """gcsfs retries what is worth it, so no trouble counts as transient here."""

    def __init__(self, owner: str, options: Mapping[str, Any]) -> None:
        try:
            from gcsfs.core import GCSFileSystem  # the package's default class also opens gRPC channels
        except ImportError:
            raise MissingExtraError.needed_for(f"{owner}: a gs_url column", "gcs") from None
        try:
            self._fs = GCSFileSystem(use_listings_cache=False, **options)
        except Exception as error:
            raise SourceError(
                f"{owner}: Google Cloud Storage cannot be used ({type(error).__name__}). {_CREDENTIALS}"
            ) from None

    def is_unchanged(self, url: str, stamp: str) -> bool:
        return _stamp(self._described(url)) == stamp

    @contextmanager
    def open(self, url: str) -> Iterator[Body]:
        found = self._described(url)
        size, generation = found["size"], found["generation"]  # so that every range is of the same object

        def blocks() -> Iterator[bytes]:
            with _failing(url):
                # One that is stored gzipped is served whole and unpacked, whatever range is asked for.
                if size <= _RANGE or found.get("contentEncoding") == "gzip":
                    yield self._fs.cat_file(url, generation=generation)
                    return
                for start in range(0, size, _RANGE):
                    yield self._fs.cat_file(url, start=start, end=min(start + _RANGE, size), generation=generation)

        yield _stamp(found), size, blocks()

    def _described(self, url: str) -> Any:
        with _failing(url):
            found = self._fs.info(url)
            if found["type"] != "file":
                raise FileNotFoundError(url)
            return found


def _stamp(found: Mapping[str, Any]) -> str:
    return f"{found['generation']}:{found['size']}:{found.get('crc32c')}"


@contextmanager
def _failing(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FetchError(f"There is no object {url}. Check the bucket and the key.", MISSING) from None
    except Exception as error:
        if getattr(error, "code", None) == 401 or str(error).startswith("Forbidden"):
            raise FetchError(f"{url} may not be read. {_CREDENTIALS}", DENIED) from None
        raise FetchError(f"{url} could not be fetched: {error}. Try again later.", UNREADABLE) from None
