import threading
import warnings

from rlnb.backend.quiet import no_warnings


def test_only_the_thread_in_the_block_is_silenced_and_only_for_its_length():
    with warnings.catch_warnings(record=True, action="always") as heard:
        before = list(warnings.filters)
        with no_warnings():
            warnings.warn("inside", stacklevel=1)
            other = threading.Thread(target=warnings.warn, args=["another thread"])
            other.start()
            other.join()
        warnings.warn("afterwards", stacklevel=1)
        assert warnings.filters == before
    assert [str(x.message) for x in heard] == ["another thread", "afterwards"]
