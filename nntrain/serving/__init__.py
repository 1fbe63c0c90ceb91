"""A model as an HTTP service."""

import ipaddress
import signal
import socket

from nntrain.core.errors import InputError, import_extra
from nntrain.core.notices import notices
from nntrain.model import Model

_SECONDS_TO_FINISH = 60
_SHORTEST_TOKEN = 16


def serve(model: Model, host: str, port: int, token: str | None) -> None:
    """Runs until SIGTERM or Ctrl-C, and then lets the requests under way finish."""
    import_extra("fastapi", "serve", "Serving")
    uvicorn = import_extra("uvicorn", "serve", "Serving")
    from nntrain.serving.app import make_app

    with _listening(host, port, token) as listener:
        app = make_app(model, token)
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH
        )
        place = f"[{host}]" if ":" in host else host
        notices.info(
            f"Serving on http://{place}:{listener.getsockname()[1]}. Press Ctrl-C to stop."
        )
        signal.signal(
            signal.SIGTERM, signal.SIG_IGN
        )  # When it has stopped, uvicorn raises it again.
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int, token: str | None) -> socket.socket:
    try:
        addresses = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, *_, address = addresses[0]
        if not ipaddress.ip_address(address[0]).is_loopback and len(token or "") < _SHORTEST_TOKEN:
            raise InputError(
                f"--host {host} lets other machines in, so it needs a token. Set NNTRAIN_TOKEN to "
                f"a secret of {_SHORTEST_TOKEN} or more characters."
            )
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
