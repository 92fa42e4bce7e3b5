"""Serves a folder on loopback by byte range, and prints its port.

It is a process of its own, since GDAL holds the GIL during some requests.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        file, wanted = Path(sys.argv[1], Path(self.path).name), self.headers["Range"]
        if not file.is_file():
            return self.send_error(404)
        size = file.stat().st_size
        first, last = map(int, wanted[6:].split("-")) if wanted else (0, size)
        last = min(last, size - 1)
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(last + 1 - first))
        self.send_header("Content-Range", f"bytes {first}-{last}/{size}")
        self.end_headers()
        if self.command == "GET":
            with file.open("rb") as content:
                self.connection.sendfile(content, first, last + 1 - first)
        return None

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
