"""The output folder of `decode` and `demo`."""

from pathlib import Path
from typing import cast

from sklearn.base import clone

from crossbrain.app.running import REPORT, REPORT_FILES
from crossbrain.core.dataset import Dataset
from crossbrain.core.kept import remembered
from crossbrain.core.models import MODEL_FILES
from crossbrain.core.names import subject_stems
from crossbrain.core.reading import parse_criteria
from crossbrain.core.settings import EvaluationSettings
from crossbrain.decode.cleaning import common_space
from crossbrain.decode.decoder import Decoder
from crossbrain.decode.saliency import patterns_of
from crossbrain.evaluation.evaluate import evaluate
from crossbrain.evaluation.folds import decoder_identity
from crossbrain.evaluation.result import BASELINE_TITLES, Result
from crossbrain.store.models import save
from crossbrain.store.results import RESULT_FILES, write_result
from crossbrain.store.saliency import write_patterns

OUTPUT_FILES = (*RESULT_FILES, *REPORT_FILES, *(f"model/{name}" for name in MODEL_FILES))


def decode_into(decoder: Decoder, study: Dataset, evaluation: EvaluationSettings, folder: Path) -> Result:
    """Evaluate, refit on everyone, and write it all into an empty folder."""
    from crossbrain.report import decoding_report

    result = evaluate(decoder, study, **evaluation.parameters())
    plan, training = decoder.plan(study), study.exclude(**parse_criteria(evaluation.test))

    def refitted(runs: Dataset) -> Decoder:
        identity = "refit", decoder_identity(decoder), runs, evaluation.calibrate, plan
        return remembered(lambda: identity, lambda: clone(decoder).fit(runs, calibrate=evaluation.calibrate, plan=plan))

    within, own_models, stems = evaluation.protocol == "within", {}, subject_stems(result.subjects)
    # With columns of their own, subjects cannot share a model.
    model = None if within and common_space(training.labelled_runs()) is None else refitted(training)
    if model is not None:
        save(model, folder / "model")
    for subject in result.subjects if model is None or (within and evaluation.saliency) else ():
        own = refitted(training.select(subject=subject))
        if model is None:
            save(own, folder / "model" / stems[subject])
        if evaluation.saliency:
            own_models[subject] = own
    write_result(result, folder)
    patterns = patterns_of(own_models or cast(Decoder, model), training) if evaluation.saliency else None
    if patterns is not None:
        write_patterns(patterns, folder)
    decoding_report(result, model, patterns).write(folder)
    return result


def print_result(result: Result, out: Path | None) -> None:
    first_fold, choice = next(iter(result.choices.items()))
    print(*result.notes, result.samples, f"In {first_fold}: {choice}", "", result.summary(), sep="\n")
    for name, score in result.baselines.items():
        print(f"  {BASELINE_TITLES[name]}: {score.balanced_accuracy:.1%}")
    for sentence in (*result.findings(), *([] if result.saliency is None else [result.saliency.summary()])):
        print(sentence)
    if out is not None:
        print(f"Report: {out / REPORT}")
