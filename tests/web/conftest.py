import pytest
from browsing import PATIENCE_MS, Server, Tabs, Window, program
from playwright.sync_api import expect, sync_playwright
from serving import scripted

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def shared_tabs():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield Tabs(browser)
        browser.close()


@pytest.fixture
def tabs(shared_tabs):
    yield shared_tabs
    assert not shared_tabs.give_back()


@pytest.fixture(scope="package")
def shared_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        server = Server(scripted(monkeypatch), tmp_path_factory.mktemp("workspace"))
    yield server
    server.stop()


@pytest.fixture
def server(shared_server):
    """In any image it finds the teeth 36 and 37, with Caries at 90%, another class at 60%, and Caries at 20%."""
    yield shared_server
    shared_server.clear()


@pytest.fixture
def serve(tmp_path):
    """Starts a server of another model."""
    servers = []
    yield lambda examiner: servers.append(Server(examiner, tmp_path / "workspace")) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture
def window(server, serve, tabs):
    """Opens a window, by default on ``server``. It is closed before the servers are."""

    def open_window(reader="Ada", on=server, size=None):
        page = tabs.take()
        if size:
            page.set_viewport_size(size)
        return Window(page, on, reader)

    return open_window


@pytest.fixture
def app(server, window):
    """Ada's window on a workspace of a.png and b.png, with the first open."""
    server.add("a.png", "b.png")
    return window()
