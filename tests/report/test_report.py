import re
import shutil
from pathlib import Path

import pytest

from tests.shapes import SMALL
from volfluid.scene.loader import bundled_scenes

NAME = "<script>alert(1)<\\script>"  # a file's name cannot hold the other slash


@pytest.mark.usefixtures("plots")
@pytest.mark.slow
def test_the_report_in_a_browser(command, page, tmp_path):
    shutil.copy(bundled_scenes()["dam_break"], tmp_path / f"{NAME}.toml")
    arguments = (
        *SMALL,
        "--size",
        "96x54",
        "--methods",
        "screen,raymarch",
        "-o",
        "a/<script>alert(1)</script>",
    )
    assert command("compare", f"{NAME}.toml", *arguments)[0] == 0
    moved = shutil.move(tmp_path / arguments[-1], tmp_path / "moved #1")
    page.goto((moved / "report.html").as_uri())
    assert page.inner_text("h1") == NAME
    assert page.inner_text("#command").startswith("volfluid compare . --methods screen,raymarch")
    page.wait_for_function("document.querySelector('video').videoWidth === 192")

    page.locator("#wipe").scroll_into_view_if_needed()
    box = page.locator("#wipe").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 5, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    assert 18 < float(page.evaluate("wipe.style.getPropertyValue('--at')")[:-1]) < 22

    page.fill("#frame", "6")
    assert page.get_attribute("#left-picture", "src") == "frames/screen/frame_0006.png"
    page.select_option("#right", "reference")
    assert page.get_attribute("#right-picture", "src") == "reference/frame_0005.png"
    page.wait_for_function(
        "[...document.images].every(image => image.complete && image.naturalWidth)"
    )

    assert page.evaluate("[...wipe.querySelectorAll('img')].map(i => i.naturalWidth)") == [96, 96]
    assert page.locator("[data-errors]").first.bounding_box()["width"] > 400
    assert page.inner_text("#scale").split() == ["0", "0.25", "0.5", "0.75", "1"]

    page.goto("about:blank")
    page.go_back()
    for side in ("left", "right"):
        chosen = page.locator(f"#{side} option:checked")
        assert page.inner_text(f"#{side}-label") == chosen.inner_text()
        assert page.get_attribute(f"#{side}-picture", "src").startswith(
            chosen.get_attribute("value")
        )

    assert re.match(r"raymarch is closest .* is fastest .* noise of", page.inner_text("#verdict"))
    assert {"FLIP\xa0↓", "SSIM\xa0↑"} <= set(page.locator("#scores th").all_inner_texts())
    for best in ("raymarch", "screen"):
        page.get_by_role("button", name="liquid FLIP").click()
        assert page.inner_text("#scores tbody td") == best
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.evaluate("scores.parentNode.scrollLeft = 9999")
    assert 0 <= page.locator("#scores tbody td").first.bounding_box()["x"] < 30
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 30)"

    assert not page.is_visible("#missing")
    alone = page.context.browser.new_page()  # whose console may report the missing files
    alone.goto(Path(shutil.copy(moved / "report.html", tmp_path)).as_uri())
    alone.wait_for_function("missing.size === 3")
    assert "compare.mp4, errors/, frames/" in alone.inner_text("#missing")
    assert (alone.is_visible("#wipe"), alone.is_visible("#scores")) == (False, True)
