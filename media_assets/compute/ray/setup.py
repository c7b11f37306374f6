"""All that an actor is told, once. It is the argument of a call: Ray logs and displays a `runtime_env`."""

import os
import pickle
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from media_assets.compute.job import Job
from media_assets.compute.pool import THREAD_SETTINGS
from media_assets.compute.ray.code import ProjectCode
from media_assets.compute.shipping import ship
from media_assets.compute.work import Work

_FURTHER_VARIABLE = "MEDIA_ASSETS_RAY_ENV"
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_S3_SETTINGS = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_EC2_METADATA_DISABLED",
    "AWS_MAX_ATTEMPTS",
    "AWS_RETRY_MODE",
    "AWS_REQUEST_CHECKSUM_CALCULATION",
    "AWS_RESPONSE_CHECKSUM_VALIDATION",
)
_OUR_PREFIX = "MEDIA_ASSETS" + "_"


class ActorSetup(NamedTuple):
    work: Work
    """Without its jobs, which would import the user's libraries wherever it is read."""
    jobs: list[tuple[bytes, int]]
    code: ProjectCode
    variables: dict[str, str]
    folder: str

    @classmethod
    def of(cls, work: Work) -> "ActorSetup":
        further = [name.strip() for name in os.environ.get(_FURTHER_VARIABLE, "").split(",")]
        sent = {*_KEYS, *_S3_SETTINGS, *further}
        return cls(
            replace(work, jobs=(), functions=()),
            [(ship(job, work.functions, work.owner), job.concurrency) for job in work.jobs],
            ProjectCode(work.project),
            {name: value for name, value in os.environ.items() if name in sent or name.startswith(_OUR_PREFIX)},
            os.getcwd(),
        )

    def adopt(self) -> Work:
        """Make this process, and so its workers, like the step's."""
        # Keys are one set, and never mixed with the node's. Ray's own count of threads ignores the size of the pool.
        for name in (*(_KEYS if _KEYS[0] in self.variables else ()), *THREAD_SETTINGS):
            os.environ.pop(name, None)
        os.environ.update(self.variables)
        for name in [name for name in os.environ if name.startswith(_OUR_PREFIX)]:
            if name not in self.variables or "_RAY_" in name:  # a worker starts no work on the cluster itself
                del os.environ[name]
        with suppress(OSError):
            os.chdir(self.folder)
        self.code.install()  # tasks and outcomes may hold the project's classes
        return replace(self.work, jobs=tuple(_Sealed(self.code, *job) for job in self.jobs))


class _Sealed(Job):
    """Stands in for a job in the actor, and becomes that job in a worker."""

    def __init__(self, code: ProjectCode, shipped: bytes, concurrency: int) -> None:
        self._code, self._shipped, self.concurrency = code, shipped, concurrency

    def __reduce__(self) -> tuple[Any, ...]:
        return _unsealed, (self._code, self._shipped), {"limiter": self.limiter, "memory": self.memory}

    def run(self, task: Any) -> Any:
        raise NotImplementedError("only a worker runs it")

    def salvage(self, unflushed: list[Any]) -> None:
        if unflushed:
            pickle.loads(self._shipped).salvage(unflushed)


def _unsealed(code: ProjectCode, shipped: bytes) -> Any:
    code.install()
    return pickle.loads(shipped)
