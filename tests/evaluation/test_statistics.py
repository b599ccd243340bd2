"""Against published figures, scikit-learn, and the definitions written out the slow way."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from edge_runtime.evaluation.roc import Bootstrap, delong, roc_curve, roc_figures, threshold_for
from edge_runtime.evaluation.statistics import Z95, kappa, proportion, sample_size


def sample(size=200, seed=1):
    random = np.random.default_rng(seed)
    truth = random.random(size) < 0.3
    first = (1 / (1 + np.exp(1 - 1.5 * truth - random.normal(size=size)))).round(2)  # with ties
    return truth, first, (first + random.normal(0, 0.15, size)).round(2)


def figures(truth, scores, patients):
    return roc_figures(truth, scores, patients, Bootstrap(patients))


def test_nothing_is_known_of_no_cases():
    assert proportion(0, 0) == {"value": None, "low": None, "high": None}
    assert kappa(np.array([[9, 0], [0, 0]]))["value"] is None
    assert figures(np.ones(3, bool), np.ones(3), np.arange(3))["auc"]["value"] is None


def test_system_b_sample_sizes():
    assert round(sample_size(0.9, 0.85, sides=1), 1) == 282.1
    assert round(sample_size(0.9, 0.85, sides=2), 1) == 362.8


def test_weighted_kappa_matches_scikit_learn_and_its_interval_a_simulation():
    table = np.array([[60, 9, 2, 0], [11, 30, 8, 1], [3, 7, 35, 6], [0, 2, 9, 17]])
    first, second = np.divmod(np.repeat(np.arange(16), table.ravel()), 4)
    found = kappa(table)
    assert found["value"] == pytest.approx(metrics.cohen_kappa_score(first, second, weights="quadratic"))
    draws = np.random.default_rng(0).multinomial(table.sum(), table.ravel() / table.sum(), 2000)
    spread = np.std([kappa(draw.reshape(4, 4))["value"] for draw in draws])
    assert (found["high"] - found["value"]) / Z95 == pytest.approx(spread, rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_auc_and_sensitivity_at_fixed_specificity_match_scikit_learn(seed):
    truth, scores, _ = sample(seed=seed)
    found = figures(truth, scores, np.arange(200))
    alarms, caught, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    assert found["auc"]["value"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert found["sensitivity_at_95_specificity"]["value"] == pytest.approx(caught[alarms <= 0.05].max())
    assert metrics.auc(*np.array(roc_curve(truth, scores)).T) == pytest.approx(found["auc"]["value"], abs=1e-3)


def test_the_bootstrap_equals_resampling_patients_one_draw_at_a_time():
    truth, scores, _ = sample(90)
    patients = np.arange(90) // 3
    bootstrap = Bootstrap(patients)
    draws = np.hstack(bootstrap.weights).T
    assert draws.shape == (1000, 30)
    assert (draws.sum(axis=1) == 30).all()
    wins = (np.sign(np.subtract.outer(scores[truth], scores[~truth])) + 1) / 2
    areas = [np.average(wins, weights=np.outer(w[truth], w[~truth])) for w in draws[:, patients].astype(float)]
    found = roc_figures(truth, scores, patients, bootstrap)["auc"]
    assert [found["low"], found["high"]] == pytest.approx(np.quantile(areas, [0.025, 0.975]))


def test_copies_of_a_patients_photograph_add_no_certainty():
    truth, first, second = sample()
    patients, again = np.arange(200), np.repeat(np.arange(200), 4)
    assert figures(truth[again], first[again], again)["auc"] == pytest.approx(figures(truth, first, patients)["auc"])
    once = delong(truth, first, second, patients)["difference"]
    assert delong(truth[again], first[again], second[again], again)["difference"] == pytest.approx(once, abs=2e-4)


def test_delong_matches_its_definition():
    truth, first, second = sample()
    wins = np.array([(np.sign(np.subtract.outer(each[truth], each[~truth])) + 1) / 2 for each in (first, second)])
    covariance = np.cov(wins.mean(axis=2)) / truth.sum() + np.cov(wins.mean(axis=1)) / (~truth).sum()
    z = (wins[0].mean() - wins[1].mean()) / np.sqrt(np.array([1, -1]) @ covariance @ np.array([1, -1]))
    assert delong(truth, first, second, np.arange(200))["p"] == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert delong(truth, first, first, np.arange(200))["p"] == 1


def test_delong_on_hanley_and_mcneils_ratings():
    """Against a constant score, the difference has the AUC's own standard error."""
    well, ill = np.repeat(np.arange(5.0), [33, 6, 6, 11, 2]), np.repeat(np.arange(5.0), [3, 2, 2, 11, 33])
    found = delong(np.arange(109) >= 58, np.concatenate([well, ill]), np.zeros(109), np.arange(109))
    assert round(found["auc"], 4) == 0.8932
    assert round((found["difference"]["high"] - found["difference"]["value"]) / Z95, 4) == 0.0307


@pytest.mark.parametrize("rate", ["sensitivity", "specificity"])
@pytest.mark.parametrize("wanted", [0.5, 0.8, 0.95, 1])
def test_a_threshold_reaches_the_wanted_rate_and_no_other_does_better(rate, wanted):
    truth, scores, _ = sample()

    def rates(threshold):
        both = (scores[truth] >= threshold).mean(), (scores[~truth] < threshold).mean()
        return both if rate == "sensitivity" else both[::-1]

    best = max(each[::-1] for each in map(rates, np.arange(0.005, 1, 0.01)) if each[0] >= wanted)
    assert rates(threshold_for(truth, scores, rate, wanted))[::-1] == best


def test_no_threshold_is_offered_that_the_settings_would_refuse():
    assert threshold_for(np.array([True, False]), np.array([0.0, 0.3]), "sensitivity", 1) is None
    assert threshold_for(np.array([True, False]), np.array([0.9, 1.0]), "specificity", 1) is None
