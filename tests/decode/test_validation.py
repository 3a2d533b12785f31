import numpy as np
import pytest

import crossbrain as cb
from crossbrain.decode.design import Design
from crossbrain.decode.validation import Validation
from crossbrain.features.samples import Samples


def validation_of(family, y):
    rows = np.arange(len(y))
    facts = {"row": rows, "start": rows, "stop": rows + 1, "origin": rows, "y": y, "family": family, "source": family}
    return Validation(Samples(np.zeros((len(y), 1)), 1, facts | {"reserved": rows < 0, "trusted": rows >= 0}))


ROWS = np.arange(3200)


@pytest.mark.parametrize(
    ("family", "y", "enough", "n_folds"),
    [
        (ROWS // 200, ROWS % 2, 700, 1),
        (ROWS // 200, ROWS % 2, 900, 2),
        (ROWS // 200, ROWS % 2, 5000, 4),
        (ROWS // 800, ROWS % 2, 700, 4),  # one subject in each fold
        (ROWS // 200, np.where(ROWS % 50 == 0, 2, ROWS % 2), 700, 4),  # a rare class
    ],
)
def test_folds_are_skipped_only_once_enough_varied_samples_are_held_out(family, y, enough, n_folds):
    whole = validation_of(family, y)
    short = whole.shortened(enough)
    assert len(short.splits) == n_folds and len(whole.splits) == 4
    assert short.n_independent == len(short.truth) == 800 * n_folds and len(short.final) == len(y)


@pytest.mark.parametrize(("weighted", "n_grams"), [(False, 1), (True, 5)])
def test_classifiers_and_the_final_fit_share_their_gram_matrices(weighted, n_grams, monkeypatch):
    rng, grams, gram = np.random.default_rng(0), [], Design.gram.fget
    monkeypatch.setattr(Design, "gram", property(lambda design: grams.append(gram(design)) or grams[-1]))
    study = cb.Dataset.from_arrays(rng.standard_normal((4, 20, 200)), list("abcd"), [np.arange(20) % 2] * 4)
    fitted = cb.Decoder(features=cb.features.Activity(weighted=weighted)).fit(study)
    assert len(fitted.candidates_) == 2 and len(set(map(id, grams))) == n_grams
