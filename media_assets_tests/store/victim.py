"""A pipeline that reports each of its steps, so that a kill can wait for work and not for the clock.

The fork server imports this, and with it all that is slow to load.
"""

import functools
import os

import botocore.session
import s3fs  # noqa: F401

import media_assets as ma
from media_assets.store.objects.storage import Storage
from media_assets_tests.store.helpers import run
from media_assets_tests.store.pipeline import double, repeated

STAGES = ("source", "two outputs", "collection", "per item", "heavy rows")


def report():
    """One byte, which names the stage."""
    pipe = os.open(os.environ["STEPS"], os.O_WRONLY | os.O_NONBLOCK)  # or it would outlive an interrupted test
    os.write(pipe, os.environ["STAGE"].encode())
    os.close(pipe)


@ma.map_media("originals", workers=1)
def upper(item):
    report()
    return item.read().upper()


def work(environment, folder, first):
    """The source, then the stage `first`, then the others, which have work left from earlier kills."""
    os.environ.update(environment)
    failing = Storage._failing
    Storage._failing = lambda *arguments: report() or failing(*arguments)
    botocore.session.create_loader = lambda search_path: _s3_model()
    stages = (
        lambda: run(ma.folder_source("originals", folder, settle=0, expendable=True)),
        lambda: run(double),
        lambda: ma.Store().gc(keep_days=0, grace_hours=0),
        lambda: run(upper),
        lambda: run(repeated),
    )
    for number in sorted(range(len(STAGES)), key=lambda number: STAGES[number] not in ("source", first)):
        os.environ["STAGE"] = str(number)
        stages[number]()


@functools.cache
def _s3_model():
    """Parsing it again would take each new process as long as a stage does."""
    session = botocore.session.Session()
    session.create_client("s3", "us-east-1", None, False, False, "http://127.0.0.1:1", "testing", "testing")
    return session.get_component("data_loader")


_s3_model()
