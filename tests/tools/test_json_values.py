"""The native reader of JSON's lists agrees with the general one, whenever it does not decline."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet._ext.nested import from_lists
from tensorlet.exchange import values

DTYPES = [np.dtype(name) for name in ("f4", "f8", "i4", "i8", "u1", "i2", "?", "O")]
SCALARS = [
    st.integers(-3, 300),
    st.integers(-(2**53), 2**53),
    st.floats() | st.integers(-5, 5),
    st.booleans(),
    st.text(max_size=3),
    st.none() | st.integers() | st.text(max_size=1),
]
nests = st.one_of(st.recursive(each, lambda inner: st.lists(inner, max_size=2)) for each in SCALARS)


@settings(max_examples=300)
@given(nests)
def test_both_readers_agree(value):
    for dtype in DTYPES:
        if (native := from_lists(value, dtype)) is not None:
            with mock.patch.object(values, "from_lists", return_value=None):
                np.testing.assert_array_equal(native, values.as_array(value, dtype), strict=True)


def test_a_long_first_item_does_not_decide_the_size():
    lopsided = [0.0] * 10**4
    for _ in range(3):
        lopsided = [lopsided, *[0.0] * 10**4]
    with pytest.raises(ValueError, match="differ in length"):
        values.as_array(lopsided, np.dtype(np.float32))
