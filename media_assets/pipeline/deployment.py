"""A Dagster+ branch deployment has production's variables, so it is given a fork of its own."""

import os
import re
from contextlib import suppress

from media_assets.errors import InvalidInputError
from media_assets.store.head import Head
from media_assets.store.store import Store


def own_branch(asked: str | None = None) -> str | None:
    """None outside a branch deployment."""
    if os.environ.get("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT") != "1":
        return None
    branch = "deployment-" + re.sub(r"[^\w.-]", "-", os.environ.get("DAGSTER_CLOUD_DEPLOYMENT_NAME") or "unnamed")
    if asked and asked != branch:
        raise InvalidInputError(f"A branch deployment builds on {branch!r}, never on {asked!r}. Leave the branch out.")
    return branch


def forked(store: Store, branch: str) -> Store:
    if branch not in store.branches():
        with suppress(InvalidInputError):  # another run was first
            store.fork(branch)
    return store.on_branch(branch)


def as_if_forked(store: Store, branch: str) -> Head:
    return store.on_branch(branch).head() if branch in store.branches() else store.head().forked_as(branch)
