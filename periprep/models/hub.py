"""Downloads from the Hugging Face Hub."""

import os
import re
import subprocess
import sys

_TIMEOUT_SECONDS = 300
_DOWNLOAD_SCRIPT = """
import sys, huggingface_hub
repository, filename = sys.argv[1:]
names = [filename] if filename else [n for n in huggingface_hub.list_repo_files(repository) if n.endswith(".onnx")]
if len(names) != 1:
    raise ValueError(f"the repository has {len(names)} ONNX files; append the path of one")
print(huggingface_hub.hf_hub_download(repository, names[0]))
"""


def download_file(repository: str, filename: str) -> str:
    """Return the cached file's path, or raise OSError. An empty `filename` selects the only ONNX file."""
    from huggingface_hub import try_to_load_from_cache

    if filename and isinstance(cached_path := try_to_load_from_cache(repository, filename), str):
        return cached_path
    # HF_HUB_ETAG_TIMEOUT overrides the etag_timeout argument, and a value of years overflows the connect timeout.
    # A subprocess is the only way to pass a timeout without modifying the library's constants.
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": str(_TIMEOUT_SECONDS)}
    command = [sys.executable, "-P", "-c", _DOWNLOAD_SCRIPT, repository, filename]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if process.returncode:
        raise OSError(next(reversed(re.findall(r"^\S*Error: .*", process.stderr, re.MULTILINE)), "download failed"))
    return process.stdout.strip()
