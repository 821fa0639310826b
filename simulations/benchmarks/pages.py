"""The candidate's pages: the weight of the first, and the wait for an item while 200 people test.

One worker serves the practice test from SQLite. Each of the crowd thinks for 2 to 10 seconds, marks
an option, and confirms it half a second later: several times as fast as real candidates. They are
bare clients that send what the page's script sends. One more candidate is in Chromium, where the
wait runs from the click to the frame after the next item is in the page.
"""

import asyncio
import random
import re
import shutil
import tempfile
import time
from urllib.parse import urlencode, urlsplit

import numpy as np
from playwright.async_api import async_playwright

import cat_engine as cat
from simulations import services
from simulations.benchmarks.harness import Row

CROWD, SECONDS, THINKING = 200, 30, (2, 10)
TARGET_SECONDS, TARGET_BYTES = 0.1, 100_000
SLOW_PHONE = 1.6e6 / 8
"""Bytes a second."""

_NEXT_ITEM = """() => new Promise((done) => {
  const start = performance.now();
  new MutationObserver((_, watcher) => {
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
  }).observe(document.body, { childList: true });
  document.querySelector("button.main").click();
})"""
_WEIGHT = """() => performance.getEntries().reduce((sum, e) => sum + (e.transferSize ?? 0), 0)"""


async def candidate(link, luck, until, waits):
    url = urlsplit(link)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)

    async def post(**fields):
        body = urlencode({"attempt": 1, **fields})
        head = f"POST {url.path} HTTP/1.1\r\nHost: localhost\r\nX-Page: 1\r\n"
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        reply = (await reader.readuntil(b"\r\n\r\n")).decode()
        if not reply.startswith("HTTP/1.1 20"):
            raise RuntimeError(reply)
        length = re.search(r"content-length: (\d+)", reply)
        return (await reader.readexactly(int(length[1]) if length else 0)).decode()

    await asyncio.sleep(luck.uniform(0, 5))
    await post(step="begin", at=0)
    for at in range(1, 15):
        await asyncio.sleep(luck.uniform(*THINKING))
        if time.monotonic() > until:
            break
        form = {"at": at, "entry": 1, "reply": luck.choice("ABCD")}
        await post(step="draft", **form)
        await asyncio.sleep(0.5)
        start = time.perf_counter()
        page = await post(step="answer", **form)
        waits.append(time.perf_counter() - start)
        if f"Question {at + 1} of" not in page:
            raise RuntimeError(page)
    writer.close()


async def measure(links):
    """The first page's bytes, the waits in Chromium, and those of the crowd."""
    async with async_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet
        )
        page = await browser.new_page()
        await page.goto(links.pop(), wait_until="networkidle")
        weight, seen, waits = await page.evaluate(_WEIGHT), [], []
        until = time.monotonic() + SECONDS
        crowd = [candidate(link, random.Random(n), until, waits) for n, link in enumerate(links)]
        crowd = asyncio.gather(*crowd)
        await asyncio.sleep(7)
        while time.monotonic() < until and len(seen) < 25:
            if asking := await page.locator("form.question").count():
                await page.get_by_role("radio").first.check()
            await asyncio.sleep(0.5)
            seconds = await page.evaluate(_NEXT_ITEM)
            seen += [seconds] * asking
        await crowd
    return weight, seen, waits


def rows():
    if not shutil.which("chromium"):
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        services.serving("--design", "practice", "--db", db := f"{folder}/pages.db") as service,
        cat.open_store(db) as store,
    ):
        roster = {"name": [f"Pupil {n}" for n in range(CROWD + 1)]}
        links = list(cat.invite(store, roster, url=service.address).links.values())
        weight, seen, waits = asyncio.run(measure(links))
    job = "pages: the first page at 1.6 Mbit/s, worked out from its size"
    size = f"{weight / 1000:.0f} kB with its style sheet, script and headers, uncompressed"
    yield Row(job, weight / SLOW_PHONE, "the target of 100 kB", TARGET_BYTES / SLOW_PHONE, size)
    for where, seconds in (("its page received", waits), ("drawn in Chromium", seen)):
        median, high = np.percentile(seconds, [50, 95])
        notes = (
            f"median {1000 * median:.0f} ms, longest {1000 * max(seconds):.0f} ms, of "
            f"{len(seconds)}; each thinks for {THINKING[0]} to {THINKING[1]} s"
        )
        job = f"pages: the next item among {CROWD} candidates, {where}, 95th percentile"
        yield Row(job, high, "the target", TARGET_SECONDS, notes)
