"""A basemap on loopback: red ponds on green ground."""

import io
import math
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from PIL import Image, ImageDraw
from shapely import box

MERCATOR = "EPSG:3857"
HALF_WORLD = math.pi * 6_378_137
NORTH_60 = 8_399_738  # Where two map metres are one on the ground.
POND = box(1_000_000, NORTH_60, 1_000_200, NORTH_60 + 120)
VIEW = POND.buffer(200).envelope
# Out of that view.
POOLS = [box(x, NORTH_60, x + 80, NORTH_60 + 60) for x in range(1_002_000, 1_003_000, 200)]
CAPABILITIES = """<WMT_MS_Capabilities version="1.1.1" xmlns:xlink="http://www.w3.org/1999/xlink">
<Service><Name>WMS</Name></Service><Capability><Request><GetMap><Format>image/png</Format>
<DCPType><HTTP><Get><OnlineResource xlink:href="{url}/wms?"/></Get></HTTP></DCPType></GetMap>
</Request><Layer><Name>photo</Name><Title>photo</Title><SRS>EPSG:3857</SRS>
<LatLonBoundingBox minx="-180" miny="-85" maxx="180" maxy="85"/></Layer></Capability>
</WMT_MS_Capabilities>"""


def picture(left, bottom, right, top, width=256, height=256):
    image = Image.new("RGB", (width, height), (40, 90, 40))
    for x0, y0, x1, y1 in (shape.bounds for shape in (POND, *POOLS)):
        columns = [round((x - left) / (right - left) * width) for x in (x0, x1)]
        rows = [round((top - y) / (top - bottom) * height) for y in (y1, y0)]
        if columns[1] > columns[0] and rows[1] > rows[0]:
            corners = (columns[0], rows[0], columns[1] - 1, rows[1] - 1)
            ImageDraw.Draw(image).rectangle(corners, (250, 90, 40))
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


class Tiles(BaseHTTPRequestHandler):
    """Serves the pond as a WMS, and as XYZ tiles: all, those west of it, or none."""

    def do_GET(self):
        self.server.requests.append(self.path)
        url = urlsplit(self.path)
        body = self.wms(dict(parse_qsl(url.query))) if url.path == "/wms" else self.tile(url.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/xml" if body.startswith(b"<") else "image/png")
        self.end_headers()
        self.wfile.write(body)

    def wms(self, query):
        if query["REQUEST"] == "GetCapabilities":
            return CAPABILITIES.format(url=self.server.url).encode()
        bounds = map(float, query["BBOX"].split(","))
        return picture(*bounds, int(query["WIDTH"]), int(query["HEIGHT"]))

    def tile(self, path):
        _, coverage, zoom, column, row = path.split("/")
        side = 2 * HALF_WORLD / 2 ** int(zoom)
        left, top = int(column) * side - HALF_WORLD, HALF_WORLD - int(row) * side
        if coverage == "none" or (coverage == "west" and left > POND.bounds[0]):
            return None
        return picture(left, top - side, left + side, top)

    def log_message(self, *arguments):
        pass


@contextmanager
def tile_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as running:
        running.url, running.requests = f"http://127.0.0.1:{running.server_port}", []
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def xyz(server, coverage="all"):
    return f"type=xyz&zmin=0&zmax=19&url={server.url}/{coverage}/{{z}}/{{x}}/{{y}}"


def wms(server):
    return f"crs={MERCATOR}&format=image/png&layers=photo&styles&url={server.url}/wms"
