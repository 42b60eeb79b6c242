import re

import pytest

from tests.browser import read_in_chromium
from tests.precision.dumps import VALUES, compare, op, write

NAME = '</title></td><img src="x" onerror="document.title=1"><script>document.title=2</script> $rows 卷积'

# Clicks as a reader would, then leaves what it saw in the page for --dump-dom to print.
READER = """<script>
const column = place => [...document.querySelector("tbody").rows].map(row => row.cells[place].textContent);
const sortBy = title => {
  [...document.querySelectorAll("th button")].find(button => button.textContent === title).click();
  return column(2);
};
const seen = {
  title: document.title, images: document.images.length, first: column(2), down: sortBy("max abs"),
  up: sortBy("max abs"), byName: sortBy("tensor"), loaded: performance.getEntriesByType("resource").length,
  heights: [...document.querySelectorAll("#chart circle")].map(point => point.getBoundingClientRect().top),
  histograms: [...document.querySelectorAll("figure .side-b")].map(outline => outline.getBBox().height),
};
document.body.textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture
def page(tmp_path):
    a, b = (write(tmp_path / f"{on}.h5", op("x", VALUES), op(NAME, VALUES + on * 9, "x"),
                  op("y", VALUES + on * 10, NAME), op("z", VALUES + on * 1e-5, "x"), op(NAME * (on + 2), VALUES, "x"))
            for on in (0, 1))
    compare(a, b, "--html", tmp_path / "page.html")
    return tmp_path / "page.html"


def test_the_page_refers_to_nothing_outside(page):
    assert not re.search(r'<img|<link|src="|href="[^#]|url\(|https?:', page.read_text("utf-8"))


def test_the_page_draws_and_sorts_in_chromium(page, tmp_path):
    seen = read_in_chromium(page, READER, tmp_path)

    assert (seen["title"], seen["images"], seen["loaded"]) == ("tf-ascend compare", 0, 0)
    assert seen["first"] == ["x:0", f"{NAME}:0", "y:0", "z:0"]
    assert seen["down"] == ["y:0", f"{NAME}:0", "z:0", "x:0"] == seen["up"][::-1]
    assert seen["byName"][:3] == ["z:0", "y:0", "x:0"]
    exact, wrong, _, close = seen["heights"]
    assert wrong < close < exact
    assert len(seen["histograms"]) == 3 and min(seen["histograms"]) > 0
