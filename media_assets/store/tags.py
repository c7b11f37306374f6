"""Making a tag: a branch's pointers at one moment, with the bytes of referenced items brought into the store."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import polars as pl
import tenacity
from msgspec.structs import replace

from media_assets.errors import ConflictError, InvalidInputError
from media_assets.git import git_commit
from media_assets.store.blobs.writer import PACK_BYTES, BlobWriter
from media_assets.store.documents import Branch, Manifest, State, Tag
from media_assets.store.head import Head, Repository
from media_assets.store.media import items
from media_assets.store.media.item import Blob
from media_assets.store.names import MAIN
from media_assets.store.objects.storage import new_id
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.store.transaction import Transaction

_COPIED_UNASKED = 1 << 30
_COPIERS = 8


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(ConflictError),
    stop=tenacity.stop_after_attempt(8),
    wait=tenacity.wait_random_exponential(0.1),
    reraise=True,
)
def create_tag(head: Head, name: str, copy: bool | None) -> None:
    head = head.refreshed()
    _check_free(head.state, name)
    if not (sets := head.readable()):
        raise InvalidInputError(f"There is nothing to tag in {head.repository.storage.root}. Build something first.")
    progress = head.pointers.progress | {each: at for each in sets if (at := head.behind(each).progress.get(each))}
    versions = {each: built.code for each in sorted(sets) if (built := head.progress_behind(each)) and built.code}
    if copy is not False:
        sets = sets | _with_bytes(head, name, is_confirmed=bool(copy))
    tag = Tag(datetime.now(UTC), head.branch, git_commit(), versions, Branch(sets, progress, forked=True))
    location = head.repository.save(tag)

    def change(state: State) -> State:
        _check_free(state, name)
        if state.epoch != head.state.epoch:
            raise ConflictError(f"A collection or purge kept running, so there is no tag {name!r}. Tag again after it.")
        # A collection that is only proposed may list bytes that the tag now needs, so it must start again.
        state = state.with_sweep(None) if state.sweep and not state.sweep.final else state
        return replace(state, tags=state.tags | {name: location})

    head.repository.log.commit(change)


def _check_free(state: State, name: str) -> None:
    if name in state.tags:
        raise InvalidInputError(f"Tag {name!r} exists, and a tag never moves. Pick another name, or delete it first.")
    if name == MAIN or state.branches.get(name, Branch()).is_in_use:
        raise InvalidInputError(f"{name!r} is a branch. Pick another name for the tag.")


def _with_bytes(head: Head, tag: str, *, is_confirmed: bool) -> dict[str, str]:
    """For each set that refers to outside files, a manifest of the same version in which they are stored."""
    repository, found = head.repository, dict[str, tuple[Manifest, pl.DataFrame]]()
    for name in head.readable():
        if (manifest := head.manifest(name)) and manifest.kind == "media_set":
            rows = collect(head.listing(name).live(newest=True).drop_nulls("url").select(KEY, SEQ, *items.BLOB))
            found |= {name: (manifest, rows.sort(KEY))} if rows.height else {}
    if not found:
        return {}
    blobs = pl.concat(rows for _, rows in found.values()).unique("sha256", maintain_order=True)
    known = head.look_up(BLOBS, blobs["sha256"], BLOB_PLACES)
    lacking = blobs.join(known, left_on="sha256", right_on=KEY, how="anti", maintain_order="left")
    if (size := int(lacking["size"].sum())) > _COPIED_UNASKED and not is_confirmed:
        raise InvalidInputError(
            f"Tag {tag!r} would copy {size / (1 << 30):,.1f} GiB into the store, since the files of "
            f"{', '.join(map(repr, found))} are only referenced. Pass copy=True (--copy) to go ahead, or copy=False "
            "(--no-copy) for a tag whose items can be read only while those files stay as they are."
        )
    transaction = Transaction(repository.head(head.branch))
    packs = lacking.group_by((pl.col("size").cum_sum() // PACK_BYTES).alias("pack"), maintain_order=True)
    with ThreadPoolExecutor(_COPIERS) as threads:
        copies = list(threads.map(partial(_copy, repository), (rows for _, rows in packs)))
    transaction.adopt(pl.concat([pl.DataFrame(schema=items.BLOB), *copies]))
    transaction.commit()
    stored = {}
    for name, (manifest, rows) in found.items():
        # With no place in the listing, the index finds their bytes, and a dataset shuffles them as it did before.
        placed = rows.select(KEY, SEQ, url=pl.lit(None, pl.String))
        # Collection takes the earlier rows of a generation to be as its parent has them, so this begins a new one.
        ledger = repository.listing(manifest.ledger).amended(placed).save()
        stored[name] = repository.save(replace(manifest, generation=new_id(), ledger=ledger))
    return stored


def _copy(repository: Repository, rows: pl.DataFrame) -> pl.DataFrame:
    writer, copies = BlobWriter(repository.storage), []
    for path, *fields in rows.select(KEY, *items.BLOB).iter_rows():
        with repository.blobs.open(blob := Blob(*fields), path) as stream:
            copies.append(writer.add_stream(stream, blob.size)[0])
    writer.flush()
    return pl.DataFrame(copies, items.BLOB, orient="row")
