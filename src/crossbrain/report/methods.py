"""The methods of an analysis in words, from its settings and from what its fitted models say of themselves.

A stored result holds those sayings only as text, so they are recognised by their wording. tests/report/test_methods.py
fits a model for each phrase that is looked for here, and fails if one is reworded.
"""

from collections.abc import Iterable, Mapping, Sequence

from crossbrain.core.display import counted, counted_subjects, span
from crossbrain.core.errors import listing
from crossbrain.core.reading import criteria_text, parse_criteria
from crossbrain.decode.decoder import Decoder
from crossbrain.decode.saliency import Patterns
from crossbrain.decode.transfer import Encoder
from crossbrain.evaluation.agreement import Alignment
from crossbrain.evaluation.grid.result import GridResult
from crossbrain.evaluation.maps.result import MapResult
from crossbrain.evaluation.result import BASELINE_TITLES, Result
from crossbrain.report.references import ALIGNERS, CLASSIFIERS, ENCODERS, FEATURES, named_in
from crossbrain.report.wording import Settings, joined, reading, sampling, software

Methods = dict[str, str]  # paragraphs by their headings

_DECODER = "The decoder, "  # where a fold's description passes from the aligner to the classifier
_SEARCHED = ("Chosen on held-out calibration", "nothing clearly beat it")  # how AutoAlign starts its account
_TUNED = ", fine-tuned"
_CONFOUNDS = {
    "motion": "by ridge regression from the position and speed of the head alone",
    "time": "from the time in the run alone",
}
_PAIRED = (
    "Two-sided paired t tests over subjects, with the variance doubled where subjects trained each other's models "
    "(Nadeau and Bengio 2003), no p-value under that of a sign-flip test, and a correction for their number "
    "(Holm 1979), compared"
)


def decoding_methods(result: Result, model: Decoder | None, patterns: Patterns | None) -> Methods:
    settings, folds = result.settings, list(result.choices.values())
    explained = [part.describe() for part in (result.saliency, patterns) if part is not None]
    paragraphs = {
        "Data": [
            _scored(result),
            *_columns(model),
            *reading(settings),
            *sampling(result.samples, settings, model and model.plan_),
        ],
        "Alignment": _alignment(folds, settings, "fold"),
        "Decoding": _decoding(folds, settings, "fold"),
        "Evaluation": [*_protocol(result), *_tests(result)],
        "Saliency": explained,
    }
    return _finished(paragraphs, result.versions, settings.get("random_state"))


def grid_methods(grid: GridResult) -> Methods:
    results, best = list(grid.results.values()), grid.results[grid.best]
    folds = [choice for result in results for choice in result.choices.values()]
    axes = joined(f"{grid.title(axis).lower()} ({listing(levels)})" for axis, levels in grid.axes.items())
    same_samples = len({result.samples for result in results}) == 1
    samples = sampling(best.samples, best.settings)
    shared = shared_settings(grid)
    calibrate = next((r.settings["calibrate"] for r in results if r.settings.get("calibrate")), None)
    paragraphs = {
        "Data": [_scored(best, same_samples), *reading(best.settings), *(samples if same_samples else samples[:-1])],
        "Grid": [f"{counted(len(results), 'decoder')}, the combinations of {axes}, were scored on the same folds."],
        "Alignment": _alignment(folds, {"calibrate": calibrate}, "fit"),
        "Decoding": _decoding(folds, shared, "fit"),
        "Evaluation": [
            *_protocol(best),
            *_permutations(best),
            *[f"{_PAIRED} all pairs of decoders."] * (grid.comparisons is not None),
        ],
    }
    return _finished(paragraphs, best.versions, shared.get("random_state"))


def shared_settings(grid: GridResult) -> Settings:
    first, *others = (result.settings for result in grid.results.values())
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def alignment_methods(alignment: Alignment, settings: Settings) -> Methods:
    subjects = counted_subjects(len(alignment.study.subjects), alignment.study.simulated)
    agreement = (
        f"{alignment.held_out.replace(' is ', ' was ', 1)} A segment matched if it correlated best with the same "
        "moment in the mean of the other subjects (Haxby et al. 2011). Inter-subject correlation (Nastase et al. 2019) "
        "was averaged over columns, weighted by their variance."
    )
    paragraphs = {
        "Data": [f"{subjects} gave {counted(len(alignment.study), 'run')}.", *(reading(settings) if settings else [])],
        "Alignment": [_aligner([alignment.description], settings, "fit")],
        "Evaluation": [agreement] * (not alignment.scores.empty),
    }
    return _finished(paragraphs, alignment.versions, settings.get("seed"))


