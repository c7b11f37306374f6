"""Four pipelines as someone coming from Foundry would write them."""

import polars as pl

import media_assets as ma


@ma.incremental(v2_semantics=True)
@ma.transform(scans=ma.MediaSetInput("/examples/scans"), archive=ma.MediaSetOutput("/examples/archive"))
def archive_new_scans(scans, archive):
    for rid, path in scans.dataframe().select("media_item_rid", "path").iter_rows():
        archive.fast_copy_media_item(scans, rid, path)


@ma.incremental(v2_semantics=True)
@ma.transform(scans=ma.MediaSetInput("/examples/scans"), tally=ma.TableOutput("/examples/tally"))
def tally_scans(scans, tally):
    new = scans.dataframe(deduplicate_by_path=False)
    old = scans.dataframe(deduplicate_by_path=False, mode="previous")
    tally.write_dataframe(pl.DataFrame({"new": [new.height], "old": [old.height]}))


@ma.incremental(v2_semantics=True)
@ma.transform(scans=ma.MediaSetInput("/examples/scans"), latest=ma.MediaSetOutput("/examples/latest"))
def start_over_after_a_rescan(scans, latest):
    old, new = (scans.dataframe(mode=mode, deduplicate_by_path=False) for mode in ("previous", "added"))
    rescanned = not old.join(new, on="path", how="semi").is_empty()
    latest.set_write_mode("replace" if rescanned else "modify")
    for rid in scans.dataframe(mode="current" if rescanned else "added")["media_item_rid"]:
        latest.fast_copy_media_item(scans, rid)


@ma.incremental(v2_semantics=True, strict_append=True)
@ma.transform(
    north=ma.MediaSetInput("/examples/site-north_1", batch_limit=100),
    south=ma.MediaSetInput("/examples/site-south_2", batch_limit=500),
    office=ma.MediaSetInput("/examples/office_3"),
    merged=ma.MediaSetOutput("/examples/all-sites"),
)
def merge_sites(ctx, north, south, office, merged):
    for site, items in {"north": north, "south": south, "office": office}.items():
        for rid, path in items.dataframe().select("media_item_rid", "path").iter_rows():
            merged.fast_copy_media_item(items, rid, f"{site}/{path}")


defs = ma.to_definitions(archive_new_scans, tally_scans, start_over_after_a_rescan, merge_sites)
