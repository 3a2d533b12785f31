"""The command line. Commands are imported when they run, so that `--help` is quick."""

import io
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from crossbrain import __version__
from crossbrain.app.startup import collect_rarely, import_sklearn_base
from crossbrain.core.errors import InputError

COMMANDS = {
    "demo": "Simulate a small study, decode it and write a report.",
    "inspect": "Show a study's subjects, runs and classes, and what is missing.",
    "extract": "Reduce and clean a study once, and write it as a manifest.",
    "decode": "Score a decoder on held-out subjects; write results, a report and a model.",
    "predict": "Label new runs with a saved model.",
    "align": "Align subjects; write the aligned study, a report and the aligner.",
    "pretrain": "Learn an encoder from a study that needs no labels, for decode --encoder.",
    "searchlight": "Map where in the brain the labels can be decoded.",
    "isc": "Map where subjects respond alike to one stimulus.",
    "run": "Run the analysis in a TOML file: a command, or a grid of decoders to compare.",
}
_WITH_ESTIMATORS = COMMANDS.keys() - {"inspect", "extract"}

app = App(
    name="crossbrain",
    help="Decode what a person is doing from fMRI, using other people's brains.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
)
for order, (name, summary) in enumerate(COMMANDS.items()):
    app.command(f"crossbrain.app.commands.{name}:{name}", name=name, help=summary, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input ends with a message on standard error and exit status 2."""
    if own_process := arguments is None:
        collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label that the console cannot show must not end a finished run
    try:
        command, given, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        if own_process and command.__name__ in _WITH_ESTIMATORS:
            import_sklearn_base()
        command(*given.args, **given.kwargs)
    except (InputError, CycloptsError, OSError, MemoryError) as error:
        print(f"crossbrain: {_message(error)}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _message(error: Exception) -> str:
    from pydantic import ValidationError

    from crossbrain.core.settings import explained

    if isinstance(error, CycloptsError) and isinstance(error.__cause__, ValidationError):
        return explained(error.__cause__)
    return str(error) or "out of memory."
