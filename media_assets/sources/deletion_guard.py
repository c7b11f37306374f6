"""Stopping a source before it follows an unmounted disk or a wrong path into deleting a set."""

import os

from media_assets.errors import SourceError

CONFIRM_VARIABLE = "MEDIA_ASSETS_CONFIRM_DELETE"
_SMALL_SET = 20


def is_confirmed(name: str) -> bool:
    return name in os.environ.get(CONFIRM_VARIABLE, "").split(",")


def is_mass_deletion(held: int, lost: int, remaining: int) -> bool:
    """`lost` counts the deleted items whose content is nowhere else in the set."""
    return (held > 0 and remaining == 0) or (held >= _SMALL_SET and lost > held / 2)


def refusal(name: str, origin: str, held: int, lost: int) -> SourceError:
    return SourceError(
        f"{name}: following {origin} would delete {lost:,} of its {held:,} items, so nothing was changed. Check the "
        f"path and the mount. If they really are gone, build once with {CONFIRM_VARIABLE}={name} set, or with "
        f"confirm_delete: [{name}] in the launchpad."
    )
