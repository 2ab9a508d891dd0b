"""The ``dinodental`` command. It parses arguments and prints.

Each command imports its work only when it runs, so that ``--help`` answers at once and ``predict`` needs no PyTorch.
"""

import io
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

import typer
from typer import Argument, Option

from dinodental.arguments.adding import AddArguments
from dinodental.arguments.common import Device, Gpus, InspectArguments
from dinodental.arguments.predicting import ExportArguments, PredictArguments
from dinodental.arguments.scoring import AgreementArguments, AuditArguments, CompareArguments, EvaluateArguments
from dinodental.arguments.serving import ServeArguments
from dinodental.arguments.sharing import ShareArguments
from dinodental.arguments.training import PretrainArguments, TrainArguments
from dinodental.console import say
from dinodental.errors import Stopped, UserError, require_detectron2
from dinodental.structures.task_names import IN_WORDS, INSTANCE

app = typer.Typer(
    help="Train, score and run models on dental photographs and radiographs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@contextmanager
def short_errors() -> Iterator[None]:
    """Turns a user's mistake into its message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name must not end a training
    try:
        yield
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except Stopped as stop:
        say(str(stop))
        sys.exit(128 + stop.signal)


def _for_typer(parameter: Parameter, is_required: bool) -> Parameter:
    """Narrows a field that takes several types in Python to the first one, which the command line gives."""
    kind, description = get_args(parameter.annotation)
    choices = get_args(kind) if get_origin(kind) is not Sequence else ()
    first = choices[0] if choices else kind
    given: Any = list[str] if get_origin(first) in (Sequence, Mapping) else first
    default = Parameter.empty if is_required else None if NoneType in choices else parameter.default
    return Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[given, description])


def _parse_setting(setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise UserError(f"--set {setting}: should be KEY=VALUE, like SOLVER.BASE_LR=1e-4.")
    return key.strip(), value.strip()


def command(
    arguments: type | None = None,
    required: Collection[str] = (),
    without: Collection[str] = (),
    needs_detectron2: bool = True,
) -> Callable:
    """Registers a command. With ``arguments``, its options are that dataclass's fields, which it gets by name.

    ``required`` names the fields that only Python may leave out, and ``without`` those that the command lacks.
    """

    def register(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def call(**given: Any) -> None:
            with short_errors():  # inside the command, since typer would take Stopped for a plain Ctrl-C
                if "overrides" in given:
                    given["overrides"] = dict(map(_parse_setting, given["overrides"] or ()))
                if needs_detectron2:
                    require_detectron2()
                function(**given)

        if arguments:
            fields = [field for field in signature(arguments).parameters.values() if field.name not in without]
            call.__signature__ = Signature([_for_typer(field, field.name in required) for field in fields])  # type: ignore[attr-defined]
            call.__annotations__ = {}
        return app.command()(call)

    return register


@command()
def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default runs/demo, then runs/demo-2 and so on.")] = None,
    task: Annotated[str, Option(metavar="T", help=f"{IN_WORDS}.")] = INSTANCE,
) -> None:
    """Draw a small set of mouths, then train, score and predict on it."""
    from dinodental.api.demo import run_demo

    run_demo(out, task)


@command(InspectArguments)
def inspect(**arguments: Any) -> None:
    """Say what a set holds, and what is wrong with it."""
    from dinodental.api import inspecting

    inspecting.inspect(**arguments)


@command(TrainArguments)
def train(**arguments: Any) -> None:
    """Train a model on a folder of labelled images."""
    from dinodental.api import training

    training.train(**arguments)


@command(PretrainArguments, without=("task", "tuning", "replan"))
def pretrain(**arguments: Any) -> None:
    """Pre-train Caries-DETR's structure branch on unlabelled photos."""
    from dinodental.api import pretraining

    pretraining.pretrain(**arguments)


@command(PredictArguments, needs_detectron2=False)
def predict(**arguments: Any) -> None:
    """Run a trained model on images, and draw what it finds."""
    from dinodental.api.predicting import predict_folder

    if failures := predict_folder(**arguments):
        raise UserError("\n".join(["These images could not be read; all others are done.", *failures]))


@command(AddArguments)
def add(**arguments: Any) -> None:
    """Take images into a workspace, with or without labels."""
    from dinodental.api import adding

    if failures := adding.add(**arguments):
        raise UserError("\n".join(["These images could not be added; all others are done.", *failures]))


@command(ServeArguments, needs_detectron2=False)
def serve(**arguments: Any) -> None:
    """Start the app: label images in a browser, or read a model's findings by tooth and correct them."""
    from dinodental.server.running import run_server

    run_server(ServeArguments(**arguments))


@command(EvaluateArguments, required=("out",))
def evaluate(**arguments: Any) -> None:
    """Score a run, or anyone's predictions, against labels."""
    from dinodental.api import evaluating

    evaluating.evaluate(**arguments)


@command(CompareArguments, required=("out",))
def compare(**arguments: Any) -> None:
    """Tell whether two models differ by more than noise."""
    from dinodental.api import comparing

    comparing.compare(**arguments)


@command(AgreementArguments, without=("labels", "reader"))
def agreement(**arguments: Any) -> None:
    """Tell how far readers agree: dentists' labels, or a model's predictions."""
    from dinodental.api import agreeing

    agreeing.agreement(**arguments)


@command(AuditArguments)
def audit(**arguments: Any) -> None:
    """Rank the likely faults in a set's labels."""
    from dinodental.api import auditing

    auditing.audit(**arguments)


@command(ShareArguments)
def share(**arguments: Any) -> None:
    """Copy a set without its names and headers, so that it can leave the clinic."""
    from dinodental.api import sharing

    sharing.share(**arguments)


@command()
def benchmark(
    suite: Annotated[str, Argument(metavar="SUITE", help="A shipped suite, such as dinodental_table2, or a file.")],
    data_root: Annotated[Path, Option(metavar="DIR", help="The folder that the data sets are in.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the runs and the table. Suites that share it share runs.")],
    dry_run: Annotated[bool, Option("--dry-run", help="List the cells and what is missing; train nothing.")] = False,
    device: Device = "auto",
    gpus: Gpus = 1,
) -> None:
    """Train and score a grid of models, and make its table."""
    from dinodental.benchmark.running import run_suite

    if failed := run_suite(suite, data_root, out, dry_run, device, gpus):
        raise UserError(f"{failed} cells failed; the table says why. The same command tries them again.")


@command(ExportArguments)
def export(**arguments: Any) -> None:
    """Write a model as ONNX, which runs without PyTorch or Detectron2."""
    from dinodental.api import exporting

    exporting.export(**arguments)


def main() -> None:
    app()
