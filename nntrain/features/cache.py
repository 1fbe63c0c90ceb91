"""Features on disk, so that another run, a trial or a resumed run need not make them again."""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from nntrain.core.types import Array
from nntrain.data.reading.cache import cache_folder

_MOST_SAMPLES = 500_000
_SECONDS_TO_WAIT = 10


class FeatureCache:
    """A sample is known by a digest of the network and of the sample's own values.

    The cache only saves time, so if it cannot be read or written, the work is simply done again.
    """

    def __init__(self, network: Any, samples: Sequence[Array] | Array, features: Array) -> None:
        """`network` is a hash that has been given all that identifies it."""
        self.features, self.keys = features, []
        for sample in samples:
            (digest := network.copy()).update(f"{sample.dtype}{sample.shape}".encode())
            digest.update(np.ascontiguousarray(sample).data)
            self.keys.append(digest.digest()[:16])
        self._database: sqlite3.Connection | None = None
        self._writing = threading.Lock()

    def __enter__(self) -> Self:
        with suppress(OSError, sqlite3.Error):
            cache_folder().mkdir(0o700, parents=True, exist_ok=True)
            (path := cache_folder() / "features.sqlite").touch(0o600)
            self._database = sqlite3.connect(
                path, timeout=_SECONDS_TO_WAIT, check_same_thread=False
            )
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, row BLOB)"
            )
        return self

    def __exit__(self, *_: object) -> None:
        if self._database is None:
            return
        with suppress(sqlite3.Error), self._database:
            self._database.execute(
                "DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?",
                [_MOST_SAMPLES],
            )
        self._database.close()

    def fetch(self) -> Array:
        """Fill in the features that are known, and return the other rows."""
        absent = np.ones(len(self.keys), bool)
        with suppress(sqlite3.Error):
            for row, key in enumerate(self.keys if self._database else ()):
                assert self._database is not None
                query = self._database.execute("SELECT row FROM features WHERE key = ?", [key])
                if (found := query.fetchone()) and len(found[0]) == self.features[row].nbytes:
                    self.features[row], absent[row] = np.frombuffer(found[0], np.float32), False
        return np.flatnonzero(absent)

    def store(self, rows: Array) -> None:
        if self._database is None:
            return
        entries = [(self.keys[row], self.features[row].tobytes()) for row in rows]
        with self._writing, suppress(sqlite3.Error), self._database:
            self._database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", entries)
