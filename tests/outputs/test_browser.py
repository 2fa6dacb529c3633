import shutil
from copy import deepcopy

import pytest

pytestmark = pytest.mark.browser
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.mark.parametrize("width", [1280, 400])
def test_the_page_in_chromium(whole_report, tmp_path, width):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    report, hostile = deepcopy(whole_report), "<script>document.title='run'</script><img src=x>"
    report.runs[0].warnings.append(hostile)
    report.save(path := tmp_path / "report.html")

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_viewport_size({"width": width, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert "local" in page.inner_text(".banner h2")
        assert hostile in page.inner_text("body") and page.title() != "run"
        drawn = page.evaluate("[...document.images].map(image => [image.alt, image.naturalWidth])")
        assert len(drawn) >= 3 and all(size > 0 for _, size in drawn)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
