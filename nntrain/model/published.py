"""A published language model, as it is, for writing text."""

from pathlib import Path

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.machine import thread_count
from nntrain.core.types import Engine
from nntrain.data.encoding.scaler import Scaler
from nntrain.data.reading.text import TextSchema
from nntrain.engine.selftest import usable_engine
from nntrain.layers import Pretrained
from nntrain.model.member import Member
from nntrain.model.model import Model
from nntrain.network import Network
from nntrain.pretrained import Blueprint
from nntrain.tasks import Decision, Language


def names_a_checkpoint(path: Path) -> bool:
    """A checkpoint's folder, or OWNER/NAME. What lies under runs/ or a local folder is a run."""
    if path.exists():
        return (path / "config.json").is_file() and not (path / "config.yaml").exists()
    is_local = path.parent.exists() or path.parent.name in ("runs", "")
    return len(path.parts) == 2 and not is_local


def published_model(name: str, threads: int | None = None, engine: Engine = "fast") -> Model:
    blueprint = Blueprint(Pretrained(name=name))
    if blueprint.family.takes != "language":
        raise InputError(f"{name}: is an encoder, which writes no text. Choose a GPT-2.")
    shape = (blueprint.most_tokens,)
    layer, weights = blueprint.built(shape)
    engine, threads = usable_engine(engine), thread_count(threads)
    network = Network(layer, shape, threads=threads, engine=engine, weights=weights)
    width = network.output_shape[-1]
    task = Language(name="text", classes=(), width=width, shape=shape)
    schema = TextSchema(target=task, vocabulary=blueprint.tokenizer, encoding="utf-8")
    encoder = Scaler.fit(np.zeros((1, *shape)), np.arange(1), "raw")
    head = task.fit_head((layer,), None, shape)
    member = Member(0, head, encoder, network, np.ones(1), np.zeros(1))
    return Model(schema, [member], (1 / width,) * width, Decision())
