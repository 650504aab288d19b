import numpy as np
import pytest
from scipy.stats import multivariate_normal

from firstseen.openset.methods.density.slicing import Slicing, fit_flow, least_normal_axes, sliced_distance

MIXTURE = [
    multivariate_normal([-2, 0], [[0.5, 0.3], [0.3, 0.5]]),
    multivariate_normal([2, 1], [[0.3, -0.2], [-0.2, 1.0]]),
]


def draw(count, seed):
    return np.concatenate([part.rvs(count // 2, random_state=seed + i) for i, part in enumerate(MIXTURE)])


@pytest.fixture(scope="module")
def flow():
    return fit_flow(draw(10_000, 0), Slicing(), np.random.default_rng(0))


def test_the_density_integrates_to_one(flow):
    line, step = np.linspace(-9, 9, 300, retstep=True)
    grid = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    assert np.exp(flow.log_density(grid)).sum() * step**2 == pytest.approx(1, abs=0.005)


def test_the_density_matches_a_known_mixture(flow):
    fresh = draw(4_000, 10)
    truth = np.log(sum(part.pdf(fresh) for part in MIXTURE) / 2)
    divergence = (truth - flow.log_density(fresh)).mean()
    assert -0.01 < divergence < 0.05


def test_the_inverse_undoes_the_flow_even_far_from_the_data(flow):
    points = np.concatenate([draw(500, 20), 50 * draw(50, 30)])
    np.testing.assert_allclose(flow.inverse(flow.forward(points)[0]), points, atol=1e-6)


def test_the_log_determinant_matches_finite_differences(flow):
    points, step = draw(40, 40), 1e-6
    columns = [flow.forward(points + move)[0] - flow.forward(points - move)[0] for move in step * np.eye(2)]
    jacobians = np.stack(columns, -1) / (2 * step)
    np.testing.assert_allclose(np.linalg.slogdet(jacobians)[1], flow.forward(points)[1], atol=1e-4)


def test_samples_follow_the_data(flow):
    samples, data = flow.sample(8_000, np.random.default_rng(1)), draw(8_000, 50)
    np.testing.assert_allclose(samples.mean(0), data.mean(0), atol=0.1)
    np.testing.assert_allclose(np.cov(samples.T), np.cov(data.T), atol=0.2)
    assert (np.abs(samples[:, 0]) < 0.3).mean() < 0.02


def test_the_search_finds_the_one_direction_that_is_not_normal():
    generator = np.random.default_rng(0)
    direction = np.linalg.qr(generator.standard_normal((6, 1)))[0]
    points = generator.standard_normal((2_000, 6))
    points += (np.sign(points @ direction) - points @ direction) @ direction.T
    start = np.linalg.qr(direction + 0.4 * generator.standard_normal((6, 2)))[0]
    axes = least_normal_axes(points, start, 40)
    np.testing.assert_allclose(axes.T @ axes, np.eye(2), atol=1e-9)
    assert np.abs(axes.T @ direction).max() > 0.99
    assert sliced_distance(points, axes)[0] > sliced_distance(points, start)[0]


def test_equal_points_give_a_finite_density():
    flow = fit_flow(np.ones((50, 3)), Slicing(), np.random.default_rng(0))
    at, away = flow.log_density(np.array([[1.0, 1, 1], [2, 1, 1]]))
    assert np.isfinite([at, away]).all()
    assert at > away
