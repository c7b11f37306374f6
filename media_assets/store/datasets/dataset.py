"""Samples by index, and as a shuffled stream. Both suit PyTorch's `DataLoader`, which neither imports."""

import operator
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from media_assets.errors import InvalidInputError
from media_assets.store.datasets.order import Order, resumption
from media_assets.store.datasets.places import Places, locate
from media_assets.store.datasets.reader import SampleReader
from media_assets.store.datasets.samples import Numbers, SampleChoice, Samples, list_samples
from media_assets.store.objects.storage import IN_FLIGHT
from media_assets.store.rows.forks import wherever_polars_works

Decode = Callable[[dict[str, Any]], Any]


class Dataset:
    """The samples of one version of a media set, as dicts of `path`, `data` and the columns of their rows."""

    def __init__(self, selection: SampleChoice, decode: Decode | None) -> None:
        self._selection, self._decode = selection, decode
        self._loaded: SampleReader | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._selection, self._decode)

    def __repr__(self) -> str:
        return f"Dataset({self._selection.name!r}, {len(self):,} samples)"

    def __len__(self) -> int:
        return len(self._reader.samples.sizes)

    @property
    def missing(self) -> list[str]:
        """The path of each row that has no item."""
        return self._reader.samples.missing

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __iter__(self) -> Iterator[Any]:
        count = -(-int(self._reader.samples.sizes.sum()) // (64 << 20)) or 1
        return self._through(np.array_split(np.arange(len(self)), count))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Several samples, whose requests overlap. A `DataLoader` asks for each batch in this way."""
        reader, count = self._reader, len(self)
        for index in (index for index in indices if not -count <= operator.index(index) < count):
            raise IndexError(f"{self!r} has no sample {index}")
        numbers = np.array(indices, np.int64) % max(count, 1)
        samples = list(reader.read(numbers))
        if absent := [at for at, sample in enumerate(samples) if sample is None]:
            for at, sample in zip(absent, self._fetch(numbers[absent]), strict=True):
                samples[at] = sample
        return [self._decoded(sample) for sample in samples]

    def stream(
        self,
        *,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int | None = None,
        start: int = 0,
        even: bool = False,
        batch_size: int | None = None,
        mix: int = 16,
    ) -> "Stream":
        """One rank's share of a shuffled epoch, which a loader's workers divide among themselves.

        `even` drops the samples that would make ranks unequal. `mix` is how many packs are shuffled together.
        `start` is how many samples this rank has had already, and `batch_size` that of the loader which took them.
        """
        ranks = _only_rank(self) if world_size is None else world_size
        least = {"world_size": (ranks, 1), "rank": (rank, 0), "start": (start, 0), "epoch": (epoch, 0), "mix": (mix, 1)}
        least |= {"seed": (seed, 0), "batch_size": (1 if batch_size is None else batch_size, 1)}
        for name, (value, bound) in least.items():
            if not isinstance(value, int | np.integer) or value < bound:
                raise InvalidInputError(f"{self!r}: {name} cannot be {value!r}. Use a whole number, {bound} or more.")
        if rank >= ranks:
            raise InvalidInputError(f"{self!r}: there is no rank {rank} among {ranks}. Ranks count from 0.")
        share = len(self) // ranks + (not even and rank < len(self) % ranks)
        if start > share:
            raise InvalidInputError(f"{self!r}: start is {start:,}, and this rank has {share:,}. Count from its epoch.")
        return Stream(self, int(seed), int(epoch), int(rank), int(ranks), start, even, batch_size, mix, share - start)

    @property
    def _reader(self) -> SampleReader:
        if self._loaded is None:
            self._loaded = SampleReader(self._selection.repository, *wherever_polars_works(_load, self._selection))
        return self._loaded

    def _fetch(self, numbers: Numbers) -> list[dict[str, Any]]:
        """Samples that are not at hand. If all would fit in the cache, their neighbours come too."""
        self._loaded = reader = self._reader.followed()
        if reader.is_remote and reader.fits_in_cache:
            with ThreadPoolExecutor(reader.in_flight) as threads:
                list(threads.map(reader.read_ahead, reader.extents(numbers)))
        with ThreadPoolExecutor(IN_FLIGHT) as threads:
            return list(threads.map(lambda sample, at: sample or reader.fetch(at), reader.read(numbers), numbers))

    def _through(self, windows: Iterable[Numbers]) -> Iterator[Any]:
        """While one window is read, the next is fetched."""
        self._loaded = reader = self._reader.followed()
        threads, nothing = ThreadPoolExecutor(reader.in_flight), np.arange(0)
        ahead: dict[int, Future[None]] = {}
        try:
            for window, following in pairwise(chain(windows, [nothing])):
                extents = reader.extents(np.concatenate([window, following]))
                ahead = {each: ahead.get(each) or threads.submit(reader.read_ahead, each) for each in extents}
                for number, sample in zip(window.tolist(), reader.read(window), strict=True):
                    if sample is None:
                        if fetching := ahead.get(reader.places.extents[number]):
                            fetching.result()
                        numbers = np.array([number])
                        sample = next(self._reader.read(numbers)) or self._fetch(numbers)[0]
                    yield sample if self._decode is None else self._decoded(sample)
                if reader is not self._reader:  # a collection has moved the bytes
                    reader, ahead = self._reader, {}
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _decoded(self, sample: Any) -> Any:
        path = sample["path"]
        try:
            return sample if self._decode is None else self._decode(sample)
        except Exception as error:
            error.add_note(f"While decoding {path!r} of {self._selection.name!r}.")
            raise


@dataclass(frozen=True)
class Stream:
    dataset: Dataset
    seed: int
    epoch: int
    rank: int
    world_size: int
    start: int
    even: bool
    batch_size: int | None
    mix: int
    length: int

    def __len__(self) -> int:
        return self.length

    @property  # type: ignore[misc]
    def __class__(self) -> type["Stream"]:
        """A loader asks `isinstance`, which looks here first. By then PyTorch is imported, if it ever is."""
        if data := sys.modules.get("torch.utils.data"):
            data.IterableDataset.register(Stream)
        return Stream

    def __iter__(self) -> Iterator[Any]:
        data = sys.modules.get("torch.utils.data")
        worker = data.get_worker_info() if data else None
        return self.part(worker.id, worker.num_workers) if worker else self.part(0, 1)

    def part(self, worker: int, workers: int) -> Iterator[Any]:
        """What one worker gives, for a loader that takes a batch from each in turn."""
        if not 0 <= worker < workers:
            raise InvalidInputError(f"{self.dataset!r}: there is no worker {worker} among {workers}. Count from 0.")
        if self.start and workers > 1 and self.batch_size is None and not worker:
            warnings.warn("Resuming as if the loader made no batches. Give stream() its batch_size.", stacklevel=2)
        order = Order(self.dataset._reader.samples, self.seed, self.epoch, self.mix)
        shares = order.shares(order.of_rank(self.rank, self.world_size, even=self.even), workers, f"rank {self.rank}")
        taken, turn = resumption(list(map(len, shares)), self.start, self.batch_size or 1)
        worker = (worker + turn) % workers  # a loader always begins with its first
        windows = order.windows(shares[worker], f"rank {self.rank} worker {worker}")
        return self.dataset._through(_after(windows, taken[worker]))


def _load(selection: SampleChoice) -> tuple[Samples, Places]:
    return (samples := list_samples(selection)), locate(selection.repository, samples)


def _after(windows: Iterable[Numbers], count: int) -> Iterator[Numbers]:
    for window in windows:
        if count < len(window):
            yield window[count:]
        count = max(count - len(window), 0)


def _only_rank(dataset: Dataset) -> int:
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized() and group.get_world_size() > 1:
        raise InvalidInputError(
            f"{dataset!r}: every rank would get the same samples. Pass rank= and world_size=, or world_size=1."
        )
    return 1
