"""The mean loss of a batch, by the loss's twin where it has one."""

import functools

import numpy as np

from nntrain.core.types import Array, Engine
from nntrain.engine.formulas import UntraceableError
from nntrain.engine.losses import CrossEntropyTwin, ElementwiseTwin, LossTwin
from nntrain.engine.selftest import passes_once
from nntrain.engine.tape import in_python
from nntrain.losses import CrossEntropy, ElementwiseLoss, Loss, mean_loss
from nntrain.network.agreement import agrees, loss_differences, say_twin_is_unused
from nntrain.network.substitution import NO_TWIN, NUMPY_IN_USE, OUT_OF_DATE, PATCHED, is_patched


class Objective:
    """What training lowers."""

    def __init__(self, loss: Loss, engine: Engine) -> None:
        self.loss = loss
        self.twin, self.why_slow = loss_twin(loss) if engine == "fast" else (None, NUMPY_IN_USE)
        if self.twin is not None and loss.is_built_in() and not _is_trusted(type(loss)):
            self.twin, self.why_slow = None, OUT_OF_DATE

    def write(self, y: Array, target: Array, weights: Array, dy: Array, mean: Array) -> None:
        """Write the weighted mean loss into mean[0], and its gradient into `dy`."""
        if self.twin is not None:
            self.twin(y, target, weights, dy, mean)
        else:
            in_python(lambda: mean.fill(mean_loss(self.loss, y, target, weights, dy)))

    def of(self, y: Array, target: Array, weights: Array) -> float:
        self.write(y, target, weights, np.empty_like(y), mean := np.empty(1))
        return float(mean[0])


def loss_twin(loss: Loss) -> tuple[LossTwin | None, str]:
    """The twin, or the reason why there is none."""
    if is_patched(type(loss)):
        return None, PATCHED
    if type(loss) is CrossEntropy:
        return CrossEntropyTwin(loss), ""
    if not isinstance(loss, ElementwiseLoss) or type(loss).measure is not ElementwiseLoss.measure:
        return None, NO_TWIN
    try:
        return ElementwiseTwin(loss), ""
    except UntraceableError as error:
        return None, str(error)


@functools.cache
def _is_trusted(kind: type[Loss]) -> bool:
    def test() -> bool:
        twin, _ = loss_twin(kind.model_validate(kind.examples()[0]))
        return twin is not None and agrees(loss_differences(twin))

    if not (trusted := passes_once(kind.type_name(), test)):
        say_twin_is_unused(kind.type_name())
    return trusted
