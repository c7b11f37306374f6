import pytest

import media_assets as ma


@pytest.fixture
def tracker():
    return ma.UserPipelineTracker()


def test_a_user_pipeline_maps_to_itself_and_an_unknown_one_to_none(tracker):
    mine, equal_but_other = [], []
    assert tracker.add_user_pipeline(mine) is mine
    assert tracker.get_user_pipeline(mine) is mine
    assert tracker.get_pipeline(str(id(mine))) is mine
    assert tracker.get_user_pipeline(equal_but_other) is None
    assert tracker.get_pipeline(str(id(equal_but_other))) is None


def test_what_derives_from_a_derived_pipeline_belongs_to_the_same_user_pipeline(tracker):
    user, child, grandchild = object(), object(), object()
    tracker.add_derived_pipeline(user, child)
    tracker.add_derived_pipeline(child, grandchild)
    assert tracker.get_user_pipeline(grandchild) is user
    assert tracker.get_pipeline(str(id(grandchild))) is grandchild
    assert tracker.add_user_pipeline(child) is user


def test_a_pipeline_has_one_parent(tracker):
    user, other, child = object(), object(), object()
    tracker.add_derived_pipeline(user, child)
    for parent, derived in ((other, child), (user, child), (child, user), (other, other)):
        with pytest.raises(ma.MediaAssetsError, match="one parent"):
            tracker.add_derived_pipeline(parent, derived)
    assert tracker.get_user_pipeline(child) is user
    assert tracker.get_user_pipeline(other) is None


def test_evicting_a_derived_pipeline_leaves_its_children_and_evicting_the_user_pipeline_leaves_none(tracker):
    user, child, grandchild, other = object(), object(), object(), object()
    tracker.add_derived_pipeline(user, child)
    tracker.add_derived_pipeline(child, grandchild)
    tracker.add_user_pipeline(other)
    tracker.evict(child)
    assert [tracker.get_user_pipeline(each) for each in (user, child, grandchild)] == [user, None, user]
    tracker.evict(user)
    assert [tracker.get_user_pipeline(each) for each in (user, grandchild, other)] == [None, None, other]
    tracker.clear()
    assert tracker.get_user_pipeline(other) is None
