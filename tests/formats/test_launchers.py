"""tests/real/test_cluster.py holds these layouts to what srun and clush print."""

import itertools

import pytest

from gpucompat.formats import launchers
from gpucompat.model.errors import InputError

RULE = "-" * 15


def read(*lines):
    return [tuple(line) for line in launchers.whole_lines(lines, 1 << 20)]


def cut(task, text):
    return [f"{task:2}: {text[start : start + 1024]}\n" for start in range(0, len(text) + 1, 1024)]


@pytest.mark.parametrize(
    ("before", "label"),
    [("", ""), ("gpu01: ", "gpu01"), ("gpu[01-02]: ", "gpu[01-02]"), (" 7: ", "7"), ("[pod/a/b] ", "pod/a/b")],
)
def test_a_label_is_taken_off(before, label):
    assert read("\n", before + "{}\r\n") == [(2, label, "{}")]


def test_a_heading_names_the_lines_below_it():
    lines = [RULE, "gpu[01-02] (2)", RULE, "{1}", RULE, "gpu03", RULE, "Welcome", "{2}"]
    assert read(*lines) == [(4, "gpu[01-02]", "{1}"), (8, "gpu03", "Welcome"), (9, "gpu03", "{2}")]


@pytest.mark.parametrize("size", [1023, 1024, 1025, 2048, 5000])
def test_the_pieces_of_two_tasks_are_joined(size):
    one, other = "{" + "} " * size, "{" + "b" * 3000
    one = one[: size - 1] + "}"
    mixed = itertools.chain(*itertools.zip_longest(cut(9, one), cut(10, other), fillvalue=""))
    assert sorted(read(*mixed)) == [(1, "9", one), (2, "10", other)]


def test_a_task_that_stopped_short_is_not_lost():
    assert read(cut(0, "{" * 2000)[0]) == [(1, "0", "{" * 1024)]


def test_only_what_waits_counts_towards_the_limit():
    assert len(read(*cut(0, "{" * 500_000) * 5)) == 5
    with pytest.raises(InputError, match="limit of 1 MB"):
        list(launchers.whole_lines((cut(task, "{" * 1024)[0] for task in itertools.count()), 1 << 20))
