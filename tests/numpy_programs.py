"""NumPy programs from many fields, written with no thought for tracing.

Each comes with a maker of arguments, which takes a generator and a size.
"""

import math

import numpy as np
from scipy import special

PROGRAMS = {}


def program(make):
    def enter(function):
        PROGRAMS[function.__name__] = function, make
        return function

    return enter


def arguments(name, seed=0, size=8, dtype=np.float64):
    made = PROGRAMS[name][1](np.random.default_rng(seed), size)
    return tuple(x.astype(dtype) if x.dtype.kind == "f" else x for x in made)


def positive_definite(rng, n):
    factor = rng.normal(size=(n, n))
    return factor @ factor.T / n + np.eye(n)


@program(lambda rng, n: (rng.uniform(0, 3, n * n), rng.uniform(0, 0.6, n * n)))
def kepler_equation(mean_anomaly, eccentricity):
    anomaly = mean_anomaly.copy()
    while True:
        residual = anomaly - eccentricity * np.sin(anomaly) - mean_anomaly
        step = residual / (1 - eccentricity * np.cos(anomaly))
        anomaly -= step
        if np.abs(step).max() < 1e-4:
            return anomaly


@program(lambda rng, n: (positive_definite(rng, n), rng.normal(size=n)))
def conjugate_gradients(matrix, target):
    x = np.zeros_like(target)
    residual = target - matrix @ x
    direction = residual.copy()
    norm = residual @ residual
    for _ in range(200):
        image = matrix @ direction
        rate = norm / (direction @ image)
        x += rate * direction
        residual -= rate * image
        new_norm = residual @ residual
        if math.sqrt(new_norm) < 1e-4:
            break
        direction = residual + new_norm / norm * direction
        norm = new_norm
    return x


@program(lambda rng, n: (rng.random((n, n)),))
def page_rank(links):
    n = len(links)
    transitions = links / links.sum(axis=0)
    rank, change = np.full(n, 1 / n, links.dtype), np.inf
    while change > 1e-5:
        new = 0.15 / n + 0.85 * transitions.dot(rank)
        change = np.abs(new - rank).sum()
        rank = new
    return rank


@program(lambda rng, n: (rng.normal(size=n * 16),))
def exponential_smoothing(series, alpha=0.3):
    smooth = np.empty(len(series), series.dtype)
    smooth[0] = series[0]
    for t in range(1, len(series)):
        smooth[t] = alpha * series[t] + (1 - alpha) * smooth[t - 1]
    return smooth


@program(lambda rng, n: (100 * np.exp(rng.normal(0, 0.02, n * 16).cumsum()),))
def maximum_drawdown(prices):
    peak, worst = prices[0], 0.0
    for price in prices:
        if price > peak:
            peak = price
        elif 1 - price / peak > worst:
            worst = 1 - price / peak
    return worst


@program(lambda rng, n: (rng.integers(0, 4, min(n, 60) + 4), rng.integers(0, 4, min(n, 60) + 2)))
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=int)
    table[:, 0] = np.arange(len(a) + 1)
    table[0] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


