"""Opening our pages in Chromium."""
import html
import json
import os
import re
import shutil
import subprocess

import pytest


def read_in_chromium(page, reader, folder):
    """Returns what the script `reader` leaves as JSON in the body of a copy of the page."""
    browser = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    copy = folder / "read.html"
    copy.write_text(page.read_text("utf-8").replace("</body>", reader + "</body>"), "utf-8")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    done = subprocess.run(
        [browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
         f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * as_root, "--dump-dom", copy.as_uri()],
        capture_output=True, encoding="utf-8", timeout=300)
    return json.loads(html.unescape(re.search(r"<body>(.*})", done.stdout, re.DOTALL).group(1)))
