"""Writing a model as ONNX, with its preprocessing inside the graph."""

from pathlib import Path

from nntrain.core.errors import import_extra
from nntrain.core.files import replacing
from nntrain.model import Model


def export(model: Model, path: Path) -> float:
    """Write `path` only if ONNX Runtime agrees with the model. Returns the largest difference."""
    for module in ("onnx", "onnxruntime"):
        import_extra(module, "onnx", "Exporting")
    from nntrain.export.translation import translate
    from nntrain.export.verification import verify

    content = translate(model)
    difference = verify(content, model)
    with replacing(path) as file:
        file.write(content)
    return difference
