"""One service and one Chromium for all the tests that need a browser, and a client for the rest."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import sync_playwright

import cat_engine as cat
from cat_engine.server.app import app_for
from cat_engine.server.service import Service, offered
from cat_engine.store.invitations import Invitations, Site
from simulations import services
from tests.browser import kit
from tests.databases import db, postgres  # noqa: F401
from tests.support import need

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "color_scheme": "dark"},
    # What a window of 640 by 512 has room for at 200%, or one of 1280 at 400%.
    "zoomed": {"viewport": {"width": 320, "height": 256}},
    "for a false clock": {"viewport": {"width": 800, "height": 600}},
}
_QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-quic"),
    # These only save time.
    *("--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,RenderDocument"),
]


class Server:
    """`cat-engine serve` as a process, which can be killed and started again on its port."""

    def __init__(self, folder):
        self.log, self.db, self._port = folder / "log", folder / "sessions.db", 0
        self._bank, self._people = folder / "plain.csv", itertools.count(1)
        cat.save_bank(kit.plain().bank, self._bank)
        self.store = cat.open_store(self.db)
        self.start()

    def start(self):
        options = "--bank", self._bank, "--db", self.db, "--port", str(self._port)
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "cat_engine", "serve", *options],
                env={**os.environ, "CAT_ENGINE_CREDENTIAL": kit.CREDENTIAL},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.address = self._process.stdout.readline().removeprefix("Serving on ").strip()
        assert self.address, self.log.read_text()
        self._port = int(self.address.rpartition(":")[2])
        services.wait_for(lambda: services._is_healthy(self.address))

    def kill(self):
        self._process.kill()
        self._process.communicate()

    def invite(self, test, name=None, **terms):
        """A new person's name and link."""
        cat.publish_test(self.store, test)
        name = name or f"Pupil {next(self._people)}"
        invited = cat.invite(self.store, {"name": [name]}, bank=test.bank.name, **terms)
        return name, invited.links[name]

    def session(self, name):
        [summary] = self.store.sessions(candidate=name)
        return self.store.load(summary.id)

    def choices(self, name):
        return [answer.choice for answer in self.session(name).answers().values()]


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("service"))
    yield running
    running.kill()
    running.store.close()


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, no other test can start an event loop."""
    need(program := shutil.which("chromium"), "Chromium (apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


class Profile:
    """A browser profile that notes what its pages must not do. Its tabs are used again, since
    opening one costs more than most tests."""

    def __init__(self, browser, address, screen):
        self.faults, self._address, self._free, self._used = [], address, [], []
        self._context = browser.new_context(**SCREENS[screen])
        self._context.set_default_timeout(60_000)
        self._context.on("request", self._note_request)
        self._context.on("console", self._note_message)
        self._context.on("weberror", lambda error: self.faults.append(error.error.message))

    def open(self, url):
        self._used.append(page := self._free.pop() if self._free else self._context.new_page())
        page.goto(url)
        return kit.Tab(page)

    def reset(self):
        if self._used:
            self._context.set_offline(False)
            self._context.clear_cookies()
        while self._used:
            self._free.append(self._used.pop())

    def _note_request(self, request):
        if not request.url.startswith(self._address) or request.headers.get("referer"):
            self.faults.append(f"{request.url} from {request.headers.get('referer')}")

    def _note_message(self, message):
        # A picture that is opened by itself is meant to have its script refused.
        if "Content Security Policy" in message.text and "picture=" not in message.page.url:
            self.faults.append(message.text)


@pytest.fixture(scope="module")
def profiles():
    return {}


@pytest.fixture
def open_tab(browser, server, profiles):
    """Opens addresses, and fails a test whose pages misbehave."""

    def opened(url, screen="desktop"):
        if screen not in profiles:
            profiles[screen] = Profile(browser, server.address, screen)
        return profiles[screen].open(url)

    yield opened
    faults = []
    for profile in profiles.values():
        profile.reset()
        faults, profile.faults = faults + profile.faults, []
    assert not faults


@pytest.fixture(scope="session")
def web_app():
    return app_for(None)


@pytest.fixture
def serve(web_app, tmp_path):
    """Offers tests as `cat-engine serve` does, in this process, and returns a `kit.Client`."""
    opened = []

    def offering(*tests, db=tmp_path / "sessions.db"):  # noqa: F811
        opened.append(store := cat.open_store(db))
        store.tokens.set_credential(kit.CREDENTIAL)
        names = offered(store, tests or [kit.plain()])
        Invitations(store.database).set_site(Site(address="http://testserver", tests=names))
        web_app.state.service = Service(lambda: store, names)
        return kit.Client(TestClient(web_app), store)

    yield offering
    for store in opened:
        store.close()
