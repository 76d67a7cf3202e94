from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scitfds import ScitfdsError
from scitfds.datasets.image_archive.folders import Meaning, interpret


def meanings(*folders):
    paths = [tuple(filter(None, folder.split("/"))) for folder in folders]
    found = interpret(Path("/root"), paths)
    return [f"{found[path].split}:{found[path].class_name}" for path in paths]


@pytest.mark.parametrize(
    "wanted",
    [
        {"cat": "train:cat"},
        {"a.zip/photos/cat": "train:cat", "a.zip/photos/dog": "train:dog"},
        {"cat.zip": "train:cat", "dog.tar.gz": "train:dog"},
        {"part1.zip/cat": "train:cat", "part2.zip/dog": "train:dog"},
        {"part1.zip/train/cat": "train:cat", "part2.zip/test/cat": "test:cat"},
        {"bus": "train:bus", "train": "train:train"},
        {"bullet_train": "train:bullet_train", "toy_train": "train:toy_train"},
        {"bus/images": "train:bus", "test_tube/images": "train:test_tube"},
        {
            "train/valid": "train:valid",
            "train/invalid": "train:invalid",
            "test/valid": "test:valid",
        },
        {"train/bus": "train:bus", "train/train": "train:train", "test/train": "test:train"},
        {"train/n1/images": "train:n1", "train/n2/images": "train:n2", "val/n1": "validation:n1"},
        {"seg_train/seg_train/sea": "train:sea", "seg_test/seg_test/sea": "test:sea"},
        {"test.zip/train/a": "train:a", "test.zip/val/a": "validation:a"},
        {"train/cat": "train:cat", "test": "test:None", "": "None:None"},
        {"cat": "train:cat", "cat/more": "train:cat"},
        {"all": "train:None", "all/cat": "train:cat", "all/dog": "train:dog"},
        {"train/e\u0301": "train:\xe9", "test/\xe9": "test:\xe9"},
    ],
    ids=lambda wanted: " ".join(wanted),
)
def test_layouts(wanted):
    assert meanings(*wanted) == list(wanted.values())


def test_a_folder_beside_the_splits_is_refused():
    with pytest.raises(ScitfdsError, match=r"/root/extra: .* beside 'train'"):
        meanings("train/cat", "extra/cat")


@given(
    wrappers=st.lists(st.sampled_from(["data", "a.zip", "b.tar"]), max_size=3),
    classes=st.sets(st.text("abc _", min_size=1, max_size=4), min_size=2, max_size=4),
    splits=st.sets(st.sampled_from(["train", "validation", "test"])),
    below=st.lists(st.sampled_from(["images", "test"]), max_size=2),
)
def test_wrappers_and_subfolders_change_nothing(wrappers, classes, splits, below):
    wanted = {
        (*wrappers, *filter(None, [split]), name, *below): Meaning(split or "train", name)
        for split in splits or [None]
        for name in classes
    }
    assert interpret(Path(), wanted) == wanted
