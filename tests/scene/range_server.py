"""Serves a folder on loopback as an object store does: by byte range, and only to signed URLs.

It runs as a process of its own, since GDAL holds the GIL during some requests.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, query = self.path[1:].partition("?")
        file = Path(sys.argv[1], Path(unquote(name)).name)
        if query != "sig=hunter2" or not self.headers["Authorization"] or not file.is_file():
            self.send_error(403)
            return
        data = file.read_bytes()
        wanted = self.headers["Range"]
        first, last = map(int, wanted[6:].split("-")) if wanted else (0, len(data))
        body = data[first : last + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(data)}")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
