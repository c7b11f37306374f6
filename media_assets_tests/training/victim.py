"""A shard export in a process that kills itself at one of its steps."""

import itertools
import os
import signal
import sys

import media_assets as ma
from media_assets.exports.folder.destinations import LocalDestination
from media_assets.sources.fetch.s3 import S3
from media_assets.store.objects.storage import Storage
from media_assets_tests.store.helpers import run


def export(destination, format):
    return ma.shard_export("shards", "s", destination, rows="labels", format=format, shard_bytes=8000)


if __name__ == "__main__":
    destination, format, fatal = sys.argv[1:]
    steps = itertools.count(1)

    def counted(method):
        def step(*arguments, **options):
            if next(steps) == int(fatal):
                os.kill(os.getpid(), signal.SIGKILL)
            return method(*arguments, **options)

        return step

    for owner, name in (Storage, "create"), (LocalDestination, "_at"), (S3, "call"):
        setattr(owner, name, counted(getattr(owner, name)))
    run(export(destination, format))
