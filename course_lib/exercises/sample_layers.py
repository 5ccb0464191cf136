"""Small layers to hand to the exercises that take one."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from course_lib.checking import Draw


@dataclass(frozen=True, repr=False)
class Layer:
    """A function that can say what it is when a message shows the inputs."""

    description: str
    function: Callable[..., Tensor]

    def __call__(self, *args: Tensor, **kwargs: Tensor) -> Tensor:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return self.description


SQUARE = Layer("x -> x * x", lambda x: x * x)
ADD_TEN = Layer("x -> x + 10", lambda x: x + 10)


def random_layer(draw: Draw, width: int) -> Layer:
    """Not linear, and not 0 at 0, so that no two orders of steps give the same result."""
    w, b = draw.weight(width, width), draw.normal(width)
    return Layer("x -> tanh(x @ w + b)", lambda x: (x @ w.to(x.dtype) + b).tanh())
