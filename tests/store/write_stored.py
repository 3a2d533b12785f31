"""Write the files of the current format version that `test_stored.py` must go on opening. The data are simulated.

A kind that is there already stays as it is, so run this after adding a kind, and once for each new version:

    PYTHONPATH=tests python tests/store/write_stored.py
"""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import simulated
from together import layouts

import crossbrain as cb
from crossbrain.align.registry import ALIGNERS
from crossbrain.core.format import FORMAT_VERSION, MODEL_VERSION
from crossbrain.core.output import LEDGER
from crossbrain.decode.classifiers import CLASSIFIERS
from crossbrain.io import write_manifest, write_table

stored = Path(__file__).parent / "stored"
scratch = tempfile.TemporaryDirectory()

arguments = simulated.coupled(n_subjects=9, lengths=(30, 50), width=4, strength=0.4)
courses = simulated.noise(np.random.default_rng(5), 100, 4).reshape(2, 50, 4)
arguments["arrays"] = [x + courses[index % 2, : len(x)] for index, x in enumerate(arguments["arrays"])]
scheduled = cb.Dataset.from_arrays(**arguments, names=list("wxyz"))
faint = simulated.study(n_subjects=4, lengths=(30, 30), width=4, strength=0.4)
images = cb.load(layouts.nifti(Path(scratch.name), layouts.runs(0, ["01", "02", "03", "04"]))[0])
images = replace(images, name="study", notes=(), simulated=True)  # the notes name the scratch folder


def write_model(decoder, study, calibrate, folder):
    """With the runs of a newcomer, and what it predicts for them."""
    decoder.fit(study.exclude(subject="01"), calibrate=calibrate)
    newcomer = study.select(subject="01")
    cb.save(decoder, folder / "model")
    write_manifest(newcomer, folder / "study")
    decoder = decoder.calibrate(newcomer.select(**calibrate)) if calibrate else decoder
    write_table(decoder.predict(newcomer), folder / "expected.tsv")


def write_models(decoders, study, folder):
    """Several models of one study, each with its probabilities for the first class."""
    write_manifest(study.select(subject="01"), folder / "study")
    newcomer, expected = cb.load(folder / "study"), {}
    for name, decoder in decoders.items():
        calibrate = decoder.aligner and ({"task": "emotion", "run": 1} if name == "ldha" else {"task": "movie"})
        cb.save(decoder.fit(study.exclude(subject="01"), calibrate=calibrate), folder / name)
        decoder = decoder.calibrate(newcomer.select(**calibrate)) if calibrate else decoder
        expected[name] = decoder.predict(newcomer).filter(regex="^p_").iloc[:, 0].tolist()
    (folder / "expected.json").write_text(json.dumps(expected))


def classifiers():
    small, series = {"widths": (4,), "max_steps": 3}, {"width": 4, "depth": 2, "max_steps": 3}
    nets, decoder = cb.networks, partial(cb.Decoder, 10, step=10)
    decoders = {name: decoder(features="correlation", classifier=name) for name in CLASSIFIERS}
    decoders |= {name: decoder(features=name, classifier="ridge") for name in ("activity", "mesh", "tangent")}
    decoders |= {"parcels": decoder(features="correlation", classifier="ridge", parcels=3, voxels=0.9)}
    decoders |= {"mlp": decoder(features="correlation", classifier=nets.MLP(**small))}
    decoders |= {"sdae": decoder(features="correlation", classifier=nets.SDAE(**small))}
    decoders |= {"tcn": decoder(classifier=nets.TCN(**series)), "rnn": decoder(classifier=nets.RNN(**series))}
    decoders |= {f"{method}-encoder": decoder(encoder=encoder(method)) for method in ("sdae", "pca", "ica")}
    return decoders | {"fine-tuned": decoder(encoder=encoder("sdae"), fine_tune=True)}


def aligners():
    brief = {"max_steps": 1, "stopping": "never"}
    settings = {"dha": {"layers": (4,), "n_components": 3, **brief}, "cae": {"batches_per_step": 1, **brief}}
    made = {name: make(**settings.get(name, {})) for name, make in ALIGNERS.items()}
    return {name: cb.Decoder(features="activity", classifier="ridge", aligner=each) for name, each in made.items()}


def encoder(method):
    large = simulated.study(seed=1, n_subjects=2, lengths=(40, 40), width=4, first=11)
    return cb.Encoder(10, features="correlation", method=method, widths=[4]).fit(large)


def write_encoder(folder):
    fitted, windows = encoder("sdae"), np.random.default_rng(0).standard_normal((3, 10, 4))
    cb.save(fitted, folder)
    np.savez(folder / "expected.npz", windows=windows, codes=fitted.transform(windows))


def tested():
    decoder = cb.Decoder(10, step=10, features="correlation", classifier="ridge")
    return cb.evaluate(decoder, faint, 2, permutations=9, saliency=True)


def grid():
    return cb.evaluate_grid(cb.Decoder(10, step=10, features="correlation"), faint, {"classifier": ["ridge", "lda"]}, 2)


KINDS = {
    "result": lambda folder: cb.save(cb.evaluate(cb.Decoder(10, step=20), scheduled, cv=2), folder),
    "templates": partial(write_model, cb.Decoder(10), scheduled, None),
    "aligned": partial(
        write_model, cb.Decoder(aligner="auto"), simulated.film_and_task(n_subjects=4), {"task": "film"}
    ),
    "classifiers": lambda folder: write_models(classifiers(), faint, folder),
    "aligners": lambda folder: write_models(aligners(), images, folder),
    "encoder": write_encoder,
    "tested": lambda folder: cb.save(tested(), folder),
    "grid": lambda folder: cb.save(grid(), folder),
    "map": lambda folder: cb.save(cb.searchlight(images, 2, radius=3, permutations=9), folder),
}

for kind, write in KINDS.items():
    version = FORMAT_VERSION if kind in ("result", "tested", "grid", "map") else MODEL_VERSION
    if not (folder := stored / f"version-{version}" / kind).exists():
        write(folder)
for ledger in stored.rglob(LEDGER):
    ledger.unlink()
scratch.cleanup()
