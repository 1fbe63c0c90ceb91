"""Finding a checkpoint's files: in a folder, in the hub's cache, or by downloading them."""

import os
from pathlib import Path
from textwrap import shorten

from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.core.wording import spell_bytes

_SECONDS_TO_ANSWER = 5
_WORTH_A_NOTICE = 10_000_000


class UnreachableError(InputError):
    """A file is not in the cache, and the hub did not deliver it."""


class Files:
    """The hub is asked only for what the cache lacks. All the files come from one commit."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision
        self.folder = Path(name).absolute() if os.path.isdir(name) else None  # noqa: PTH112
        if self.folder is None and (Path(name).is_absolute() or name.startswith((".", "~"))):
            raise InputError(f"{name}: there is no such folder. Check the path.")

    def find(self, file: str) -> Path | None:
        """None if the checkpoint has no such file."""
        if self.folder is not None:
            return self.folder / file if (self.folder / file).is_file() else None
        if (path := self._from_hub(file)) is not None:
            self.revision = path.parents[file.count("/")].name
        return path

    def _from_hub(self, file: str) -> Path | None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Only the download may be sent.
        import huggingface_hub as hub  # It is slow to import.
        from huggingface_hub import errors

        name, revision = self.name, self.revision
        try:
            cached = hub.try_to_load_from_cache(name, file, revision=revision)
            if cached is not None:
                return Path(cached) if isinstance(cached, str) else None
            self._announce(file, hub.hf_hub_url(name, file, revision=revision))
            return Path(hub.hf_hub_download(name, file, revision=revision))
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            raise InputError(
                f"{name}: is neither a folder nor a model that the hub lets you read. Check it."
            ) from error
        except errors.OfflineModeIsEnabled as error:
            raise UnreachableError(
                f"{name}: is not in the cache, and could not be downloaded: HF_HUB_OFFLINE is set."
            ) from error
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{name}: has no revision {revision}. Check it.") from error
        except Exception as error:  # The HTTP client's errors share no base with the library's.
            if isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 404:
                return None  # A mirror does not say why, as the hub itself does.
            cause = shorten(str(error), 160, placeholder="") or type(error).__name__
            raise UnreachableError(
                f"{name}: its {file} could not be downloaded ({cause}). Check the connection."
            ) from error

    def _announce(self, file: str, url: str) -> None:
        """With no network this fails at once, where a download would try again for minutes."""
        from huggingface_hub import errors, get_hf_file_metadata

        try:
            size = get_hf_file_metadata(url, timeout=_SECONDS_TO_ANSWER).size or 0
        except errors.RemoteEntryNotFoundError:
            return  # The download then records in the cache that there is no such file.
        if size > _WORTH_A_NOTICE:
            notices.info(f"Downloading {file} of {self.name} ({spell_bytes(size)}), only once.")
