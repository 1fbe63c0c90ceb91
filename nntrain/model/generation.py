"""Writing text with a language model."""

import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import listed
from nntrain.data.formats.text import UNKNOWN, Characters, Tokenizer
from nntrain.engine.threads import single_threaded_blas
from nntrain.network.continuing import Continuation
from nntrain.tasks import Decision


@dataclass(frozen=True)
class Sampling:
    """How each next token is drawn."""

    length: int
    temperature: float
    top_k: int | None
    seed: int | None

    def __post_init__(self) -> None:
        for name, least in (("length", 0), ("top_k", 1), ("seed", 0)):
            value = getattr(self, name)
            is_whole = isinstance(value, int | np.integer) and value >= least
            if not is_whole and (value is not None or name == "length"):
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if not 0 <= self.temperature < math.inf:
            raise InputError(f"temperature must be a number from 0 up, not {self.temperature}.")

    def draw(self, logits: Array, rng: np.random.Generator) -> int:
        """Adding Gumbel noise and taking the largest draws from softmax(logits / temperature)."""
        noisy = logits + self.temperature * rng.gumbel(size=len(logits))
        if self.top_k is None or self.top_k >= len(logits):
            return int(noisy.argmax())
        best = np.argpartition(-logits, self.top_k - 1)[: self.top_k]
        return int(best[noisy[best].argmax()])


def prompt_tokens(prompt: str, vocabulary: Characters | Tokenizer, commonest: int) -> list[int]:
    """Without a prompt, the model starts as if at the beginning of a line."""
    if not isinstance(prompt, str):
        raise InputError(f"prompt must be one string, not {type(prompt).__name__}.")
    prompt = unicodedata.normalize("NFC", prompt.replace("\r\n", "\n"))
    tokens = vocabulary.encode(prompt)
    if unknown := dict.fromkeys(prompt[index] for index in np.flatnonzero(tokens == UNKNOWN)):
        raise InputError(
            f"The prompt holds {listed(unknown)}, which the training text does not. Change it."
        )
    if not len(tokens):
        tokens = vocabulary.encode("\n")
    return [token for token in tokens.tolist() if token != UNKNOWN] or [commonest]


def next_tokens(
    continuation: Continuation, decision: Decision, start: list[int], sampling: Sampling
) -> Iterator[int]:
    rng, new = np.random.default_rng(sampling.seed), start
    for _ in range(sampling.length):
        with single_threaded_blas():
            new = [sampling.draw(decision.calibrated(continuation.extend(new)), rng)]
        yield new[0]
