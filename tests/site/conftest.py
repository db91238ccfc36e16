"""The built site, on disk and served on loopback."""

import functools
import os
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tools.contents import ROOT


class Handler(SimpleHTTPRequestHandler):
    """Plays the slow link itself, since under Chromium's throttling a few loads never end."""

    wire = threading.Lock()

    def send_head(self):
        file = super().send_head()
        if file and "Slow-Link" in self.headers:
            time.sleep(0.05)
            with self.wire:
                time.sleep(os.fstat(file.fileno()).st_size / 5e6)
        return file

    def end_headers(self):
        if "Slow-Link" in self.headers:
            self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def site(unavailable):
    folder = ROOT / "_build" / "html"
    if not (folder / "index.html").exists():
        unavailable("The site is not built. Run `make book`.")
    return folder


@pytest.fixture(scope="session")
def origin(site):
    handler = functools.partial(Handler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def new_tab(open_tab, origin):
    """Opens a tab with the probes. If `slow`, it has 50 ms of latency, 5 MB/s and no cache."""
    tabs = []

    def new_tab(width, slow=False, **options):
        tab = open_tab(origin, viewport={"width": width, "height": 700}, **options)
        tab.add_init_script(path=Path(__file__).with_name("probes.js"))
        if slow:
            tab.set_extra_http_headers({"Slow-Link": "yes"})
        tabs.append(tab)
        return tab

    yield new_tab
    for tab in tabs:
        tab.close()


@pytest.fixture(scope="session")
def axe(unavailable):
    script = ROOT / "node_modules" / "axe-core" / "axe.min.js"
    if not script.exists():
        unavailable("axe-core is not installed. Run `npm ci`.")
    return script