@program(lambda rng, n: (rng.normal(size=(n, n)), rng.normal(size=(n, 5)), rng.integers(0, 5, 30)))
def viterbi(transitions, emissions, observed):
    score = emissions[:, observed[0]]
    back = np.zeros((len(observed), len(score)), dtype=int)
    for t, symbol in enumerate(observed[1:], start=1):
        candidates = score[:, None] + transitions
        back[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + emissions[:, symbol]
    path = [int(score.argmax())]
    for t in reversed(range(1, len(observed))):
        path.append(back[t, path[-1]])
    return np.array(path[::-1])


@program(lambda rng, n: (rng.uniform(1, 9, (n, n)),))
def dijkstra(weights):
    distance = np.full(len(weights), np.inf, weights.dtype)
    distance[0] = 0
    visited = np.zeros(len(weights), dtype=bool)
    while not visited.all():
        nearest = np.argmin(np.where(visited, np.inf, distance))
        visited[nearest] = True
        np.minimum(distance, distance[nearest] + weights[nearest], out=distance)
    return distance


def lorenz(state):
    x, y, z = state
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


@program(lambda rng, n: (rng.normal(size=(3, n * n)),))
def runge_kutta(state, dt=0.01):
    for _ in range(5):
        k1 = lorenz(state)
        k2 = lorenz(state + dt / 2 * k1)
        k3 = lorenz(state + dt / 2 * k2)
        k4 = lorenz(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


@program(lambda rng, n: (rng.random((n, n)), np.int64(6)))
def jacobi_relaxation(grid, sweeps):
    old, new = grid.copy(), grid.copy()
    for _ in range(sweeps):
        new[1:-1, 1:-1] = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) / 4
        old, new = new, old
    return old


@program(lambda rng, n: (rng.integers(0, 2, (n, n)).astype(np.uint8),))
def game_of_life(board):
    shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    neighbours = sum(np.roll(board, shift, axis=(0, 1)) for shift in shifts)
    board[...] = (neighbours == 3) | ((board == 1) & (neighbours == 2))
    return board.sum()


@program(lambda rng, n: (rng.random((n, 3)) + 3 * np.arange(n)[:, None] ** 0.5,))
def lennard_jones(positions):
    offsets = positions[:, None] - positions
    squares = (offsets**2).sum(-1)
    np.fill_diagonal(squares, np.inf)
    sixth = (1 / squares) ** 3
    forces = (24 * (2 * sixth**2 - sixth) / squares)[..., None] * offsets
    return 2 * (sixth**2 - sixth).sum(), forces.sum(1)


@program(lambda rng, n: (rng.normal(size=(n * 16, 2)), rng.normal(size=(3, 2))))
def mixture_step(points, means):
    log_density = -0.5 * ((points[:, None] - means) ** 2).sum(-1)
    log_total = special.logsumexp(log_density, axis=1, keepdims=True)
    shares = np.exp(log_density - log_total)
    means[:] = shares.T @ points / shares.sum(0)[:, None]
    return log_total.mean()


@program(lambda rng, n: (rng.normal(size=n * 16), rng.poisson(3, n * 16)))
def poisson_likelihood(log_rate, counts):
    counts = np.asarray(counts, dtype=log_rate.dtype)
    return np.mean(counts * log_rate - np.exp(log_rate) - special.gammaln(counts + 1))


@program(lambda rng, n: (rng.normal(size=n * 16), rng.normal(size=n * 16)))
def trend_line(x, y):
    design = np.c_[np.ones(len(x), x.dtype), x]
    coefficients, *_ = np.linalg.lstsq(design, y, rcond=None)
    errors = y - design @ coefficients
    return coefficients, 1 - errors.var() / y.var()


@program(lambda rng, n: (rng.random(n * 16), rng.integers(0, 2, n * 16)))
def area_under_curve(scores, labels):
    hits = labels[np.argsort(-scores, kind="stable")]
    true_rate = np.r_[0, hits.cumsum() / hits.sum()]
    false_rate = np.r_[0, (1 - hits).cumsum() / (1 - hits).sum()]
    return np.trapezoid(true_rate, false_rate)


@program(lambda rng, n: (rng.normal(size=(n * 8, 4)), rng.integers(0, 3, n * 8), rng.random(4)))
def nearest_neighbours(points, labels, query, k=5):
    nearest = np.argpartition(np.linalg.norm(points - query, axis=1), k)[:k]
    classes, votes = np.unique(labels[nearest], return_counts=True)
    return classes[votes.argmax()]


@program(lambda rng, n: (np.cumsum(rng.random((min(n, 200), 4)), axis=1), rng.random(min(n, 200))))
def suppress_overlaps(boxes, scores):
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    order, kept = np.argsort(-scores), np.zeros(len(boxes), dtype=bool)
    while order.size > 0:
        best, rest = order[0], order[1:]
        kept[best] = True
        low = np.maximum(boxes[best, :2], boxes[rest, :2])
        high = np.minimum(boxes[best, 2:], boxes[rest, 2:])
        overlap = np.clip(high - low, 0, None).prod(axis=1)
        order = rest[overlap / (areas[best] + areas[rest] - overlap) < 0.3]
    return kept


@program(lambda rng, n: (rng.normal(size=4), rng.normal(size=4), rng.random(())))
def interpolate_rotations(start, end, t):
    start, end = start / np.linalg.norm(start), end / np.linalg.norm(end)
    cosine = float(start @ end)
    if cosine < 0:
        end, cosine = -end, -cosine
    if cosine > 0.9995 or not 0 < t < 1:
        return end
    angle = math.acos(cosine)
    return (math.sin((1 - t) * angle) * start + math.sin(t * angle) * end) / math.sin(angle)


BRACKETS = [(10_000, 0.1), (40_000, 0.2), (90_000, 0.3), (math.inf, 0.45)]


@program(lambda rng, n: (rng.uniform(1, 120_000, ()),))
def income_tax(income):
    if income < 0:
        raise ValueError("an income cannot be negative")
    tax, floor = 0.0, 0
    for ceiling, rate in BRACKETS:
        tax += (min(income, ceiling) - floor) * rate
        if income <= ceiling:
            break
        floor = ceiling
    return tax


@program(lambda rng, n: (rng.random((n, n)),))
def otsu_threshold(image):
    counts, edges = np.histogram(image, bins=16, range=(0, 1))
    centres = (edges[:-1] + edges[1:]) / 2
    below, mass = np.cumsum(counts), np.cumsum(counts * centres)
    product = below * (below[-1] - below)
    spread = (mass[-1] * below - mass * below[-1]) ** 2
    spread = np.divide(spread, product, out=np.zeros(16), where=product > 0)
    return image > centres[np.argmax(spread)]


@program(lambda rng, n: (rng.uniform(-2, 1, (n, n)), rng.uniform(-1, 1, (n, n))))
def mandelbrot(real, imaginary):
    x, y = np.zeros_like(real), np.zeros_like(real)
    rounds = np.zeros(real.shape, dtype=np.int32)
    for _ in range(10):
        inside = x * x + y * y <= 4
        if not inside.any():
            break
        x, y = np.where(inside, x * x - y * y + real, x), np.where(inside, 2 * x * y + imaginary, y)
        rounds += inside
    return rounds


@program(lambda rng, n: (rng.lognormal(size=(n * 8, 12)),))
def robust_outliers(readings):
    median = np.median(readings, axis=0)
    low, high = np.percentile(readings, [25, 75], axis=0)
    scores = np.abs(readings - median) / (high - low)
    worst = np.argsort(scores.max(axis=1))[-5:]
    return worst, (scores > 3).mean(axis=0), np.clip(readings, low, high).std(axis=0)


@program(lambda rng, n: (rng.uniform(4, 5, n * 8), rng.normal(size=n * 8)))
def tridiagonal_sweep(diagonal, rhs):
    n = len(rhs)
    upper, x = np.zeros_like(rhs), np.zeros_like(rhs)
    upper[0], x[0] = -1 / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] + upper[i - 1]
        upper[i] = -1 / pivot
        x[i] = (rhs[i] + x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= upper[i] * x[i + 1]
    return x


@program(lambda rng, n: (rng.uniform(0, 5, n), rng.normal(size=n), rng.uniform(0, 5, n)))
def gaussian_process(seen, values, wanted):
    def kernel(a, b):
        return np.exp(-0.5 * np.subtract.outer(a, b) ** 2)

    covariance = kernel(seen, seen) + 0.1 * np.eye(len(seen), dtype=seen.dtype)
    factor = np.linalg.cholesky(covariance)
    cross = kernel(wanted, seen)
    weights = np.linalg.solve(covariance, values)
    variance = 1 - np.einsum("ij,ji->i", cross, np.linalg.solve(covariance, cross.T))
    return cross @ weights, variance, -values @ weights / 2 - np.log(np.diag(factor)).sum()
