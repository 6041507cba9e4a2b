"""Scripts for the environment of `make reference`, which holds the tools that periprep is compared with."""

from pathlib import Path

DIRECTORY = Path(__file__).parent
PYTHON = DIRECTORY.parents[1] / ".venv-reference" / "bin" / "python"
