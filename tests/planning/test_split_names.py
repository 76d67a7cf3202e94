import pytest

from scitfds.planning.split_names import marker_in, split_in, split_named


@pytest.mark.parametrize(
    ("name", "exactly", "by_whole_words", "by_any_word"),
    [
        ("Training", "train", "train", "train"),
        ("VAL", "validation", "validation", "validation"),
        ("mnist_train_1s", None, "train", "train"),
        ("test2017.zip", None, "test", "test"),
        ("val_validation", None, "validation", "validation"),
        ("FreightTrain", None, None, "train"),
        ("Xtest", None, None, "test"),
        ("validy", None, None, "validation"),
        ("train_EnumTest", None, "train", None),
        ("train_test", None, None, None),
        ("latest", None, None, None),
        ("", None, None, None),
    ],
)
def test_how_much_of_a_name_must_be_the_marker(name, exactly, by_whole_words, by_any_word):
    assert split_named(name) == exactly
    assert split_in(name, whole_words=True) == by_whole_words
    assert split_in(name) == by_any_word


@pytest.mark.parametrize(
    ("name", "rest"),
    [("train", ""), ("train_x", "x"), ("x_train", "x"), ("a_train_b", "a_b"), ("Xtrain", "X")],
)
def test_what_is_left_without_the_marker(name, rest):
    assert marker_in(name) == ("train", rest)
