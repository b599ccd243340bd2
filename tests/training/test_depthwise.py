import copy

import pytest
import torch

from training.depthwise import speed_up_depthwise


@pytest.mark.parametrize(("kernel", "stride", "size"), [(5, 1, 9), (5, 2, 8), (3, 2, 8), (3, 2, 7)])
def test_the_faster_gradients_equal_the_usual_ones(kernel, stride, size):
    torch.manual_seed(0)
    usual = torch.nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    faster = speed_up_depthwise(copy.deepcopy(usual))
    assert type(faster) is not type(usual)
    features = torch.randn(3, 6, size, size, requires_grad=True)
    expected, got = (
        torch.autograd.grad(each(features).square().sum(), [features, each.weight]) for each in (usual, faster)
    )
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)
