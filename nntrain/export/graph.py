"""Building an ONNX graph one operator at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

import nntrain
from nntrain.core.errors import InputError
from nntrain.layers.base import Step

_OPSETS = {"": 20, "ai.onnx.ml": 2}
_IR_VERSION = 9


class GraphBuilder:
    """Inputs to an operator are names, or constants: floats become float32, and integers int64."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self._node, operator)

    def input(self, name: str, dtype: Any, shape: Sequence[int] = ()) -> str:
        self.inputs.append(_described(name, dtype, shape))
        return name

    def layer(self, step: Step, x: str) -> str:
        # A subclass with a forward of its own cannot rely on its parent's export.
        for kind in type(step.layer).__mro__:
            if "export" in vars(kind):
                return str(vars(kind)["export"](step.layer, x, step.own, self))
            if "forward" in vars(kind):
                break
        raise InputError(
            f"{step.layer.type_name()} has no export method, so the model cannot become ONNX. "
            "Add export(self, x, own, onnx) to the class."
        )

    def finish(
        self, result: str, name: str, dtype: Any, shape: Sequence[int], metadata: Mapping[str, str]
    ) -> ModelProto:
        nodes = [*self.nodes, helper.make_node("Identity", [result], [name])]
        outputs = [_described(name, dtype, shape)]
        model = helper.make_model(
            helper.make_graph(nodes, "nntrain", self.inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="nntrain",
            producer_version=nntrain.__version__,
        )
        helper.set_model_props(model, dict(metadata))
        return model

    def _node(self, operator: str, *inputs: Any, **settings: Any) -> str:
        if "to" in settings and not isinstance(settings["to"], int):
            settings["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(settings["to"]))
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"nntrain/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **settings))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if type(value) is float else None)
        name = f"nntrain/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _described(name: str, dtype: Any, shape: Sequence[int]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape])
