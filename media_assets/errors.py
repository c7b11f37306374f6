"""Every error that the package raises. A message names the set or item, the cause and the remedy."""


class MediaAssetsError(Exception):
    """The base of the family."""


class DefinitionError(MediaAssetsError):
    """A pipeline is declared wrongly."""


class InvalidInputError(MediaAssetsError):
    """A name, path, mode or value cannot be used."""


class NotFoundError(MediaAssetsError):
    """A set, item, branch or version does not exist."""


class MissingExtraError(MediaAssetsError):
    """An optional dependency is not installed."""

    @classmethod
    def needed_for(cls, purpose: str, extra: str) -> "MissingExtraError":
        return cls(f'{purpose} needs the {extra!r} extra. In a clone of media_assets, run: pip install ".[{extra}]"')


class StoreError(MediaAssetsError):
    """The store cannot be used: it is damaged, too new or on unsuitable storage."""


class ConflictError(MediaAssetsError):
    """Another writer got there first. Nothing was committed."""


class CollectedError(ConflictError, NotFoundError):
    """Garbage collection removed what a reader or writer still counted on. Nothing was committed."""


class CommitUnknownError(MediaAssetsError):
    """The storage failed during a commit, which may or may not have landed."""


class TransientError(MediaAssetsError):
    """Something is out of reach for now. The item is not at fault, and is tried again."""


class DecodeError(MediaAssetsError):
    """A built-in decoder's verdict on a file: corrupt, truncated, encrypted or past a limit."""


class SourceError(MediaAssetsError):
    """A source cannot be read, or following it would delete too much."""


class BuildError(MediaAssetsError):
    """A build stopped."""
