"""The entry point."""

import io
import sys
from typing import Annotated, Any, NoReturn

import typer

import periprep
from periprep import progress
from periprep.cli import data_commands, evaluation_commands, gallery_commands, inference_commands, training_commands
from periprep.cli.output import EXIT_INTERNAL_ERROR, EXIT_USAGE_ERROR, print_error_document
from periprep.cli.process_settings import configure_process
from periprep.errors import PeriprepError

COMMANDS = (
    *data_commands.COMMANDS,
    *training_commands.COMMANDS,
    *evaluation_commands.COMMANDS,
    *inference_commands.COMMANDS,
)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in COMMANDS:
    app.command()(_command)
_gallery_app = typer.Typer(help="Add, remove or list the subjects of a gallery.", rich_markup_mode=None)
for _name, _command in gallery_commands.COMMANDS.items():
    _gallery_app.command(_name)(_command)
app.add_typer(_gallery_app, name="gallery")


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Periocular recognition: crop face images, train a model, and measure its error rates.

    Start with crop, split and train, or run all three with demo.
    """
    if version or context.invoked_subcommand is None:
        print(periprep.__version__ if version else context.get_help())
        raise typer.Exit


def main() -> NoReturn:
    configure_process(command=next(iter(sys.argv[1:]), None))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an unencodable name must not fail a finished command
    try:
        with progress.verbose():
            exit_code = app(prog_name="periprep", standalone_mode=False)
    except SystemExit:  # Typer exits with 1 on a broken pipe
        _exit_with_error("Cannot write to stdout: the pipe is closed.", "io_error")
    except PeriprepError as error:
        _exit_with_error(str(error), error.code)
    except Exception as error:
        usage_error: Any = error  # Typer does not export the base class of its usage errors
        if hasattr(usage_error, "format_message"):
            _exit_with_error(f"{usage_error.format_message()} See --help.", "usage")
        sys.excepthook(type(error), error, error.__traceback__)
        _exit_with_error(f"Internal error: {error!r}", "internal_error", EXIT_INTERNAL_ERROR)
    sys.exit(exit_code or 0)


def _exit_with_error(message: str, code: str, exit_code: int = EXIT_USAGE_ERROR) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        print_error_document(sys.argv[1:], code, message)
    sys.exit(exit_code)
