"""Each job's report, rendered by Chromium."""

import shutil

import pytest
import segmill
from helpers import create_frame
from playwright.sync_api import sync_playwright
from segmill.datasets.meters import generate_meters

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
VIEWPORT_WIDTH_BY_MEDIA = {"screen": 375, "print": 718}  # a phone, and a printed page
MAX_REPORT_BYTES = 3 << 20
MIN_TEXT_HEIGHT_PIXELS = 4
TEXT_HEIGHTS_SCRIPT = """() => [...document.querySelectorAll('svg text, td, li')]
    .map(element => element.getBoundingClientRect())
    .filter(box => box.width)
    .map(box => box.height)"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        executable_path = shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=executable_path, args=OFFLINE_FLAGS)


@pytest.mark.parametrize(
    ("job", "options", "expected_chart_count"),
    [
        ("value", {"higher": "yearly_bill,night_share", "lower": "arrears"}, 2),
        ("segment", {"k": "auto", "method": "som", "features": "yearly_kwh,night_share"}, 8),
        ("segment", {"k": 200, "language": "zh", "labels": {"arrears": "<img src=x>"}}, 1),
        ("churn", {"label": "left"}, 8),
        ("load", {"k": 6}, 20),
    ],
)
def test_report_renders_offline_and_fits_phone_and_print_widths(
    spark, browser, power_customers, car_owners, tmp_path, job, options, expected_chart_count
):
    tables = {"churn": car_owners, "load": generate_meters(500, 14, 24).to_daily_rows()}
    frame = create_frame(spark, tables.get(job, power_customers))
    result = getattr(segmill, job)(frame, id=frame.columns[0], **options)
    report_path = tmp_path / "report.html"
    report_path.write_text(result.html(), "utf-8")
    assert report_path.stat().st_size < MAX_REPORT_BYTES

    page, console_messages, requested_urls = browser.new_page(), [], []
    page.on("console", lambda message: console_messages.append(message.text))
    page.on("pageerror", lambda error: console_messages.append(error))
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(report_path.as_uri())
    assert (console_messages, requested_urls) == ([], [report_path.as_uri()])
    assert page.locator("img").count() == 0

    charts = page.locator("figure > svg").all()
    assert len(charts) == expected_chart_count
    for chart in charts:
        assert chart.bounding_box()["height"] > 80
        assert chart.locator("path, image").count() > 1
    for media, width in VIEWPORT_WIDTH_BY_MEDIA.items():
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert min(page.evaluate(TEXT_HEIGHTS_SCRIPT), default=0) >= MIN_TEXT_HEIGHT_PIXELS
