import numpy as np
import pytest
from oracle import check_op

from tensorlet.ops import registry

POINTS = [-3, -2.5, -1, -0.3, 0, 0.01, 0.5, 1, 1.5, 2, 3, 9.5, np.nan]
BINARY = ["Zeta", "Polygamma", "Igamma", "Igammac", "IgammaGradA"]
UNARY = sorted(
    {name for name, family in registry.families().items() if family == "algebra.special"}
    - {*BINARY, "Betainc"}
)

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype):
    # At its pole, TensorFlow's Y1 is NaN in float32 and infinite in float64.
    check_op(name, x=np.array([x for x in POINTS if x or name != "BesselY1"], dtype))


@pytest.mark.parametrize("name", BINARY)
def test_binary(name, dtype):
    points = np.array(POINTS, dtype)
    first, second = (argument.name for argument in registry.find(name).signature.inputs)
    check_op(name, **{first: points[:, np.newaxis], second: points})


def test_betainc(dtype):
    a, b, x = np.meshgrid(*[np.array(POINTS[:-1], dtype)] * 3)
    check_op("Betainc", a=a, b=b, x=x)
    check_op("Betainc", a=a[0], b=b, x=x)
