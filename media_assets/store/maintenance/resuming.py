"""Whether a per-item transform can go on after a purge, or has to make a snapshot."""

import polars as pl

from media_assets.failures import COLLISION
from media_assets.store.documents import FAILURES, MEMBERS, RECORDS, Manifest, Progress
from media_assets.store.head import FAILURE_COLUMNS, Repository
from media_assets.store.maintenance import field_names
from media_assets.store.maintenance.lineage import Lineage
from media_assets.store.rows import schema
from media_assets.store.rows.segments import KEY, collect


def error_without(paths: set[str]) -> pl.Expr:
    """The error of a failure, which names the other inputs that claimed its output path."""
    unnamed = pl.col("error").str.replace_many(dict.fromkeys(map(repr, paths), "a purged item"))
    return pl.when(cause=COLLISION).then(unnamed).otherwise("error")


def can_resume(repository: Repository, lineage: Lineage, old: Progress, new: Progress, output: Manifest) -> bool:
    """Only if the purge does to it just what a build would have done, had the erased inputs been deleted instead."""
    if RECORDS not in old.ledgers or MEMBERS in old.ledgers or old.staged or output.id not in old.outputs.values():
        return False
    (name,), (source,) = old.outputs, old.positions
    if {name, source} & lineage.suspects:
        return False
    deleted = lineage.keys.get(source, set())
    erased = pl.Series(list(lineage.keys[name] | lineage.read_by(name)), dtype=pl.String)
    records = repository.listing(old.ledgers[RECORDS]).get(erased)
    failures = repository.listing(old.ledgers.get(FAILURES), FAILURE_COLUMNS).live()
    failures = failures.filter(pl.col(KEY).is_in(erased.implode()) | (pl.col("error") != error_without(deleted)))
    rows = repository.listing(output.ledger).get(pl.Series(list(lineage.keys[name]), dtype=pl.String))
    is_table = output.kind == "table"
    touched = {*records[KEY], *collect(failures.select(KEY))[KEY], *rows[KEY if is_table else "derived_from_path"]}
    loses_columns = is_table and (
        set(records[field_names.SHAPE]) - new.items.shapes.keys()
        or lineage.erased_names(name) & field_names.declared(schema.decode(output.ledger.schema))
    )
    return touched <= deleted and not loses_columns
