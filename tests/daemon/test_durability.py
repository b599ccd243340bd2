"""The quick form. `python -m benchmarks.faults` strikes at every step, and kills a thousand times."""

import pytest

from tests.support.faults import FAULTS, Rig


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_capture_a_delivery_or_an_update_loses_and_doubles_nothing(rig, fault):
    struck, _ = rig.at_each_step(fault, tries=6)
    assert struck >= 4


def test_nor_do_kills_at_random_moments_under_load(rig):
    assert rig.at_random(12) == 27
