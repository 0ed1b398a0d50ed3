"""Pictures in prompts and responses: their size on the page, and zoom by click, touch and keys."""

import base64
import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from annotations.models import Judgment
from support.rows import row

pytestmark = pytest.mark.browser


def with_picture(role, text, size, colour):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": role, "content": parts}]


PICTURED = row(
    prompt=with_picture("user", "Redraw this.", (2000, 1000), "red"),
    response_a=with_picture("assistant", "Taller.", (600, 1800), "green"),
    response_b=with_picture("assistant", "Smaller.", (64, 64), "blue"),
)


def width(page):
    return page.locator("#zoom img").bounding_box()["width"]


@pytest.mark.parametrize("phone", [False, True])
def test_pictures_fit_keep_their_shape_and_stay_in_every_view(annotator_page, load, check_page, phone):
    load([PICTURED])
    page = annotator_page(phone=phone, color_scheme="dark" if phone else "light")
    for view in ("Diff", "Formatted"):
        page.get_by_label(view).check()
        boxes = [image.bounding_box() for image in page.locator(".picture img").all()]
        assert sorted(box["width"] / box["height"] for box in boxes) == pytest.approx([1 / 3, 1, 2], rel=0.02)
        assert max(box["height"] for box in boxes) <= 0.4 * page.viewport_size["height"]
        assert min(box["width"] for box in boxes) == 64
        expect(page.get_by_text("Redraw this.").locator("visible=true")).to_have_count(1)
        check_page(page)


def test_zoom_by_keys_and_click_on_the_first_task_that_has_a_picture(annotator_page, load, press, check_page):
    load([row(1)])
    page = annotator_page()
    load([PICTURED])
    press(page, "4")
    page.keyboard.press("z")
    expect(page.get_by_role("dialog", name="Prompt: picture 1 of 3")).to_be_visible()
    expect(page.locator("#zoom output")).to_have_text("100%")
    check_page(page)
    page.keyboard.type("++-1s")
    assert width(page) == 1.5 * 1440
    before = page.locator(".stage").evaluate("stage => stage.scrollLeft")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".stage")).not_to_have_js_property("scrollLeft", before)
    page.keyboard.press("p")
    expect(page.get_by_role("dialog", name="Response B: picture 3 of 3")).to_be_visible()
    page.keyboard.press("z")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert Judgment.objects.count() == 1
    link = page.locator(".picture").first
    link.click()
    expect(page.locator("#zoom img")).to_have_css("width", "1440px")
    page.mouse.click(360, 450)
    box = page.locator("#zoom img").bounding_box()
    assert (box["width"], (360 - box["x"]) / box["width"]) == pytest.approx((3600, 0.25), rel=0.01)
    page.keyboard.press("Escape")
    expect(link).to_be_focused()


def test_zoom_by_touch(annotator_page, load, touch, check_page):
    load([PICTURED])
    page = annotator_page(phone=True, has_touch=True, is_mobile=True, color_scheme="dark")
    page.locator(".picture").first.tap()
    expect(page.locator("#zoom img")).to_have_css("width", "360px")
    touch(page, *([(180 - gap, 420), (180 + gap, 420)] for gap in range(30, 170, 10)))
    assert width(page) > 2 * 360
    assert page.evaluate("visualViewport.scale") == 1
    check_page(page)
    page.get_by_role("button", name="Close").tap()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_without_javascript_a_picture_opens_on_its_own(annotator_page, load):
    load([PICTURED])
    page = annotator_page(java_script_enabled=False)
    opened = page.request.get(page.get_by_role("link", name="Picture 1").first.get_attribute("href"))
    assert Image.open(io.BytesIO(opened.body())).size == (2000, 1000)
