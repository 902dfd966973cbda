"""Which items of two sequences go together. An item is a name, which is its letter, and a number."""

from operator import eq, itemgetter

from agenttest.transcript.diff import (
    Added,
    Paired,
    Removed,
    align_calls,
    align_lines,
    align_messages,
    align_unordered,
    pair_by_name,
)

LETTER = itemgetter(0)


def test_a_call_is_paired_with_one_of_its_name_but_not_across_a_call_that_stayed():
    edits = align_calls(["a1", "b1", "c1", "d1"], ["b2", "d2", "c1"], str, LETTER)
    assert list(edits) == [Removed("a1"), Paired("b1", "b2"), Added("d2"), Removed("d1")]


def test_messages_are_paired_only_while_their_authors_keep_in_step():
    edits = align_messages(["a1", "b1", "c1"], ["a2", "c2"], str, LETTER)
    assert list(edits) == [Paired("a1", "a2"), Removed("b1"), Removed("c1"), Added("c2")]


def test_lines_that_moved_differ_only_where_order_counts():
    assert list(align_lines(["a", "b"], ["b", "a"])) == [Added("b"), Removed("b")]
    assert list(align_unordered(["a", "b", "c"], ["b", "a", "a"])) == [Removed("c"), Added("a")]


def test_the_same_item_is_preferred_to_the_first_of_its_name():
    assert list(pair_by_name(["a2"], ["a1", "a2"], LETTER)) == [Paired("a2", "a1"), Added("a2")]
    assert list(pair_by_name(["a2"], ["a1", "a2"], LETTER, eq)) == [Paired("a2", "a2"), Added("a1")]
