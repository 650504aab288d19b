import textwrap

from hypothesis import given
from hypothesis import strategies as st

from firstseen.outputs.terminal import out, wrapper


@given(st.lists(st.text("ab-,", min_size=1, max_size=40), max_size=30))
def test_lines_break_where_textwrap_breaks_them(words):
    text, width = " ".join(words), min(out.width, 100) - 10
    assert wrapper(10)(text) == [" " * 10 + it for it in textwrap.wrap(text, width, break_on_hyphens=False)]


def test_a_word_that_is_longer_than_a_line_loses_nothing():
    assert "".join(wrapper()("a " + "x" * 333)) == "a" + "x" * 333
