"""What a check finds, for each tensor and as a whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "inconclusive", "fail"]

_VERBS = {
    "pass": ("passes", "pass"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "fail": ("fails", "fail"),
}


@dataclass(frozen=True)
class Finding:
    """The outcome of one test."""

    status: Status
    detail: str = ""
    tensor: str | None = None
    """None for what concerns no single gradient, such as a forward pass that raises an error."""
    error: float | None = None


@dataclass(frozen=True)
class TensorCheck:
    name: str
    status: Status
    max_error: float | None


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    max_error: float | None
    detail: str
    """Unless it passes: which tensors do, and a line on each fault."""
    tensors: tuple[TensorCheck, ...]

    @staticmethod
    def of(name: str, findings: Iterable[Finding]) -> Check:
        findings = list(findings)
        by_tensor: dict[str, list[Finding]] = {}
        for finding in findings:
            if finding.tensor is not None:
                by_tensor.setdefault(finding.tensor, []).append(finding)
        worst = {tensor: _worst(found) for tensor, found in by_tensor.items()}
        tensors = tuple(TensorCheck(key, one.status, one.error) for key, one in worst.items())
        general = [finding for finding in findings if finding.tensor is None]
        lines = [finding.detail for finding in (*general, *worst.values()) if finding.detail]
        if any(tensor.status != "pass" for tensor in tensors):
            lines.insert(0, _summary(tensors))
        overall = _worst(findings)
        return Check(name, overall.status, overall.error, "\n".join(dict.fromkeys(lines)), tensors)


def _worst(findings: Sequence[Finding]) -> Finding:
    order = list(_VERBS)
    return max(findings, key=lambda found: (order.index(found.status), found.error or 0))


def _summary(tensors: Sequence[TensorCheck]) -> str:
    """Such as "wv passes; wq, wk and dx fail."."""
    clauses = []
    for status, (singular, plural) in _VERBS.items():
        names = [tensor.name for tensor in tensors if tensor.status == status]
        if len(names) == 1:
            clauses.append(f"{names[0]} {singular}")
        elif names:
            clauses.append(f"{', '.join(names[:-1])} and {names[-1]} {plural}")
    return "; ".join(clauses) + "."
