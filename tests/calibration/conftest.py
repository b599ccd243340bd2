import pytest

from calibration import measure, typical
from tests.support.eyes import patient


@pytest.fixture(scope="session")
def wanted():
    """The reference: the tones of other patients, through a camera with no cast."""
    return typical([measure(patient(1000 + number)) for number in range(40)])
