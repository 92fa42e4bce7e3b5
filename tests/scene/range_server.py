"""Serves a folder on loopback as an object store does: by byte range, and only to signed URLs.

It runs as a process of its own, since GDAL holds the GIL during some requests. A file `fault` in
the folder, such as `500 2 1000`, spoils the next 2 requests that start at byte 1000 or later.
A fault is a status, or `drop` (no answer), `cut` (half an answer), `stall`, `trickle` (half an
answer, then silence) or `whole` (the range is ignored).
"""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


def next_fault(start):
    file = Path(sys.argv[1], "fault")
    fault, times, least = file.read_text().split() if file.exists() else ("", 0, 0)
    if not int(times) or start < int(least):
        return ""
    file.write_text(f"{fault} {int(times) - 1} {least}")
    return fault


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, query = self.path[1:].partition("?")
        file = Path(sys.argv[1], Path(unquote(name)).name)
        if query != "sig=hunter2" or not self.headers["Authorization"]:
            return self.send_error(403)
        if not file.is_file():
            return self.send_error(404)
        data, wanted = file.read_bytes(), self.headers["Range"]
        first, last = map(int, wanted[6:].split("-")) if wanted else (0, len(data))
        fault = next_fault(first)
        if fault.isdigit():
            return self.send_error(int(fault))
        if fault == "whole":
            first, last, wanted = 0, len(data), None
        body = data[first : last + 1]
        if fault not in ("drop", "stall"):
            self.send_response(206 if wanted else 200)
            self.send_header("Content-Length", str(len(body)))
            if wanted:
                span = f"{first}-{first + len(body) - 1}"
                self.send_header("Content-Range", f"bytes {span}/{len(data)}")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[: len(body) // 2] if fault in ("cut", "trickle") else body)
        return time.sleep(120 if fault in ("stall", "trickle") else 0)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # A client that gives up is no news.
    print(server.server_port, flush=True)
    server.serve_forever()
