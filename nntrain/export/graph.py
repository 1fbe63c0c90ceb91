"""Building an ONNX graph one operator at a time."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

import nntrain
from nntrain.core.blame import blaming
from nntrain.core.errors import InputError
from nntrain.layers.base import Layer, Own, Sublayer
from nntrain.layers.steps import export_real_lengths
from nntrain.network import Network
from nntrain.network.padding import MaskedPasses
from nntrain.tasks.base import GraphOutput

_OPSETS = {"": 20, "ai.onnx.ml": 2}
_IR_VERSION = 9


class GraphBuilder:
    """Inputs to an operator are names, or constants: floats become float32, and integers int64."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self._names: dict[Any, str] = {}
        self._input_lengths = ""
        self._lengths: dict[int, str] = {}

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self._node, operator)

    def input(self, name: str, dtype: Any, shape: Sequence[int] = ()) -> str:
        self.inputs.append(_described(name, dtype, shape))
        return name

    def lengths(self, own: Own) -> str | None:
        return self._lengths.get(id(own))

    def network(self, network: Network, x: str) -> str:
        """Add a network's layers, which must run as they are written."""
        if network.padding is not None:
            self._input_lengths = export_real_lengths(x, network.input_shape, network.padding, self)
        if network.padded:
            x = self.Where(self.IsNaN(x), 0.0, x)
        self._lengths.clear()
        for sublayer in network.batch(1, training=False).own.parts:
            x = self.layer(sublayer, x)
        return x

    def layer(self, sublayer: Sublayer, x: str) -> str:
        passes, own = sublayer.passes, sublayer.own
        if not isinstance(passes, MaskedPasses):
            return self._exported(sublayer, x)
        if own.lengths is not None:
            self._lengths[id(own)] = self.Gather(passes.input.table, self._input_lengths)
        y = self._exported(sublayer, x)
        if passes.output is None:
            return y
        lengths = self.Unsqueeze(self.Gather(passes.output.table, self._input_lengths), [1, 2])
        return self.Where(self.Less(np.arange(own.output_shape[0])[:, None], lengths), y, 0.0)

    def _exported(self, sublayer: Sublayer, x: str) -> str:
        layer = sublayer.layer
        # A subclass that computes something else cannot rely on its parent's export.
        for kind in (base for base in type(layer).__mro__ if issubclass(base, Layer)):
            if "export" in vars(kind):
                with blaming(layer, "export"):
                    return str(vars(kind)["export"](layer, x, sublayer.own, self))
            if vars(kind).keys() & {"forward", "value"} and not kind.is_built_in():
                break
        raise InputError(
            f"{layer.type_name()} has no export method, so the model cannot become ONNX. "
            "Add export(self, x, own, onnx) to the class."
        )

    def finish(self, results: Sequence[GraphOutput], metadata: Mapping[str, str]) -> ModelProto:
        nodes = self.nodes + [
            helper.make_node("Identity", [own.value], [own.name]) for own in results
        ]
        outputs = [_described(own.name, own.dtype, own.shape) for own in results]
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
        key = hashlib.sha256(np.ascontiguousarray(array).data).digest(), array.dtype, array.shape
        if key not in self._names:  # Members and columns may share large weights.
            self._names[key] = name
            self.constants.append(numpy_helper.from_array(array, name))
        return self._names[key]


def _described(name: str, dtype: Any, shape: Sequence[int]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape])
