"""A transform that records what each of its calls saw."""

from dataclasses import dataclass

import media_assets as ma

MODES = ("added", "previous", "current", "removed")


def texts(reader, mode=None, deduplicate=True):
    """What the listed items hold, sorted."""
    rids = reader.dataframe(mode, deduplicate_by_path=deduplicate)["media_item_rid"]
    return sorted(reader.get_media_item(rid).read().decode() for rid in rids)


def held(store, name="out", deduplicate=True):
    return texts(store.media_set(name), deduplicate=deduplicate)


def named(*labels):
    """`a1` is the first content of path `a`."""
    return {label[0]: label for label in labels}


def copy(src, out):
    for row in src.dataframe().iter_rows(named=True):
        out.fast_copy_media_item(src, row["media_item_rid"], row["path"])


@dataclass
class Call:
    ctx: ma.TransformContext
    read: list
    removed: list


class Probe:
    """Copies `src` to each output, then runs `then(ctx, **sets)` if that is set."""

    def __init__(self):
        self.calls, self.then = [], None

    def node(self, limit=None, *, outputs=("out",), transactionless=(), name="probe", more=None, **options):
        def function(ctx, **sets):
            self.calls.append(Call(ctx, texts(sets["src"]), texts(sets["src"], "removed")))
            for output in outputs:
                copy(sets["src"], sets[output])
            if self.then:
                self.then(ctx, **sets)

        function.__name__ = name
        declared = {output: ma.MediaSetOutput(output, transactionless=output in transactionless) for output in outputs}
        source = ma.MediaSetInput("src", batch_limit=limit)
        return ma.incremental(**options)(ma.transform(version=1, src=source, **declared, **more or {})(function))

    def build(self, node, **options):
        """The calls that one build made."""
        self.calls = []
        ma.build(node, **options)
        return self.calls

    def reads(self, node, **options):
        return [call.read for call in self.build(node, **options)]

    def reason(self, node, **options):
        """Why the one call of a build was a snapshot."""
        (call,) = self.build(node, **options)
        return call.ctx.snapshot_reason


def fail(ctx, **sets):
    raise RuntimeError("on purpose")


def waiting(node, **options):
    """The waiting increments: key to item count."""
    *_, step = ma.plan(node, **options)
    return dict(step.pending.increments)


def write_rows(store, name, frame, mode="modify"):
    with store.table(name).write(mode) as out:
        out.write_dataframe(frame)
