"""Where logitlab's servers listen."""

import socket

from logitlab.errors import UserError

LOOPBACK = "127.0.0.1"  # no other machine can reach it
PORTS = range(1, 65536)


def require_free_port(port: int) -> None:
    if port not in PORTS:
        raise UserError(f"There is no port {port}. Give --port a number from 1 to {PORTS[-1]}.")
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise UserError(
            f"Port {port} is in use or not allowed. Give another with --port."
        ) from None
