import importlib
import re
import sys
from pathlib import Path

import dagster as dg
import pytest

import media_assets as ma
from media_assets_tests.support import REPOSITORY

GUIDE = (REPOSITORY / "docs" / "components.md").read_text()
(DECLARED,) = re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)


def write_project(root, declared):
    """What `create-dagster project` makes, with one component."""
    files = {
        "pyproject.toml": '[project]\nname = "album"\nversion = "1"\n'
        '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "album"\n',
        "album/__init__.py": "",
        "album/definitions.py": "from pathlib import Path\nimport dagster as dg\n\n@dg.definitions\n"
        "def defs():\n    return dg.load_from_defs_folder(path_within_project=Path(__file__).parent)\n",
        "album/mine.py": "import media_assets as ma\n\n@ma.map_rows('small')\n"
        "def sizes(item):\n    return {'bytes': item.size}\n",
        "album/defs/__init__.py": "",
        "album/defs/media/defs.yaml": declared,
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    ma.sample_folder(root / "photos")


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(declared):
        write_project(tmp_path, declared)
        importlib.invalidate_caches()
        return dg.load_from_defs_folder(path_within_project=tmp_path)

    monkeypatch.syspath_prepend(tmp_path)
    yield load
    for name in [name for name in sys.modules if name.split(".")[0] == "album"]:
        del sys.modules[name]


def test_the_guides_pipeline_builds_and_an_edited_setting_recomputes_only_its_set(load, store):
    assert load(DECLARED).resolve_job_def("build_all").execute_in_process().success
    small = store.media_set("small")
    assert ma.images.probe(small.get_media_item_by_path("lakes/sunset.jpg")).height == 128
    assert len(small) == len(store.table("sizes")) == len(list(Path("site").rglob("*.jpg"))) == 26
    assert store.table("text").dataframe()["page"][0] == 1
    assert ma.plan(load(DECLARED)).will_run == []
    assert set(ma.plan(load(DECLARED.replace("128", "64"))).will_run) == {"small", "sizes", "site"}


def test_a_manifest_and_every_other_operation(load, store, tmp_path):
    write_media(tmp_path)
    Path("list.csv").write_text("filename\nphotos/lakes/sunset.jpg\nfilm.mp4\nsound.wav\ntwo.pdf\n")
    operations = {
        "image_info": "",
        "pdf_pages": "dpi: 20, format: png",
        "video_frames": "every_s: 1",
        "video_clips": "",
        "audio_clips": "seconds: 1",
        "thumbnail": "",
    }
    ma.build(
        load(
            DECLARED.partition("attributes:")[0]
            + "attributes:\n  sources: [{type: manifest, name: all, manifest: list.csv}]\n  operations:\n"
            + "".join(
                f"    - {{type: {kind}, name: {kind}, input: all, {more}}}\n" for kind, more in operations.items()
            )
        )
    )
    assert {name: each.dataframe()["path"].to_list() for name, each in store.sets().items() if name != "all"} == {
        "image_info": ["photos/lakes/sunset.jpg"],
        "pdf_pages": ["two.pdf/0001.png", "two.pdf/0002.png"],
        "video_frames": ["film.mp4/000001.jpg", "film.mp4/000002.jpg"],
        "video_clips": ["film.mp4/0001.mp4"],
        "audio_clips": ["sound.wav/0001.wav", "sound.wav/0002.wav"],
        "thumbnail": ["film.mp4.jpg", "photos/lakes/sunset.jpg", "two.pdf.jpg"],
    }


def write_media(folder):
    import wave

    import av
    from PIL import Image

    page = Image.new("RGB", (64, 48), "teal")
    page.save(folder / "two.pdf", save_all=True, append_images=[page])
    with wave.open(str(folder / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(2 * 2 * 16_000))
    with av.open(folder / "film.mp4", "w") as film:
        stream = film.add_stream("mpeg4", 5, width=64, height=48)
        for frame in [*(av.VideoFrame.from_image(page) for _ in range(10)), None]:
            film.mux(stream.encode(frame))


def test_two_components_are_joined_by_to_definitions(load, tmp_path):
    other = DECLARED.partition("attributes:")[0] + "attributes: {sources: [{type: folder, name: more, folder: photos}]}"
    (tmp_path / "album/defs/more").mkdir(parents=True)
    (tmp_path / "album/defs/more/defs.yaml").write_text(other)
    defs = ma.to_definitions(load(DECLARED))
    dg.Definitions.validate_loadable(defs)
    assert {"more", "site"} <= set(ma.plan(defs).will_run)


def test_a_misspelt_setting_is_refused(load):
    with pytest.raises(Exception) as raised:
        load(DECLARED.replace("size:", "sise:"))
    assert "sise" in str(raised.value.__cause__ or raised.value)
