import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

import periprep
from tests import reference
from tests.support import DATA, copy_subjects, read_rgb, reduce_input_size, require_dependency

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each worker has one core


@pytest.fixture(autouse=True)
def skip_plots(request, monkeypatch):
    """Plots are most of a small evaluation's time. The shared fixtures and the tests of pages still draw them."""
    if "open_page" not in request.fixturenames:
        for name in ("plot_all_pairs", "plot_pair_list"):
            monkeypatch.setattr(f"periprep.reports.evaluation_plots.{name}", lambda _: {})


@pytest.fixture(scope="session")
def data():
    require_dependency(DATA.is_dir(), f"the test images in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def muct(data):
    return data / "muct" / "photos"


@pytest.fixture(scope="session")
def london(data):
    return data / "london" / "photos"


@pytest.fixture(scope="session")
def image_path(muct):
    return muct / "000" / "i000ra-fn.jpg"


@pytest.fixture(scope="session")
def face_rgb(image_path):
    return read_rgb(image_path)


@pytest.fixture(scope="session")
def reference_python():
    require_dependency(reference.PYTHON.exists(), "'make reference'")
    return reference.PYTHON


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Builds a directory once for all workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def build_directory(name, build):
        with FileLock(base / f"{name}.lock"):
            if not (marker := base / f"{name}.done").exists():
                shutil.rmtree(base / name, ignore_errors=True)
                build(base / name)
                marker.touch()
        return base / name

    return build_directory


@pytest.fixture(scope="session")
def dataset_directory(build_once, muct):
    """50 MUCT people in raw/, with out/ and an open-set manifest.parquet. Tests must not change it."""

    def build(directory):
        periprep.crop(copy_subjects(muct, directory / "raw", slice(50)), directory / "out")
        periprep.split(directory / "out", output=directory / "manifest.parquet")

    return build_once("dataset", build)


@pytest.fixture(scope="session")
def run(build_once, dataset_directory):
    """The default recipe, briefly trained on the dataset at a lower resolution."""
    with reduce_input_size(64):
        return build_once(
            "run", lambda path: periprep.train(dataset_directory / "manifest.parquet", epochs=4, output=path)
        )


@pytest.fixture(scope="session")
def unseen_crops(build_once, muct):
    """The crops of 30 other subjects, beside their raw/."""

    def build(directory):
        periprep.crop(copy_subjects(muct, directory / "raw", slice(120, 150)), directory / "out")

    return build_once("unseen", build) / "out"


@pytest.fixture(scope="session")
def calibrated_run(build_once, run, unseen_crops):
    """The run, far from its crops, and calibrated on the unseen subjects."""
    return (
        build_once("calibrated", lambda path: periprep.calibrate(shutil.copytree(run, path / "run"), unseen_crops))
        / "run"
    )


@pytest.fixture(scope="session")
def exported_run(build_once, calibrated_run):
    return build_once("exported", lambda directory: periprep.export(calibrated_run, output=directory))


@pytest.fixture(scope="session")
def unseen_pairs(muct):
    """Two frontal images, in different light, of each of 20 subjects."""
    return [sorted(subject.glob("i????a-*"))[:2] for subject in sorted(muct.iterdir())[160:180]]


@pytest.fixture(scope="session")
def small_manifest(build_once, muct):
    """A manifest that trains in a moment: 10 subjects, 5 images each, 32 pixels."""

    def build(directory):
        periprep.crop(copy_subjects(muct, directory / "raw", slice(60, 70), 5), directory / "out", size=32)
        periprep.split(directory / "out", protocol="kumari2020", output=directory / "manifest.parquet")

    return build_once("small", build) / "manifest.parquet"


@pytest.fixture(scope="session")
def demo(build_once):
    with reduce_input_size(32):
        return build_once("demo", periprep.demo)


@pytest.fixture
def v1_directory(data, tmp_path, monkeypatch):
    """A writable copy of what release 0.1.0 stored, as the working directory."""
    shutil.copytree(data / "format-v1", tmp_path / "v1", copy_function=shutil.copyfile)
    for path in [tmp_path / "v1", *(tmp_path / "v1").rglob("*/")]:
        path.chmod(0o755)
    monkeypatch.chdir(tmp_path / "v1")
    return tmp_path / "v1"


@pytest.fixture
def open_page():
    """Opens a file in headless Chromium, and checks that it renders and requests only its linked crops."""
    from playwright.sync_api import sync_playwright

    require_dependency(shutil.which("chromium"), "chromium on the PATH")
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline_flags)

        def open_file(path, linked_directory=None):
            page, requests, errors = browser.new_page(), [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: errors.append(message.text))
            prefixes = [linked_directory.as_uri()] if linked_directory else []
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith(("data:", *prefixes))] == [path.as_uri()]
            assert not errors
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            return page

        yield open_file
        browser.close()
