"""Work that is shared among threads gives what one thread gives."""

import pytest

from logitlab.data.formats.threads import in_background, map_in_threads


def test_threads_keep_the_order_and_raise_the_last_error():
    assert list(map_in_threads(str, range(50))) == list(map(str, range(50)))
    with pytest.raises(ValueError, match="last"), in_background(int) as start:
        start("1")
        start("last")
