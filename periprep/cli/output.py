"""Printing of a command's result as text, or with `--json` as one document of a fixed shape."""

import dataclasses
import inspect
import json
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import msgspec

from periprep.cli import options

type Document = dict[str, Any]
type Command = Callable[..., Any]

EXIT_USAGE_ERROR, EXIT_INTERNAL_ERROR = 2, 3  # 1 is verify's "no match"
_KEYS_BY_COMMAND: dict[str, tuple[str, ...]] = {}
_LIST_COMMANDS = ("identify",)  # they print one document for each probe


def declare_output(name: str, *keys: str) -> Callable[[Command], Command]:
    """`keys` are attributes of the command's result. A command without its own `as_json` gets that option."""
    _KEYS_BY_COMMAND[name] = keys

    def add_json_option(command: Command) -> Command:
        signature = inspect.signature(command)
        if "as_json" in signature.parameters:
            return command

        @wraps(command)
        def run_command(as_json: bool = False, **arguments: Any) -> None:
            if text := str(result := command(**arguments)):  # only torchrun's main process has a result
                print(encode_json(build_document(name, result)) if as_json else text)

        option = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=options.Json)
        run_command.__signature__ = signature.replace(parameters=[*signature.parameters.values(), option])  # type: ignore[attr-defined]
        run_command.__annotations__ = command.__annotations__ | {"as_json": options.Json}
        return run_command

    return add_json_option


def build_document(name: str, result: object) -> Document:
    return {key: getattr(result, key) for key in _KEYS_BY_COMMAND[name]} | {"error": None}


def build_error_document(name: str, code: str, message: str) -> Document:
    keys = _KEYS_BY_COMMAND.get(name, ())
    notes = {"note": message} if "note" in keys else {}
    return dict.fromkeys(keys) | notes | {"error": {"code": code, "message": message}}


def print_error_document(arguments: list[str], code: str, message: str) -> None:
    """`arguments` is the command line, which may not have parsed."""
    name = next((name for count in (2, 1) if (name := " ".join(arguments[:count])) in _KEYS_BY_COMMAND), "")
    document = build_error_document(name, code, message)
    print_unless_closed(encode_json([document] if name in _LIST_COMMANDS else document))


def encode_json(document: object) -> str:
    def convert_value(value: Any) -> object:
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return str(value) if isinstance(value, Path) else msgspec.to_builtins(value)

    return json.dumps(document, default=convert_value, allow_nan=False)


def print_unless_closed(text: object) -> None:
    """For a result that the exit code also carries."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