def maps_methods(maps: MapResult) -> Methods:
    subjects = counted_subjects(len(maps.subjects), maps.simulated)
    data = [f"The map covers {counted(maps.space.size, 'column')} of {subjects}.", *reading(maps.settings)]
    if maps.measure == "isc":
        what = (
            "Each subject's response in each column was correlated with the mean of the others (Hasson et al. 2004; "
            "Nastase et al. 2019), and the correlations were averaged after Fisher's transformation."
        )
    else:
        how = "in searchlights (Kriegeskorte et al. 2006)" if "searchlight" in maps.method.lower() else "place by place"
        what = (
            f"{len(maps.classes)} classes ({listing(maps.classes)}) were decoded {how}, {_how(maps.protocol)}, and "
            "scored by balanced accuracy (Brodersen et al. 2010)."
        )
        data += sampling(maps.samples, maps.settings)
    aligner = _counts([maps.method], ALIGNERS, "")
    sources = [f"The alignment was {aligner}, applied locally (after Guntupalli et al. 2016)."] * bool(aligner)
    sources += ["This is the test of the maximum statistic (Nichols and Holmes 2002)."] * (maps.p_values is not None)
    method = [maps.method, *reversed(sources)]
    return _finished({"Data": data, "Map": [what, *method]}, maps.versions, maps.settings.get("random_state"))


def pretraining_methods(encoder: Encoder, settings: Settings, versions: Mapping[str, str]) -> Methods:
    described = [encoder.describe()]
    subjects = counted_subjects(len(encoder.subjects_), encoder.simulated_)
    data = f"{encoder.n_windows_:,} samples of {counted(encoder.space_.size, 'column')} were taken from {subjects}."
    resampled = [f"Runs were resampled to a TR of {encoder.plan_.tr:g} s."] if encoder.resample is not None else []
    learned = [
        f"As features we used {_counts(described, FEATURES, '') or encoder.features_.describe()}.",
        f"They were encoded, without labels, by {_counts(described, ENCODERS, '')} with "
        f"{joined(map(str, encoder.widths_))} {'units' if encoder.curves_ is not None else 'components'}.",
    ]
    if encoder.search_ is not None:
        masked = joined(f"{share:.0%}" for share in encoder.search_.query("chosen")["corruption"])
        learned.append(f"Layers were trained one after another to restore inputs of which {masked} were masked.")
    samples = sampling(encoder.plan_.describe(), {})
    paragraphs = {"Data": [data, *(reading(settings) if settings else []), *resampled, *samples], "Encoder": learned}
    return _finished(paragraphs, versions, encoder.random_state)


def _finished(paragraphs: Mapping[str, Iterable[str]], versions: Mapping[str, str], seed: int | None) -> Methods:
    texts = {heading: " ".join(filter(None, sentences)) for heading, sentences in paragraphs.items()}
    texts["Software"] = software(versions, " ".join(text for name, text in texts.items() if name != "Data"), seed)
    return {heading: text for heading, text in texts.items() if text}


def _scored(result: Result, samples: bool = True) -> str:
    subjects = counted_subjects(len(result.subjects), result.simulated)
    count = f", in {len(result.predictions):,} held-out samples" * samples
    return f"We decoded {len(result.classes)} classes ({listing(result.classes, 8)}) from {subjects}{count}."


def _columns(model: Decoder | None) -> list[str]:
    if model is None:
        return []
    spaces = [person.space for person in model.cohort_.people] if model.cohort_ else [model.space_]
    timing = f", at a TR of {model.plan_.tr:g} s" if model.plan_.tr else ""
    return [f"Runs had {span(space.size for space in spaces)} columns (voxels, vertices or regions){timing}."]


def _counts(descriptions: Sequence[str], vocabulary: Mapping[str, str], unit: str) -> str:
    """The methods that they name, each with how many do unless all name all."""
    total, found = len(descriptions), named_in(descriptions, vocabulary).most_common()
    differ = any(count < total for _, count in found)
    shares = {count: f" in {count} of {counted(total, unit)}" for _, count in found} | {total: f" in every {unit}"}
    return joined(phrase + shares[count] * differ for phrase, count in found)


