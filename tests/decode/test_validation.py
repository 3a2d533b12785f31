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


def test_a_small_search_and_its_final_fit_share_one_gram_matrix(monkeypatch):
    rng, made, gram = np.random.default_rng(0), [], Design.__dict__["gram"].compute
    monkeypatch.setattr(Design, "gram", property(lambda design: made.append(design) or gram(design)))
    study = cb.Dataset.from_arrays(rng.standard_normal((4, 20, 200)), list("abcd"), [np.arange(20) % 2] * 4)
    cb.Decoder(features=cb.features.Activity()).fit(study)
    assert len(made) > 8 and len(set(made)) == 1
