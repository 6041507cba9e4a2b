"""The Python API leaves its host process unchanged."""

import subprocess
import sys

from tests.support import copy_subjects

SCRIPT = """
import gc, logging, os, warnings
import cv2, huggingface_hub, numpy, pandas, pyarrow.compute, scipy.sparse, scipy.special, timm, torch._dynamo
from PIL import Image

def get_process_state():
    handlers = [list(logging.getLogger(name).handlers) for name in (None, "PIL", "timm", "imagecodecs")]
    filters = [entry for entry in warnings.filters if "PIL" in str(entry) or "joblib" in str(entry)]
    hub_timeout = huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT
    blas_threads = os.environ.get("OPENBLAS_NUM_THREADS")
    return Image.MAX_IMAGE_PIXELS, cv2.getNumThreads(), gc.get_threshold(), handlers, filters, hub_timeout, blas_threads

expected = get_process_state()
import sys
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and args[1] == "mallopt" and os._exit(9))
import periprep
periprep.crop("raw", "out", size=32)
periprep.split(protocol="kumari2020")
periprep.train("manifest.parquet", epochs=1)
assert get_process_state() == expected
"""


def test_api_does_not_change_process_settings(muct, tmp_path):
    copy_subjects(muct, tmp_path / "raw", slice(3), 4)
    process = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
