import pytest

import periprep


@pytest.fixture(scope="session")
def verifier(calibrated_run):
    return periprep.Verifier(calibrated_run)
