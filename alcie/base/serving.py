"""Serving a page with waitress."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address

import waitress
from flask import Flask
from waitress import wasyncore

from alcie.base.errors import AlcieError

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


def listen(host: str, port: int) -> socket.socket:
    """Take the address, or a free port for 0. Browsers that come before it is served are kept waiting."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        options = "--port" if host == LOOPBACK else "--host or --port"
        raise AlcieError(f"Cannot listen on {host}:{port} ({error}): try another {options}.") from error


def is_local(listener: socket.socket) -> bool:
    """Whether only this machine can reach it."""
    return ip_address(listener.getsockname()[0]).is_loopback


@contextmanager
def serving(app: Flask, listener: socket.socket) -> Iterator[str]:
    """Serve in other threads for as long as the block lasts, and yield the page's address."""
    host, port = listener.getsockname()[:2]
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A short queue is normal.
    channels: dict[int, object] = {}
    limits = {"connection_limit": 500, "max_request_body_size": app.config["MAX_CONTENT_LENGTH"] or 2**20}
    server = waitress.create_server(app, map=channels, sockets=[listener], **limits)
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    finally:
        server.task_dispatcher.shutdown()  # Requests that have begun are answered.
        with suppress(OSError):  # The loop was awake, and has closed its trigger already.
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


def serve(app: Flask, listener: socket.socket) -> None:
    """Print the page's address, then serve it until Ctrl-C."""
    with serving(app, listener) as address:
        print(address, flush=True)
        try:
            while True:
                threading.Event().wait(1)  # On Windows, Ctrl-C does not end a wait that has no limit.
        except KeyboardInterrupt:
            return
