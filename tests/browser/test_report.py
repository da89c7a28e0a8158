import shutil

import pytest
from playwright.sync_api import sync_playwright

from plansmith import Control
from plansmith.placement import Job


@pytest.mark.parametrize("width", [390, 1280])
def test_the_report_stands_alone_and_fits_the_window(root, tmp_path, width):
    job = Job.load(root / "examples/placement/ppo.yaml")
    control = Control(evaluations=50_000)
    answer = job.search(target="verl", plans=3, distinct_layouts=True, control=control)
    report = tmp_path / "report.html"
    report.write_text(answer.to_html(), encoding="utf-8")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 900})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())

        assert requests == [report.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        pictures = page.locator("svg").all()
        assert [picture.bounding_box()["height"] > 100 for picture in pictures] == [True] * 3
        assert page.locator("pre").inner_text() == answer.settings
        alternative = page.locator("details").last
        alternative.locator("summary").click()
        assert alternative.locator("table").is_visible()
