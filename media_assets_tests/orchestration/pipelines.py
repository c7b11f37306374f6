"""Small nodes that note their calls, and ways to run them as Dagster would."""

import os

import dagster as dg

import media_assets as ma


def plain(name, inputs, calls, *, version=1, rebuild="normal"):
    """A transform whose output changes at every call, and which fails while the file `<name>.broken` exists."""
    broken = os.path.abspath(f"{name}.broken")

    def run(out, **_):
        calls.note(name)
        if os.path.exists(broken):
            raise RuntimeError(f"{name} is broken")
        out.put_media_item(os.urandom(8), "result")

    run.__name__ = f"make_{name}"
    sets = {f"input_{number}": ma.MediaSetInput(each) for number, each in enumerate(inputs)}
    return ma.transform(version=version, rebuild=rebuild, out=ma.MediaSetOutput(name), **sets)(run)


def copier(name, source, calls, *, batch_limit=None, rebuild="normal"):
    """An incremental copy that notes each path, and fails at a file named `bad` while `<name>.broken` exists."""
    broken = os.path.abspath(f"{name}.broken")

    @ma.incremental()
    @ma.transform(rebuild=rebuild, src=ma.MediaSetInput(source, batch_limit=batch_limit), out=ma.MediaSetOutput(name))
    def copy(src, out):
        for row in src.dataframe().iter_rows(named=True):
            if row["path"] == "bad" and os.path.exists(broken):
                raise RuntimeError("a bad file")
            calls.note(row["path"])
            out.fast_copy_media_item(src, row["media_item_rid"], row["path"])

    return copy


def source(folder, name="raw", **options):
    return ma.folder_source(name, folder, **{"settle": 0, "scan_every": 0} | options)


def launch(defs, instance, *selection, job="build_all", partition=None, tags=None, **settings):
    """What the launchpad does. With no settings, the job's own hold."""
    return defs.resolve_job_def(job).execute_in_process(
        run_config={"resources": {"build": {"config": settings}}} if settings else None,
        asset_selection=[dg.AssetKey(name.split("/")) for name in selection] or None,
        instance=instance,
        partition_key=partition,
        tags=tags,
        raise_on_error=False,
    )


def fulfil(defs, instance, request):
    """What the daemon does with a run request."""
    return defs.resolve_job_def(request.job_name).execute_in_process(
        run_config=request.run_config,
        asset_selection=request.asset_selection,
        partition_key=request.partition_key,
        tags=request.tags,
        instance=instance,
        raise_on_error=False,
    )


def selected(request):
    return sorted(key.to_user_string() for key in request.asset_selection)


def latest(instance, name):
    event = instance.get_latest_materialization_event(dg.AssetKey(name.split("/")))
    return event and event.asset_materialization


def shown(instance, name):
    """The newest materialization's metadata."""
    return {key: entry.value for key, entry in latest(instance, name).metadata.items()}


def rows(table):
    return [tuple(record.data[column.name] for column in table.schema.columns) for record in table.records]


class Daemon:
    """Ticks a sensor as Dagster's daemon does: it keeps the cursor, records the events and never repeats a run key."""

    def __init__(self, instance):
        self.instance, self.cursor, self.keys = instance, None, set()

    def load(self, *nodes, **options):
        self.defs = ma.to_definitions(*nodes, sensor=ma.Sensor(**{"backoff": 0} | options))

    def tick(self):
        reference = None if self.instance.is_ephemeral else self.instance.get_ref()
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs, instance_ref=reference)
        tick = self.defs.resolve_sensor_def("keep_up_to_date").evaluate_tick(context)
        self.cursor, self.why_idle = tick.cursor, tick.skip_message
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        keys = {request.run_key for request in tick.run_requests}
        assert self.keys.isdisjoint(keys)
        self.keys |= keys
        return tick.run_requests

    def settle(self):
        """Tick and run until it is idle. Returns what each run selected, or its partition's number."""
        runs = []
        while requests := self.tick():
            assert len(runs) < 20, "it loops"
            for request in requests:
                fulfil(self.defs, self.instance, request)
                runs.append(int(request.partition_key[-5:]) if request.partition_key else selected(request))
        return runs