def _aligner(descriptions: Sequence[str], settings: Settings, unit: str) -> str:
    runs = criteria_text(parse_criteria(settings.get("calibrate")))
    text = " ".join(descriptions)
    local = (
        ", in searchlights (Guntupalli et al. 2016)"
        if " searchlights" in text
        else ", in parcels" * (" parcels" in text)
    )
    chosen = "The method was chosen on held-out calibration rows. " * any(words in text for words in _SEARCHED)
    return (
        f"Subjects were aligned on their calibration runs{f' ({runs})' * bool(runs)} by "
        f"{_counts(descriptions, ALIGNERS, unit) or 'the aligner that the settings name'}{local}. {chosen}"
    ).strip()


def _alignment(folds: Sequence[str], settings: Settings, unit: str) -> list[str]:
    accounts = [text.partition(_DECODER)[0].partition("Within each training set")[0] for text in folds]
    if not (accounts := [text for text in accounts if "shared columns" in text]):
        return []
    return [
        _aligner(accounts, settings, unit),
        "The shared space came from the training subjects alone. A held-out subject's map was fitted on their "
        "calibration runs, which were never scored.",
    ]


def _decoding(folds: Sequence[str], settings: Settings, unit: str) -> list[str]:
    accounts, sentences = [text.partition(_DECODER)[2] for text in folds], []
    if voxels := settings.get("voxels"):
        amount = f"{voxels:.0%} of the columns" if voxels < 1 else f"{voxels:g} columns"
        within = " in each parcel" * bool(settings.get("parcels"))
        sentences.append(f"The {amount} with the highest F ratio between the classes were kept{within}.")
    if parcels := settings.get("parcels"):
        where = f"{parcels} functional parcels" if isinstance(parcels, int) else "the regions of an atlas"
        sentences.append(f"Columns were averaged in {where}.")
    features = _counts(accounts, FEATURES, unit) or settings.get("features")
    sentences += [f"As features we used {features}."] if features else []
    tuned, rest = ([text for text in accounts if (_TUNED in text) == wanted] for wanted in (True, False))
    if encoder := _counts(rest, ENCODERS, unit):
        sentences.append(f"These passed through {encoder}, which was fitted to other data without labels, and frozen.")
    if encoder := _counts(tuned, ENCODERS, unit):
        sentences.append(f"A network started from {encoder}, fitted to other data without labels, and was fine-tuned.")
    if rest and (classifiers := _counts(rest, CLASSIFIERS, unit) or settings.get("classifier")):
        sentences.append(f"Samples were classified by {classifiers}.")
    sentences += ["Where there were several models, their scores were blended."] * any(" + " in a for a in accounts)
    levels = {level for level in ("subjects", "groups", "runs") if any(f"training {level}" in a for a in accounts)}
    if any("chosen on held-out" in text for text in accounts):
        series = all("on the time series" in text for text in accounts)
        fixed = {"features": settings.get("encoder") or series, "classifier": not rest}
        auto = [name for name in fixed if settings.get(name) == "auto" and not fixed[name]]
        what = f"The {joined([*auto, 'settings'])}" if auto else "Any settings that were left open"
        held = f"held-out {' or '.join(sorted(levels)) or 'parts'} of each training set"
        sentences.append(f"{what} were chosen on {held}.")
    return sentences


def _how(protocol: str) -> str:
    """`across subjects (4 folds, no calibration)`."""
    held_out, _, details = protocol.partition(", ")
    return held_out + f" ({details})" * bool(details)


def _protocol(result: Result) -> list[str]:
    interval = f", with a 95% jackknife interval over {'groups' if 'groups' in result.protocol else 'subjects'}"
    return [
        f"Decoders were cross-validated {_how(result.protocol)}. Everything was fitted within the training set of each "
        "fold, and every fold was checked by content to share no scan with what it scored.",
        "The score is the balanced accuracy (Brodersen et al. 2010) over all held-out samples"
        f"{interval * (result.interval is not None)}; chance is {result.chance:.1%}.",
    ]


def _permutations(result: Result) -> list[str]:
    if (test := result.permutation) is None:
        return ["No permutation test was run."]
    count = f"The p-value ranks the score among {len(test.null):,} permutations and itself (Phipson and Smyth 2010)."
    return [count, test.shuffled, test.tested]


def _tests(result: Result) -> list[str]:
    sentences = _permutations(result)
    if result.comparisons["p_value"].notna().any():
        baselines = joined(f"“{BASELINE_TITLES[name]}”" for name in result.baselines)
        sentences.append(f"{_PAIRED} the decoder with its baselines on the same scored runs: {baselines}.")
    if result.confounds:
        sources = joined(_CONFOUNDS[name] for name in result.confounds)
        sentences.append(f"To check for confounds, the labels were also decoded, on the same folds, {sources}.")
    return sentences
