"""Opens an audit's report in Chromium, saves pictures and a PDF of it beside the folder, and prints its faults."""

import json
import pathlib
import shutil
import sys

from playwright.sync_api import sync_playwright

audit = pathlib.Path(sys.argv[1]).resolve()
check = pathlib.Path(__file__).with_name("layout.js").read_text().split("export default ")[1]
faults, requests = [], []
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.goto((audit / "report.html").as_uri())
    # The last is the width of A4 within its margins.
    for name, width, media in [
        ("desktop", 1280, "screen"),
        ("tablet", 900, "screen"),
        ("phone", 360, "screen"),
        ("print", 680, "print"),
    ]:
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media=media)
        faults += [f"{name}: {fault}" for fault in page.evaluate(check)]
        page.screenshot(path=f"{audit}-{name}.png")
    page.pdf(path=f"{audit}.pdf", format="A4", margin=dict.fromkeys(["top", "right", "bottom", "left"], "15mm"))
    page.evaluate("document.querySelector('td').style.cssText = 'position: relative; left: 2000px'")
    is_sensitive = bool(page.evaluate(check))
    charts = page.locator("figure").count()
    browser.close()
print(json.dumps({"faults": faults[:20], "requests": len(requests), "is_sensitive": is_sensitive, "charts": charts}))
