"""Write a map, then time how it opens, pans and zooms in headless Chromium."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.measure import W2V, measure, print_header, print_row
from tests.maps.browser import launch_chromium, open_map

# Sends one pointer or wheel event per frame to the plot, and returns the milliseconds between the map's repaints.
_GESTURE_SCRIPT = """async (isZoom) => {
  let target = document.elementFromPoint(850, 400);
  while (target.shadowRoot) target = target.shadowRoot.elementFromPoint(850, 400);
  const getOptions = (step) => ({
    bubbles: true, composed: true, cancelable: true, isPrimary: true, pointerId: 1, pointerType: "mouse", buttons: 1,
    clientX: 850 + 250 * Math.sin(step / 15) * !isZoom, clientY: 400, deltaY: -12,
  });
  const times = [];
  const [{ repainted }, recordTime] = [Bokeh.index.roots[0], () => times.push(performance.now())];
  repainted.connect(recordTime);
  if (!isZoom) target.dispatchEvent(new PointerEvent("pointerdown", getOptions(0)));
  for (let step = 0; step < 90; step++) {
    target.dispatchEvent(new (isZoom ? WheelEvent : PointerEvent)(isZoom ? "wheel" : "pointermove", getOptions(step)));
    await new Promise(requestAnimationFrame);
  }
  repainted.disconnect(recordTime);
  if (!isZoom) target.dispatchEvent(new PointerEvent("pointerup", getOptions(90)));
  return times.slice(1).map((time, index) => time - times[index]);
}"""


def measure_page(path: Path) -> None:
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 820})
        start_time = time.perf_counter()
        open_map(page, path)
        page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
        print_row("opening", f"{time.perf_counter() - start_time:.2f} s")
        for name, is_zoom in ("pan", False), ("zoom", True), ("pan, zoomed in", False):
            before = page.screenshot()
            durations = page.evaluate(_GESTURE_SCRIPT, is_zoom)
            assert page.screenshot() != before, f"the gesture '{name}' did not move the map"
            slowest = statistics.quantiles(durations, n=20)[-1]
            print_row(name, f"{1000 / statistics.mean(durations):.0f} frames/s; 95% within {slowest:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model directory, or a map that is already written")
    parser.add_argument("-n", default="20000")
    options = parser.parse_args()
    print_header("step", "cost")
    with tempfile.TemporaryDirectory() as directory:
        path = options.model
        if path.is_dir():
            path = Path(directory, "map.html")
            cost = measure([*W2V, "map", "-m", options.model, "-n", options.n, "-o", path])
            print_row("writing", f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB of memory")
        print_row("size", f"{path.stat().st_size / 1e6:.1f} MB")
        measure_page(path)
