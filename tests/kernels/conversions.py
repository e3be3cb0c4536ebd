"""Our 16-bit conversions beside NumPy's and ml_dtypes'. It runs on each instruction set, and as a script."""

import numpy as np

from trainkit.kernels import elementwise
from trainkit.kernels.memory import BFLOAT16, FLOAT16, FLOAT32


def _assert_same(ours, theirs):
    is_nan = np.isnan(theirs)
    assert np.array_equal(np.isnan(ours), is_nan)
    assert ours[~is_nan].tobytes() == theirs[~is_nan].tobytes()


def check_conversions():
    """Returns how many values it compared."""
    count = 0
    for dtype in FLOAT16, BFLOAT16:
        with np.errstate(all="ignore"):
            every = np.arange(65536, dtype=np.uint16).view(dtype)
            exact = every.astype(np.float32)
            _assert_same(elementwise.scale(every, 1, dtype=FLOAT32), exact)
            sizes = np.unique(abs(exact[np.isfinite(exact)])).astype(np.float64)
            ties = np.append((sizes[:-1] + sizes[1:]) / 2, 1.5 * sizes[-1] - sizes[-2] / 2).astype(np.float32)
            near = [ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))]
            odd_nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F7FFFFF, 1], np.uint32).view(np.float32)
            x = np.concatenate([exact, *near, *(-item for item in near), odd_nans])
            _assert_same(elementwise.scale(x, 1, dtype=dtype), x.astype(dtype))
        count += len(every) + len(x)
    return count


if __name__ == "__main__":
    print(check_conversions(), "conversions agree")
