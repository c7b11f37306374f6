import os
import time
from contextlib import ExitStack, closing

import pytest

from media_assets.live import scans, watcher
from media_assets.live.builder import Listener
from media_assets.live.events import Events
from media_assets.pipeline.project import gather


@pytest.fixture
def watch(store, folder, monkeypatch):
    """Starts a watcher with no real events. Gives a function that hands it some, and returns its complaints."""
    monkeypatch.setattr(scans, "QUIET_S", 0)
    monkeypatch.setattr(scans, "_BUSY_SHARE", float("inf"))
    monkeypatch.setattr(watcher, "ROUND_S", 0)

    def start(nodes, sensor_is_on=None):
        troubles = []
        listener = Listener(lambda *_: None, lambda _: None, troubles.append)
        following = stack.enter_context(closing(watcher.Watcher(gather(nodes, None)[0], store, listener, sensor_is_on)))

        def notify(*paths, has_events=True, has_gap=False, waits=True):
            troubles.clear()
            roots, root = following.roots if has_events else [], os.path.realpath(folder.root)
            assert following.step(Events([f"{root}/{path}" for path in paths], roots, has_gap))
            while waits and following.is_scanning:
                time.sleep(0.005)
                assert following.step(Events([], roots))
            return troubles

        notify.close = following.close
        return notify

    with ExitStack() as stack:
        yield start
