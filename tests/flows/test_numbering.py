import numpy as np
import pytest

from firstseen.flows.numbering import number_rows, rows_by_number, stable_order


def test_keys_are_numbered_in_order_of_first_appearance():
    numbers, firsts = number_rows(np.array([7, 7, -3, 0, 7, 0]))
    assert (numbers.tolist(), firsts.tolist()) == ([0, 0, 1, 2, 0, 2], [0, 2, 3])


def test_rows_differ_if_any_of_their_columns_does():
    numbers, firsts = number_rows(
        np.array([1, 1, 2, 1, 2]), np.array([2, 1 << 62, 1, 2, 1]), np.zeros(5, "u2")
    )
    assert (numbers.tolist(), firsts.tolist()) == ([0, 1, 2, 0, 2], [0, 1, 2])


def test_a_number_that_no_row_has_gets_no_rows():
    assert [rows.tolist() for rows in rows_by_number(np.array([2, 0, 2]))] == [[1], [], [0, 2]]


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_the_stable_order_is_that_of_a_stable_sort(count):
    keys = np.random.default_rng(count).integers(-50, 50, count) << 56
    np.testing.assert_array_equal(stable_order(keys), np.argsort(keys, kind="stable"))
