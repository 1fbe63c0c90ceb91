"""How messages spell numbers, shapes and names."""

import difflib
from collections.abc import Iterable


def spell_shape(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "a single number"


def spell_number(value: float | None) -> str:
    if value is None or value != value:
        return "-"
    if value and not 1e-3 <= abs(value) < 1e9:
        return f"{value:.2e}"
    if abs(value) < 10:
        return f"{value:.4f}"
    return f"{value:,.2f}" if abs(value) < 1e4 else f"{value:,.0f}"


def spell_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} TB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def quoted(value: object, limit: int = 60) -> str:
    text = str(value).replace("\n", "\\n")
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def listed(names: Iterable[object], limit: int = 12) -> str:
    names = list(names)
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(quoted(name) for name in names[:limit]) + rest


def suggest(name: str, known: Iterable[str]) -> str:
    """Point to the nearest known name or, when none is near, list them."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name[:100].lower(), by_lower, n=1):
        return f"Did you mean {quoted(by_lower[nearest[0]])}?"
    return f"Choose from {listed(by_lower.values(), 40)}." if by_lower else "Remove it."


def spell_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds} s" if isinstance(seconds, int) else f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
