"""Drive the page in headless Chromium. Every test also fails on a console error, a dialog or a request."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

import w2vcli
from tests.maps.browser import find_chromium, launch_chromium, open_map
from tests.maps.pages import make_records, save_topic_model

MARKUP = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--<script>", "$$x$$ $title &lt;"]
# Records the labels of the latest frame, which a canvas does not expose.
LABEL_RECORDER = """{
  const { fillText, scale } = CanvasRenderingContext2D.prototype;
  Object.assign(CanvasRenderingContext2D.prototype, {
    scale(...factors) { if (this.canvas.id === "overlay") window.labels = {}; scale.apply(this, factors); },
    fillText(text, x, y) { window.labels[text] = [x, y]; fillText.call(this, text, x, y); },
  });
}"""
RENDERER_OVERRIDE = """{
  const { getParameter } = WebGLRenderingContext.prototype;
  WebGLRenderingContext.prototype.getParameter = function (name) {
    return name === 0x9246 ? "%s" : getParameter.call(this, name);  // UNMASKED_RENDERER_WEBGL
  };
}"""


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, request):
    options = {"viewport": {"width": 900, "height": 600}} | getattr(request, "param", {})
    page, problems = browser.new_page(reduced_motion="reduce", **options), []
    page.add_init_script(LABEL_RECORDER)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.endswith("/map.html") or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def vectors():
    save_topic_model(extra_words=[*MARKUP, "一带_一路"])
    return w2vcli.load()


def show_map(page, vectors, fragment="", **options):
    vectors.map("map.html", k=3, **options)
    open_map(page, Path("map.html"), fragment)


def search_text(page, text):
    page.locator("#search").fill(text)
    page.locator("#search").press("Enter")


def get_label_position(page, label):
    x, y = page.wait_for_function("(label) => labels[label]", arg=label).json_value()
    box = page.locator("#map").bounding_box()
    return box["x"] + x, box["y"] + y


def test_search_click_walk_and_back(page, vectors):
    show_map(page, vectors)
    selected = page.locator("#selected-text")
    page.mouse.click(*get_label_position(page, "科学0"))
    expect(selected).to_have_text("科学0")
    search_text(page, "ＭUSIC1")
    expect(selected).to_have_text("music1")
    neighbours = vectors.similar("music1")
    expect(page.locator("#neighbours .name")).to_have_text([word for word, _ in neighbours])
    expect(page.locator("#neighbours .value")).to_have_text([f"{score:.3f}" for _, score in neighbours])
    page.wait_for_function("(word) => word in labels", arg=neighbours[0].word)
    page.locator("#neighbours button").first.click()
    expect(selected).to_have_text(neighbours[0].word)
    for expected in "music1", "科学0":
        page.go_back()
        expect(selected).to_have_text(expected)
    page.go_back()
    expect(selected).to_be_hidden()


def test_an_input_method_keeps_its_keys_and_a_link_names_a_word(page, vectors):
    show_map(page, vectors, "#sport3")
    expect(page.locator("#selected-text")).to_have_text("sport3")
    page.keyboard.press("/")
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "mu", "selectionStart": 2, "selectionEnd": 2})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    session.send("Input.imeSetComposition", {"text": "yidai", "selectionStart": 5, "selectionEnd": 5})
    expect(page.locator("#dropdown")).to_be_hidden()
    expect(page.locator("#selected-text")).to_have_text("sport3")
    session.send("Input.insertText", {"text": "一带一路"})
    page.get_by_role("option", name="一带_一路").click()
    expect(page.locator("#selected-text")).to_have_text("一带_一路")
    search_text(page, "absent")
    expect(page.locator("#match-count")).to_have_text("No word on this map matches.")


def test_the_legend_filters_and_the_keyboard_reaches_everything(page, vectors):
    show_map(page, vectors, labels={"music1": "art", "music2": "art", "sport1": "games"})
    expect(page.locator("#legend .name")).to_have_text(["art", "games", "(none)"])
    page.get_by_role("button", name="art").press("Enter")
    expect(page.locator("#summary")).to_have_text("2 of 65 words shown")
    page.wait_for_function("Object.keys(labels).sort().join() === 'music1,music2'")
    page.get_by_role("button", name="games").press("Space")
    expect(page.locator("#summary")).to_have_text("3 of 65 words shown")
    page.go_back()
    expect(page.locator("#legend [aria-pressed=true] .name")).to_have_text(["art"])
    page.locator("#map").press("Enter")
    expect(page.locator("#selected-text")).to_contain_text("music")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.locator("#neighbours button").first).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#selection")).to_be_hidden()
    page.get_by_label("Colour by").select_option("cluster")
    expect(page.locator("#legend .name")).to_have_text([cluster.name for cluster in vectors.cluster(3)])


def test_dragging_pans_and_the_wheel_reveals_labels(page, vectors):
    show_map(page, vectors)
    x, y = get_label_position(page, "科学0")
    page.mouse.move(600, 300)
    page.mouse.down()
    page.mouse.move(630, 320, steps=3)
    page.mouse.up()
    page.wait_for_function("(y) => Math.abs(labels['科学0'][1] - y) < 2", arg=y + 20)
    expect(page.locator("#selection")).to_be_hidden()
    initial_labels = page.evaluate("Object.keys(labels)")
    page.mouse.move(x + 30, y + 20)
    page.mouse.wheel(0, -300)
    page.wait_for_function("(old) => Object.keys(labels).some((label) => !old.includes(label))", arg=initial_labels)


def test_markup_in_words_shows_as_typed(page, vectors):
    show_map(page, vectors, labels=dict(zip(MARKUP, MARKUP, strict=True)))
    expect(page.locator("#legend .name")).to_have_text([*MARKUP, "(none)"])
    for word in MARKUP:
        search_text(page, word)
        expect(page.locator("#selected-text")).to_have_text(word)
    expect(page.locator("img")).to_have_count(0)


def test_a_record_shows_its_text_and_columns_on_hover(page, vectors):
    text = f"music1 {MARKUP[0]}"
    records = [record | {MARKUP[1]: MARKUP[1]} for record in [{"text": text, "topic": MARKUP[2]}, *make_records(20)]]
    show_map(page, vectors, "#0", corpus=records, field="text", color_by="topic", keep_columns=[MARKUP[1]])
    box = page.locator("#map").bounding_box()
    page.wait_for_function("Object.keys(labels)[0].startsWith('music1 <')")
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator("#tooltip p")).to_have_text(text)
    expect(page.locator("#tooltip :is(dt, dd)")).to_contain_text([MARKUP[1], MARKUP[1], "topic", MARKUP[2]])
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize(
    "page", [{"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}], indirect=True
)
def test_a_phone_shows_the_whole_page_and_selects_by_touch(page, vectors):
    show_map(page, vectors)
    page.touchscreen.tap(*get_label_position(page, "科学0"))
    expect(page.locator("#selected-text")).to_have_text("科学0")
    expect(page.locator("#neighbours button").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#map").bounding_box()["height"] > 300
    get_span = "Bokeh.index.roots[0].model.x_range.span"
    span, session = page.evaluate(get_span), page.context.new_cdp_session(page)
    for event, distance in ("touchStart", 20), ("touchMove", 40), ("touchMove", 60), ("touchMove", 90):
        touches = [{"x": 180 + side * distance, "y": 200, "id": side + 1} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": touches})
    assert page.evaluate(get_span) < span


@pytest.mark.parametrize("has_gpu", [False, True])
def test_each_renderer_draws_the_points_and_then_idles(page, vectors, has_gpu):
    page.add_init_script(RENDERER_OVERRIDE % ("GPU" if has_gpu else "SwiftShader"))
    show_map(page, vectors)
    assert page.evaluate("Bokeh.index.roots[0].canvas_view.webgl !== null") == has_gpu
    pixels = page.evaluate(
        "Bokeh.index.roots[0].canvas_view.primary.ctx.getImageData(0, 0, 560, 600).data.filter(Boolean).length"
    )
    assert pixels > 1000
    repaint_count = page.evaluate(
        """async () => {
          let count = 0;
          Bokeh.index.roots[0].repainted.connect(() => count++);
          for (let frame = 0; frame < 20; frame++) await new Promise(requestAnimationFrame);
          return count;
        }"""
    )
    assert repaint_count < 4


def test_the_page_works_in_a_notebook_frame_with_one_word(page, vectors):
    Path("map.html").write_text(f'<meta charset="utf-8">{vectors.map(n=1)._repr_html_()}')
    page.goto(Path("map.html").resolve().as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("#map[aria-busy=false]").wait_for()
    search_text(frame, "科学")
    expect(frame.locator("#selected-text")).to_have_text("科学0")
    page.evaluate("history.back()")
    expect(frame.locator("#selected-text")).to_be_hidden()


def test_the_policy_forbids_requests(browser, vectors):
    Path("other.js").write_text("window.isLoaded = true")
    show_map(page := browser.new_page(), vectors, n=5)
    directive = page.evaluate(
        """new Promise((resolve) => {
          document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
          document.head.append(Object.assign(document.createElement("script"), { src: "other.js" }));
        })"""
    )
    assert (directive, page.evaluate("window.isLoaded")) == ("script-src-elem", None)
    page.close()
