import subprocess
import sys

import media_assets as ma


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_samples_are_varied_and_hold_one_near_duplicate(tmp_path):
    items = [ma.Item.from_bytes(data) for data in contents(ma.sample_folder(tmp_path / "new/samples")).values()]
    pictures = [item for item in items if item.mime in ma.images.MIME_TYPES]
    assert sorted(item.mime for item in items if item not in pictures) == ["application/pdf", "text/plain"]
    assert len({item.mime for item in pictures}) == 5
    assert {info.width > info.height for info in map(ma.images.probe, pictures)} == {True, False}
    groups = ma.images.group_near_duplicates(map(ma.images.perceptual_hash, pictures))
    assert (len(groups), len(set(groups))) == (25, 24)


def test_racing_processes_leave_one_whole_folder(tmp_path):
    command = [sys.executable, "-c", "import media_assets as ma; ma.sample_folder('samples')"]
    racers = [subprocess.Popen(command, cwd=tmp_path) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert [entry.name for entry in tmp_path.iterdir()] == ["samples"]
    assert contents(tmp_path / "samples") == contents(ma.sample_folder(tmp_path / "again"))


def test_an_existing_folder_is_left_alone_without_importing_pillow(tmp_path):
    script = "import sys, media_assets as ma; ma.sample_folder('.'); print('PIL' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "False"
    assert contents(tmp_path) == {}
