"""Serves the report on this machine, so that the UI can link to it."""

import contextlib
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextlib.contextmanager
def serving(page: Path, port: int) -> Iterator[str]:
    """Serve that one file at the port, or else at any free one, and give its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            is_local = self.headers.get("Host", "").split(":")[0] in ("127.0.0.1", "localhost")
            if not (is_local and self.path == f"/{page.name}" and page.exists()):
                self.send_error(404, "There is no report here. Materialize `report` first")
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(page.read_bytes())

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError, OverflowError:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{page.name}"
        server.shutdown()
