"""The less common parts of NumPy and of `scipy.special`, and the errors that depend on values."""

import numpy as np
import pytest
from scipy import special
from traces import check_traced

import tensorlet as tl


def changed(x, change):
    y = x.copy()
    change(y)
    return y


# Each takes a matrix of shape (5, 4) with values between 0 and 1, and 9 integers below 4.
PROGRAMS = {
    "singular values": lambda x, n: [
        np.linalg.svdvals(x), abs(np.linalg.svd(x, full_matrices=False).Vh), np.linalg.pinv(x),
        np.linalg.lstsq(x, x[:, 0] ** 2), np.linalg.lstsq(x.T, x[:2].T), np.linalg.matrix_rank(x),
        np.linalg.cond(x), np.linalg.norm(x, "nuc"), np.linalg.norm(x, 2),
        np.polyfit(x[:, 0], x[:, 1], 2),
    ],
    "factors": lambda x, n: [
        np.linalg.eigvalsh(x.T @ x), abs(np.linalg.eigh(x[:4], "U").eigenvectors),
        abs(np.linalg.qr(x).R), np.linalg.multi_dot([x, x.T, x]), np.linalg.trace(x),
    ],
    "histograms": lambda x, n: [
        np.histogram(x), np.histogram(n, 4, (0, 4)), np.histogram(x, [0.1, 0.5, 0.6], weights=x),
        np.histogram(x[0, :1], 3, density=True), np.histogram2d(x[:, 0], x[:, 1], (2, 3)),
    ],
    "distinct": lambda x, n: [
        np.unique(n, True, True, True), np.unique(x.reshape(-1, 4) > 0.5, True, True, True, axis=0),
        np.union1d(n, [7]), np.intersect1d(n, n[:2]), np.setdiff1d(n, [1]), np.setxor1d(n, [1, 9]),
        np.sort(np.argpartition(x[0], 2)[:2]), np.partition(x, 1)[:, 1], np.lexsort([n[::-1], n]),
    ],
    "quantiles": lambda x, n: [
        np.nanmedian(np.where(x > 0.7, np.nan, x), 0),
        np.quantile(x, [0.2, 0.9], 1, method="lower"),
        np.nanpercentile(np.where(x > 0.7, np.nan, x), [10, 50], 1, keepdims=True),
    ],
    "calculus": lambda x, n: [
        np.trapezoid(x), np.trapezoid(x, x[:, 0], axis=0), np.gradient(x), np.ediff1d(n, 5),
        np.gradient(x, np.cumsum(x[0]), axis=1), np.unwrap(x * 20), np.polyder(x[0]),
        np.nancumsum(x), np.vander(x[0]), np.logspace(x[0, 0], 2, 3), np.geomspace(x[0, 0], 2, 3),
    ],
    "writes": lambda x, n: [
        changed(x, lambda y: np.fill_diagonal(y, x[0])), changed(x, lambda y: np.put(y, n, -1)),
        changed(x, lambda y: np.add.at(y, n, 1)),
        changed(x, lambda y: np.maximum.at(y, (n, n), 0.5)),
        changed(x, lambda y: np.multiply.at(y, (slice(None), n), 2)),
        changed(x, lambda y: np.putmask(y, x > 0.5, [1, 2])),
        changed(x, lambda y: np.place(y, x > 0.5, [1, 2])), changed(x, lambda y: y.clip(0, 0.5, y)),
        changed(x, lambda y: np.put_along_axis(y, x.argmax(1)[:, None], 9, 1)),
        changed(x, lambda y: np.sqrt(x, out=y, where=x > 0.5)), x.max(1, where=x < 0.5, initial=0),
    ],
    "layout": lambda x, n: [
        np.block([[x, x], [x, x]]), np.insert(x, 1, 7, 1), np.resize(n, (2, 7)), np.diagflat(n),
        np.unravel_index(n, (2, 2)), np.ravel_multi_index((n, n), (4, 4)), x[np.ix_(n, n)],
        np.choose(n, [5, n, 7, 8]), x.ravel("F"), x.flat[::5], np.extract(x > 0.5, x),
        np.piecewise(x, [x < 0.5], [np.sin, 2]), np.array_equal(x, x[:3]), np.rollaxis(x, 1),
    ],
    "fourier": lambda x, n: [
        np.fft.fft2(x), np.fft.irfft2(np.fft.rfftn(x)), np.fft.fftshift(x), np.fft.ifftshift(n),
    ],
    "special": lambda x, n: [
        [f(x) for f in (special.expit, special.erf, special.erfc, special.gammaln, special.logit)],
        [f(x) for f in (special.ndtr, special.ndtri, special.digamma, special.entr, special.i0)],
        special.gamma(x * 6 - 3), special.log_expit(x), special.xlogy(n[:4], x), special.erf(n),
        special.logsumexp(x), special.logsumexp(x, 1, x, True), special.softmax(x, 0),
        special.log_softmax(x), special.rel_entr(x, x[0]), special.betaln(x, 2),
    ],
}  # fmt: skip


@pytest.mark.parametrize("unknown", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_functions(name, unknown):
    rng = np.random.default_rng(0)
    x, n = rng.random((5, 4)), rng.integers(0, 4, 9)
    check_traced(PROGRAMS[name], x, n, unknown=unknown, tolerance=1e-6)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: np.linalg.cholesky(np.diag(x)), "positive definite"),
        (lambda x: x[x[1:] > 0], "boolean index"),
        (lambda x: np.digitize(1, x), "monotonically"),
        (lambda x: np.average(x, weights=x), "sum to zero"),
        (lambda x: np.quantile(x, x), "range"),
    ],
)
def test_a_call_raises_where_numpy_does(program, message):
    x = np.array([1.0, -3.0, 2.0])
    with pytest.raises((ValueError, IndexError, ZeroDivisionError)):
        program(x)
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        tl.function(program, [tl.TensorSpec([None], np.float64)])(x)


def test_a_shape_cannot_be_assigned():
    with pytest.raises(AttributeError, match="reshape"):
        tl.function(lambda x: setattr(x, "shape", (2, 1)))(np.ones(2))


def test_no_import_hides_an_op():
    assert tl.raw_ops.Any(input=[False, True], axis=0)
    for name in set(vars(tl.raw_ops)) & set(dir(tl.raw_ops)):
        assert getattr(tl.raw_ops, name).__doc__.startswith(f"{name}(")
