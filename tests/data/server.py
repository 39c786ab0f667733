"""A real HTTP server on the loopback address that stands in for a publisher, faults included."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    status: int = 200
    length: int | None = None
    """The Content-Length, where it is not the body's."""
    location: str | None = None
    silent: bool = False
    """Send nothing at all, and keep the connection open."""
    stalls: bool = False
    """Keep the connection open after the body."""
    breaks_at: int | None = None
    """Send the body only up to this byte."""
    then: "Reply | None" = None
    """The reply to later requests."""


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.replies = {}
        self.requests = []
        self.resumed_at = []
        self.stalled = threading.Event()
        self.closing = threading.Event()

    def offer(self, path, reply):
        """Answer `path` with `reply` from now on, and give its URL."""
        self.replies[path] = reply
        return self.url + path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.removeprefix("/")
        self.server.requests.append(path)
        reply = self.server.replies.get(path, Reply(status=404))
        self.server.replies[path] = reply.then or reply
        if not reply.silent:
            start, length = int(self.headers.get("Range", "0").strip("bytes=-")), reply.length or len(reply.body)
            self.send_response(206 if start else reply.status)
            self.send_header("Content-Length", str(length - start))
            if start:
                self.server.resumed_at.append(start)
                self.send_header("Content-Range", f"bytes {start}-{length - 1}/{length}")
            if reply.location:
                self.send_header("Location", reply.location)
            self.end_headers()
            self.wfile.write(reply.body[start : reply.breaks_at])
        if reply.silent or reply.stalls:
            self.server.stalled.set()
            self.server.closing.wait()

    def log_message(self, *_):
        pass
