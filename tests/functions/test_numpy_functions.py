import numpy as np
import pytest
from oracle import random_array
from traces import check_traced

# Each takes an array of shape (3, 4, 5) and one of shape (4, 5).
FOR_ANY_DTYPE = {
    "reshape": lambda x, y: [
        x.reshape(-1, 5), x.reshape(np.shape(x)[0], -1), x.ravel(), y.flatten(), x.T, x.mT,
        x.transpose(1, 0, 2), np.moveaxis(x, (0, 1), (-1, 0)), x.swapaxes(0, -1),
        np.expand_dims(y, (0, -1)), y[:1].squeeze(0), np.atleast_3d(y), np.atleast_2d(y[0], x),
    ],
    "sizes": lambda x, y: [np.shape(x), np.ndim(x), x.size, np.size(x, 1), x * np.shape(x)[0]],
    "broadcast": lambda x, y: [
        np.broadcast_to(y, np.shape(x)), np.broadcast_arrays(x[:, :1], y), np.meshgrid(y[0], x),
    ],
    "flip": lambda x, y: [
        np.flip(x), np.flip(x, -1), np.flipud(y), np.fliplr(y), np.rot90(x, 3, (1, 2)),
        np.roll(x, 7), np.roll(x, (1, -2), (0, 2)), np.roll(x, 1, (0, -1)),
    ],
    "join": lambda x, y: [
        np.concatenate([x, y[None]]), np.concatenate([x, y], None), np.stack([y, x[0]], -1),
        np.vstack([y, y[0]]), np.hstack([y, y]), np.hstack([y[0], 2]), np.dstack([y, y]),
        np.column_stack([y, y[:, 0]]), np.append(y, [1.5]), np.add(y[0, :2], [y[1, 1], y[2, 2]]),
    ],
    "split": lambda x, y: [
        np.split(x, 2, 1), np.split(x, [1, 3], -1), np.array_split(x, 3, 2), np.hsplit(y, 5),
        np.vsplit(y, 2), np.delete(x, [0, -1], 2), np.delete(y, slice(1, 9, 2)),
    ],
    "repeat": lambda x, y: [
        np.tile(y, 2), np.tile(y, (2, 1, 3)), x.repeat(2, 1), np.repeat(y, 2),
        np.repeat(y, [1, 0, 3, 2], 0),
    ],
    "pad": lambda x, y: [
        np.pad(x, 1), np.pad(y, ((1, 0), (2, 3)), constant_values=1),
        [np.pad(y, (2, 9), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
        np.pad(y[:1], 2, "reflect"),
    ],
    "diff": lambda x, y: [np.diff(x), np.diff(x, 2, 1), np.diff(y, prepend=y[0, 0], append=y)],
    "diagonals": lambda x, y: [
        x.diagonal(), np.diagonal(x, -1, 2, 1), np.diag(y, 2), np.diag(y[0], -1), np.diag(y[0], 2),
        np.tril(x), np.triu(y, 1), np.triu(y[0]), y.trace(), np.diagonal(y, 7),
    ],
    "slices": lambda x, y: [
        x[1], x[-1, 2], x[..., 1], x[::-1, 1:, ::2], x[None, :, None, -2:], x[5:], x[2, 1, 0],
        x[...], x[()], x[:, 3:0:-2], x[np.shape(x)[0] - 1], x[:, : np.shape(y)[0] // 2],
    ],
    "fancy": lambda x, y: [
        x[[2, -1]], x[:, [[0, 1], [3, -4]]], x[[0, 1], :, [4, 2]], x[:, [0, 1], [4, 2]],
        x[0, :, [1, 2]], x[[[0], [2]], [1, 2, 3]], x[..., [0], None], x[:, [0], ..., [1]],
        x[None, [1], 1:, 2], x[[]], x[:, np.argmax(y, 0) - 4], x[np.argmin(x[:, 0, 0])],
    ],
    "masks": lambda x, y: [
        x[x > 0], x[:, y > 0], x[[True, False, True]], x[1, y[:, 0] > 0, 2:], np.nonzero(y),
        np.argwhere(x), np.flatnonzero(y), np.where(y > 0), np.compress([0, 1, 1], x, 0),
    ],
    "take": lambda x, y: [
        x.take([1, -1]), np.take(x, [[1], [9]], 1, mode="clip"), np.take(x, 7, 2, mode="wrap"),
        np.take_along_axis(x, np.argmax(x, 1, keepdims=True), 1),
        np.take_along_axis(y, np.array([[-1, 0]]), 1),
    ],
    "totals": lambda x, y: [
        x.sum(), x.sum((0, -1), keepdims=True), x.sum(()), y.prod(0), x.sum(1, np.float64),
        np.sum(x, 0, where=y > 0, initial=1), x.cumsum(), y.cumprod(0), x[:0].sum(0),
    ],
    "extremes": lambda x, y: [
        x.max(), x.min(1), x.argmax(), x.argmin(-1), np.argmax(x, keepdims=True), x.all(0), x.any(),
        np.count_nonzero(x, 1), np.max(x[:0], 0, initial=1),
    ],
    "moments": lambda x, y: [
        x.mean(), x.mean((0, 2)), x.var(1, ddof=1), x.std(keepdims=True),
        np.average(x, 1, [1, 2, 3, 4]), np.mean(x, -1, where=np.arange(5) > 1),
    ],
    "order": lambda x, y: [
        np.sort(x), np.sort(x, 0), np.sort(y, None), np.argsort(x, 1, kind="stable"), np.unique(x),
        np.searchsorted(np.sort(y[0]), x), np.searchsorted(np.sort(y[0]), y[0, 1], "right"),
        np.isin(x, y[0]), np.median(x, 1), np.median(x, (0, 2), keepdims=True),
    ],
    "choose": lambda x, y: [
        np.where(x > 0, x, y), np.where(y, 1, 0.5), np.where(y > 0, x, 0), np.clip(x, 0, 1),
        x.clip(y), np.clip(x, None, 0.5), np.select([x > 1, y < 0], [x, y]), np.isclose(x, y),
        np.allclose(x, x), x.astype(np.float64), x.astype(bool), x.copy(), x.real, x.imag,
    ],
    "create": lambda x, y: [
        np.zeros_like(x), np.ones_like(x, np.int8), np.full_like(y, 2.5), np.ones_like(x, shape=2),
        np.zeros_like(x, shape=np.shape(y)), np.ones(2, like=x), np.eye(2, 3, 1, like=x),
        np.arange(np.shape(x)[0], like=x),
        np.arange(1, 0, -0.3, like=x), np.asarray([y, y], like=x), np.full(2, y[0, 0], like=x),
    ],
    "products": lambda x, y: [
        x @ y.T, y @ y.T, y @ y[0], y[0] @ x.mT, y[0] @ y[1], x @ x.mT, np.dot(x, x.mT), y.dot(2),
        np.inner(x, y), np.outer(y[0], y), np.tensordot(x, y), np.tensordot(x, y, (1, 0)),
        np.vdot(y, y), np.vecdot(x, y),
    ],
    "einsum": lambda x, y: [
        np.einsum("abc,bc->a", x, y), np.einsum("...c,dc", x, y), np.einsum("cba", x),
        np.einsum("ab,cb,cd->ad", y, y, y), np.einsum("ii->i", y[:, :4]),
        np.einsum("...b,...b->...", x, y[:1]), np.einsum("ab,ab->b", y, y[:1]),
    ],
}  # fmt: skip

FOR_NUMBERS = {
    "round": lambda x, y: [x.round(), np.round(x, 1), np.round(x * 9, -1), np.fix(x), np.ptp(x, 0)],
    "quantiles": lambda x, y: [
        np.quantile(x, 0.3), np.quantile(x, [0, 0.5], 1, keepdims=True), np.percentile(x, 90, 0),
    ],
    "curves": lambda x, y: [
        np.interp(x, [-1, 0, 2], [3, 1, 4]), np.polyval([1, 2, 3], x), np.sinc(x),
        np.linspace(y[0], y[1], 4), np.linspace(0, y[0, 0], 3, False), np.digitize(x, [2, 0, -1]),
        [np.convolve(y[0], y[1, :n], mode) for n in (2, 3) for mode in ("full", "same", "valid")],
        np.convolve(y[0, :2], y[1], "same"), np.cross(x[..., [0, 1, 2]], y[:, [2, 3, 4]]),
        np.bincount(np.argmax(x, 1).ravel()), np.bincount(np.argmax(y, 0), y[0], 9),
    ],
    "signals": lambda x, y: [
        np.fft.fft(x), np.fft.ifft(x, 7, 1, "ortho"), np.fft.rfft(x, 4), np.fft.rfft(x, axis=0),
        np.fft.irfft(y, norm="forward"), np.fft.irfft(y, 5), np.correlate(y[0], y[1, :3], "full"),
        np.correlate(y[0, :2], y[1]), np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, -1)),
    ],
    "statistics": lambda x, y: [
        np.cov(y), np.cov(y[0], y[1], bias=True), np.cov(y[0]), np.corrcoef(y, rowvar=False),
        np.logaddexp.reduce(x, 1), np.maximum.accumulate(x[..., [0, 1, 2, 3, 4]], -1),
        np.nanargmax(x, 0), np.kron(y, x),
    ],
    "powers": lambda x, y: [np.linalg.matrix_power(x[..., :4], n) for n in (0, 1, 5)],
    "norms": lambda x, y: [
        np.linalg.norm(x), np.linalg.norm(x, axis=-1, keepdims=True),
        [np.linalg.norm(y[0], order) for order in (0, 1, 3, np.inf, -np.inf)],
        [np.linalg.norm(y, order) for order in ("fro", 1, -np.inf)],
    ],
    "solvers": lambda x, y: [
        (solver(a := y @ y.T + np.eye(4, dtype=y.dtype)), np.linalg.solve(a, x))
        for solver in (np.linalg.inv, np.linalg.det, np.linalg.cholesky, np.linalg.slogdet)
    ],
}  # fmt: skip


def arguments(dtype):
    rng = np.random.default_rng(0)
    return random_array(rng, (3, 4, 5), dtype), random_array(rng, (4, 5), dtype)


@pytest.mark.parametrize("name", FOR_ANY_DTYPE)
@pytest.mark.parametrize(
    ("dtype", "unknown"), [("f4", False), ("f8", True), ("u2", True), ("i1", False), ("?", False)]
)
def test_functions_of_any_dtype(name, dtype, unknown):
    check_traced(FOR_ANY_DTYPE[name], *arguments(dtype), unknown=unknown)


@pytest.mark.parametrize("name", FOR_NUMBERS)
@pytest.mark.parametrize(("dtype", "unknown"), [("f4", False), ("i4", False), ("f8", True)])
def test_functions_of_numbers(name, dtype, unknown):
    check_traced(FOR_NUMBERS[name], *arguments(dtype), unknown=unknown)


@pytest.mark.parametrize("name", ["reshape", "slices", "fancy", "extremes", "products", "einsum"])
def test_known_shapes_stay_known(name):
    concrete = check_traced(FOR_ANY_DTYPE[name], *arguments("f4"), tensorflow=False)
    assert all(None not in spec.shape for spec in concrete.structured_outputs)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_nan_and_infinity(dtype):
    def program(x):
        skipping = (np.nansum, np.nanprod, np.nanmax, np.nanmin, np.nanmean, np.nanstd, np.nanvar)
        plain = (np.argmax, np.argmin, np.max, np.min, np.sort, np.median, np.sum)
        return [
            [function(x, 1) for function in skipping + plain],
            np.argsort(x, kind="stable"),
            np.searchsorted(np.sort(x[0]), x),
            np.unique(x),
            np.nan_to_num(x),
            np.isclose(x, x[0], equal_nan=True),
            np.clip(x, 0, 1),
        ]

    nan, inf = np.nan, np.inf
    rows = [[1, nan, inf, -2], [nan] * 4, [-inf] * 4, [2, -1, 2, nan], [inf, 0, 3, 3]]
    check_traced(program, np.array(rows, dtype))


def test_complex_numbers():
    def program(x, y):
        parts = [x.real, x.imag, x.conj(), np.angle(x), x.astype(bool)]
        return parts, x.mean(), x.var(0), np.vdot(y, y), x @ y.T, np.linalg.norm(x)

    check_traced(program, *arguments("c8"))
