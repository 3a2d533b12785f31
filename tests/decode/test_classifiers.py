import numpy as np
import pytest
from scipy.special import softmax
from sklearn import linear_model, svm
from sklearn.neighbors import KNeighborsClassifier

from crossbrain.core.metrics import balanced_weights
from crossbrain.decode import classifiers
from crossbrain.decode.design import Design


def problem(n_features, n_classes=3):
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(60) % n_classes, np.zeros(20, dtype=int)]
    x = rng.standard_normal((80, n_features)) + rng.standard_normal((n_classes, n_features))[y] / 2
    return x / np.sqrt(n_features), y, np.arange(10, 80), np.arange(10)


@pytest.mark.parametrize("n_features", [10, 200])
def test_ridge_equals_scikit_learns_in_both_forms(n_features):
    x, y, train, test = problem(n_features)
    weights = balanced_weights(y[train])
    scale = np.average(((x[train] - np.average(x[train], axis=0, weights=weights)) ** 2).sum(axis=1), weights=weights)
    expected = linear_model.Ridge(4 * scale).fit(x[train], np.eye(3)[y[train]] - 1 / 3, weights).predict(x[test])
    design = Design(x, y)
    np.testing.assert_allclose(classifiers.Ridge(4).fit(design, train).scores(x[test]), expected, atol=1e-9)
    np.testing.assert_allclose(classifiers.Ridge(0).path([1, 4], design, train, test)[1], expected, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("ours", "kernel"), [(classifiers.LinearSVM, "linear"), (classifiers.GaussianSVM, "rbf")])
def test_margins_equal_libsvms(ours, kernel, n_classes):
    x, y, train, test = problem(20, n_classes)
    reference = svm.SVC(C=3, kernel=kernel, gamma=1, class_weight="balanced", decision_function_shape="ovo")
    expected = reference.fit(x[train], y[train]).decision_function(x[test]).reshape(len(test), -1)
    found = ours(3).fit(Design(x, y), train).margins(x[test])
    np.testing.assert_allclose(found, -expected if n_classes == 2 else expected, atol=5e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_scores_give_scikit_learns_probabilities(n_classes):
    x, y, train, test = problem(20, n_classes)
    converged = linear_model.LogisticRegression(C=10, class_weight="balanced", tol=1e-10, max_iter=1000)
    expected = converged.fit(x[train], y[train]).predict_proba(x[test])
    found = classifiers.Logistic(10).fit(Design(x, y), train).scores(x[test])
    np.testing.assert_allclose(softmax(found, axis=1), expected, atol=2e-3)  # the solver stops at 1e-4


@pytest.mark.parametrize("n_features", [10, 200])
def test_lda_equals_its_formula(n_features):
    x, y, train, _ = problem(n_features)
    parts = [x[train][y[train] == label] for label in range(3)]
    pooled = np.mean([np.cov(part.T, bias=True) for part in parts], axis=0)
    expected = np.linalg.solve(
        pooled + np.trace(pooled) / n_features * np.eye(n_features), np.array([p.mean(0) for p in parts]).T
    )
    found = classifiers.LinearDiscriminant(0.5).fit(Design(x, y), train).coefficients
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_neighbours_vote_as_in_scikit_learn_with_weighted_classes():
    x, y, train, test = problem(10)
    expected = KNeighborsClassifier(5).fit(x[train], y[train]).predict_proba(x[test]) / np.bincount(y[train])
    found = classifiers.NearestNeighbours(5).fit(Design(x, y), train).scores(x[test])
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True))


def test_one_ranking_gives_the_votes_of_every_number_of_neighbours():
    x, y, train, test = problem(20)
    found = classifiers.NearestNeighbours(0).path([15, 5, 1], Design(x, y), train, test)
    for k, shares in zip([15, 5, 1], found, strict=True):
        votes = KNeighborsClassifier(k).fit(x[train], y[train]).predict_proba(x[test]) / np.bincount(y[train])
        np.testing.assert_allclose(shares, votes / votes.sum(axis=1, keepdims=True))
