"""What any search may try: the portfolio, within what the user has fixed."""

from nntrain.config import Document
from nntrain.config.document import without_keys
from nntrain.recipes.portfolio import Entry, portfolio
from nntrain.training.experiment import Experiment


def require_validation(document: Document, start: Experiment) -> None:
    if not len(start.folds[0].validation):
        raise document.refusal(
            [(("data", "validation"), "must hold rows, to judge the trials on.")]
        )


def fixed_keys(document: Document) -> list[str]:
    """A written stack stays too, though its training may change."""
    return [*document.fixed_keys(), *([] if document.needs_recipe() else ["model"])]


def portfolio_for(document: Document, start: Experiment) -> list[Entry]:
    """Without the entries, or the settings, that would override the user's."""
    fixed, entries = fixed_keys(document), []
    is_recipe = document.needs_recipe() and start.source is None
    for entry in portfolio(start.config, start.data.as_read, is_recipe):
        settings = without_keys(entry.settings, fixed)
        needed = entry.settings if entry.encoding_cost else {"model"}.intersection(entry.settings)
        if settings and all(key in settings for key in needed):
            entries.append(entry._replace(settings=settings))
    return entries
