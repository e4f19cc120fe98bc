"""logitlab's servers listen on the loopback address, at a port that the user may choose."""

import socket

from logitlab.errors import UserError

LOOPBACK = "127.0.0.1"  # no other machine can reach it
PORTS = range(1, 65536)


def require_free_port(port: int) -> None:
    """Refuse a port that cannot be opened, before a server starts and fails less clearly."""
    if port not in PORTS:
        raise UserError(f"There is no port {port}. Give --port a number from 1 to {PORTS[-1]}.")
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise UserError(
            f"Port {port} is in use or not allowed. Give another with --port."
        ) from None
