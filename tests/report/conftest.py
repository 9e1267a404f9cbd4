import pytest

from tests.report.browser import Tab, chromium


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, tmp_path):
    """Whatever a test does, the page must ask for nothing but itself, and log nothing."""
    tabs = []

    def open_page(page, **options):
        path = tmp_path / f"report-{len(tabs)}.html"
        path.write_text(page, encoding="utf-8")
        tabs.append(Tab(browser, path, **options))
        return tabs[-1]

    yield open_page
    for tab in tabs:
        tab.page.close()
        assert (set(tab.requests), tab.complaints) == ({tab.url}, [])
