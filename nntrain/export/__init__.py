"""Writing a model as ONNX, with its preprocessing inside the graph."""

from pathlib import Path
from typing import TYPE_CHECKING

from nntrain.core.errors import import_extra
from nntrain.core.files import replacing
from nntrain.model import Model

if TYPE_CHECKING:
    from nntrain.export.verification import Exported


def export(model: Model, path: Path) -> Exported:
    """Write `path` only if ONNX Runtime agrees with the model."""
    for module in ("onnx", "onnxruntime"):
        import_extra(module, "onnx", "Exporting")
    from nntrain.export.translation import translate
    from nntrain.export.verification import verify

    content = translate(model)
    exported = verify(content, model)
    with replacing(path) as file:
        file.write(content)
    return exported
