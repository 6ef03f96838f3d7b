import shutil

import pytest

import roomwise
from tests.report.corridor import HOSTILE, MappedCorridor


def rows(page, section):
    return page.locator(f"#{section} tr:has(td)").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


@pytest.fixture(scope="session")
def corridor_run(tiny, tmp_path_factory):
    """Of its 80 episodes, 20 are hit in the middle room and 10 run out of steps in the last."""
    folder = tmp_path_factory.mktemp("corridor") / "run"
    budgets = {"steps": 2000, "episodes": 80, "verify": {"per_leg": 2000, "crossings": 6000}}
    budgets["planner"] = {"episodes": 40, "steps": 10_000}
    roomwise.run(MappedCorridor(HOSTILE), folder, config=tiny, workers=1, progress=False, **budgets)
    return folder


@pytest.fixture
def corridor_copy(corridor_run, tmp_path):
    return shutil.copytree(corridor_run, tmp_path / "run")


@pytest.fixture
def synthesized(corridor_run, tmp_path):
    """Plans in another corridor, and gives the result."""

    def make(world, **options):
        options.setdefault("verify", {"crossings": 200})
        return roomwise.synthesize(world, corridor_run, tmp_path / "other", workers=1, progress=False, **options)

    return make


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a run's report. The test fails on any console message, error or request beyond the page itself."""
    page, faults, opened = browser.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(("data:", *opened)) or faults.append(request.url))

    def go(folder):
        opened.append((folder / "report.html").as_uri())
        page.goto(opened[-1])
        return page

    yield go
    page.close()
    assert faults == []
