"""What must hold for each edit, wherever the function runs."""

from media_assets_tests.versioning.project import PER_ITEM, edited


def apply(project, source, parts, side, transform=PER_ITEM, tail=""):
    parts = {name: (edited(each) if isinstance(each, str) else each)[side] for name, each in parts.items()}
    project.define(edited(source)[side], parts.pop("options", ""), transform, tail)
    project.write(parts)


def assert_counts(project, source, parts, name, transform=PER_ITEM):
    apply(project, source, parts, 0, transform)
    assert project.build() == 2
    before = project.values()
    assert project.reason() == "it is up to date"

    apply(project, source, parts, 1, transform)
    reason = project.reason()
    assert reason.endswith(" changed") and name in reason.removesuffix(" changed")
    assert project.build() == 2
    assert before != project.values() == project.from_scratch()


def assert_does_not_count(project, source, parts, transform=PER_ITEM):
    apply(project, source, parts, 0, transform)
    assert project.build() == 2
    apply(project, source, parts, 1, transform)
    assert project.build() == 0
    assert project.values() == project.from_scratch()
