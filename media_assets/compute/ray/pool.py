"""Actors as a pool. Each has one chunk at a time, and losing it costs that chunk another try."""

import math
import pickle
import socket
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from functools import cached_property
from multiprocessing.connection import wait
from typing import TYPE_CHECKING, Any

import cloudpickle

from media_assets.compute.dispatch import POLL_S, Dispatcher, Finished, Worker
from media_assets.compute.inbox import Inbox
from media_assets.compute.job import Lost
from media_assets.compute.ray.capacity import CapacityWait
from media_assets.compute.ray.code import release
from media_assets.compute.ray.feeding import read_ahead
from media_assets.compute.ray.setup import ActorSetup
from media_assets.compute.work import Work
from media_assets.errors import BuildError

if TYPE_CHECKING:
    from media_assets.compute.ray.connection import Cluster

_RECOUNT_S = 3.0
# A task that was on this many lost actors runs alone from then on, and at the second number it is given up.
_ALONE_FROM, _GIVEN_UP_AT = 2, 4
_STOP_S = 3.0
_UNREAD_CHUNKS_PER_ACTOR = 8


class _Actor(Worker):
    def __init__(self, cluster: "Cluster", handle: Any, answers: Inbox, *setup: object) -> None:
        super().__init__()
        self._cluster, self._handle, self._answers = cluster, handle, answers
        self.is_ready = False
        self._call("start", *setup)

    def send(self, tasks: Sequence[Any]) -> None:
        self._call("run", cloudpickle.dumps(tasks))

    def ask_to_exit(self) -> None:
        with suppress(BuildError):
            self._call("stop")

    def end(self, patience: float = 0) -> None:
        if patience and self.answer:
            futures.wait([self.answer], patience + _STOP_S)
        self._cluster.kill(self._handle)

    def _call(self, method: str, *arguments: object) -> None:
        self.answer: futures.Future[bytes] | None = None
        with self._cluster.reaching():
            self.answer = answer = getattr(self._handle, method).remote(*arguments).future()
        answer.add_done_callback(self._ring)

    def _ring(self, _: object) -> None:
        with suppress(OSError):  # the pool has closed
            self._answers.put({})


class ClusterPool(Dispatcher[_Actor]):
    def __init__(self, work: Work, address: str) -> None:
        super().__init__(work.jobs[0].concurrency, work.grain)
        self._work, self._address = work, address
        self._capacity_wait, self._answers = CapacityWait(work.owner, work.demand), Inbox()
        self._setup: tuple[object, ...] = ()
        self._clock: Any = None
        self._room, self._recount_at = 0, 0.0
        self._losses, self._kills = Counter[int](), set[int]()
        self._has_worked, self._early_losses, self.exit_s = False, 0, work.exit_s
        self._fatal: Exception | None = None

    @cached_property
    def _cluster(self) -> "Cluster":
        from media_assets.compute.ray.connection import Cluster  # Ray, which a build with nothing to do never needs

        return Cluster(self._address, self._work.owner)

    @property
    def size(self) -> int:
        demand, room = self._work.demand, self._counted_room()
        most = room if demand.workers is None else demand.workers // self._work.workers_per_actor
        return max(1, most if demand.insists else min(most, room))

    def run(self, tasks: Sequence[Any], within_s: float = math.inf) -> Iterator[Finished]:
        return read_ahead(super().run(tasks, within_s), _UNREAD_CHUNKS_PER_ACTOR * self.size) if tasks else iter(())

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._clock:
            self._cluster.kill(self._clock)
        self._answers.close()

    def _counted_room(self) -> int:
        if time.monotonic() > self._recount_at:
            self._room = self._cluster.room_for(self._work.demand)
            self._recount_at = time.monotonic() + _RECOUNT_S
        return self._room

    def _reset(self) -> None:
        super()._reset()
        self._losses.clear()
        self._kills.clear()
        self._capacity_wait.rest()

    def _start_workers(self, count: int) -> list[_Actor]:
        cluster, work = self._cluster, self._work
        if not self._setup:
            setup = cluster.share(pickle.dumps(ActorSetup.of(work)))
            self._clock = work.interval_s and cluster.start_clock(work.interval_s)
            self._setup = release(), setup, self._clock
        return [_Actor(cluster, cluster.start_worker(work.demand), self._answers, *self._setup) for _ in range(count)]

    def _collect(self, *wakeups: socket.socket) -> list[Finished]:
        if self._fatal:  # only now, so that the results that came with it are kept
            raise self._fatal
        wait([self._answers.wakeup, *wakeups], POLL_S)
        self._answers.take()
        finished: list[Finished] = [((), ())]
        for each in [each for each in self._workers if each.answer and each.answer.done()]:
            finished += self._receive(each)
        has_room = self._counted_room() > 0  # asking also shows when the cluster itself has gone
        if any(each.is_ready for each in self._workers) or not (self._waiting or self._suspects):
            self._capacity_wait.rest()
        else:
            self._capacity_wait.keep(has_room)
        return finished

    def _receive(self, each: _Actor) -> list[Finished]:
        pending, each.answer = each.answer, None
        assert pending
        if error := pending.exception():
            return self._handle_death(each, *self._cluster.verdict_on(error))
        match answer := pickle.loads(pending.result()):
            case Exception():
                raise answer
            case str():
                return self._handle_death(each, "was killed outside any item", is_killed=False)
            case False:
                raise BuildError(
                    f"{self._work.owner}: a node of the Ray cluster has other media_assets code than this process, so "
                    "its results could differ. Install the same release on both, best from one image."
                )
            case True:
                each.is_ready = True
                return []
        by_position, seconds, reports, fatal = answer
        self._fatal = self._fatal or fatal
        self._reports += reports
        done = {each.chunk[position]: outcome for position, outcome in by_position.items()}
        self._settle(each, [task for task in each.chunk if task not in done], seconds)
        self._has_worked = True
        return self._acquitting(done)

    def _acquitting(self, done: dict[int, Any]) -> list[Finished]:
        """A signal may be meant for a whole node, so it counts against a task only the second time."""
        for task in [task for task, outcome in done.items() if isinstance(outcome, Lost) and outcome.is_killed]:
            if task not in self._kills:
                self._kills.add(task)
                self._suspects.append(task)
                del done[task]
        return [(list(done), list(done.values()))]

    def _handle_death(self, each: _Actor, ending: str, is_killed: bool) -> list[Finished]:
        self._workers.remove(each)
        each.end()
        self._early_losses += not self._has_worked
        if self._early_losses > _GIVEN_UP_AT * (self.size + 1):
            raise BuildError(
                f"{self._work.owner}: {self._early_losses} workers ended before any had a result, and the last "
                f"{ending}. No item is held at fault. Check the nodes, and the memory that setup= needs."
            )
        self._losses.update(each.chunk)
        again = [task for task in each.chunk if self._losses[task] < _GIVEN_UP_AT]
        self._waiting.extendleft(task for task in reversed(again) if self._losses[task] < _ALONE_FROM)
        self._suspects.extend(task for task in again if self._losses[task] >= _ALONE_FROM)
        given_up = [task for task in each.chunk if self._losses[task] >= _GIVEN_UP_AT]
        lost = Lost(f"its worker {ending}, on each of {_GIVEN_UP_AT} tries", is_blameless=not is_killed)
        return [(given_up, [lost] * len(given_up))]
