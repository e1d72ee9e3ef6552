// The map page. BokehJS draws the points, and pans and zooms them; the labels are on a canvas above its plot.
// Corpus text enters the page only through textContent and fillText, so it is never parsed as markup.

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const { texts, ids, x: xs, y: ys, legends } = data;
const allPoints = texts.map((_, point) => point);
const clusters = legends.at(-1);
const isRecordMap = data.noun === "record";
const [mapElement, overlay, searchBox, tooltip] = ["map", "overlay", "search", "tooltip"].map(getElement);
const context = overlay.getContext("2d");

const FONT_FAMILY = getComputedStyle(document.body).fontFamily;
const [BACKGROUND, TEXT_COLOUR, FILTERED_COLOUR] = ["#fbfbf9", "#1d2430", "#e4e5e6"];
const MAX_ZOOM = 400;
const MAX_RESULTS = 50;
const MAX_MOVING_POINTS = 2000;
const MAX_LABEL_PIXELS = 170;
const GRID_PIXELS = 6;
const ANIMATION_MILLISECONDS = 400;

/** One step of the history: the selected point, the legend's index, and its chosen groups (none shows all). */
let state = { selected: null, legend: 0, groups: [] };
/** The centre in data coordinates, and pixels per data unit. */
let view;
let [width, height] = [mapElement.clientWidth, mapElement.clientHeight];
let [visiblePoints, palette, labelLayout, hovered, animation] = [allPoints, [], null, null, 0];

const formatCount = (count) => count.toLocaleString("en");
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const getQuantile = (values, fraction) => Float64Array.from(values).sort()[Math.round(fraction * (values.length - 1))];
const getColours = (point) => palette[legends[state.legend].groups[point]];
const toScreen = (point) => [
  width / 2 + (xs[point] - view.x) * view.scale,
  height / 2 - (ys[point] - view.y) * view.scale,
];

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Colours

/** Return a fill and a text colour for each group. BokehJS cannot parse OKLCH, so a canvas converts the fills. */
function createPalette({ names, colour_count: count, is_ordered: isOrdered }) {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  return names.map((_, group) => {
    const position = group / Math.max(1, count - 1);
    const hue = isOrdered ? 95 + 210 * position : 255 + group * (count <= 12 ? 360 / count : 137.508);
    const lightness = isOrdered ? 0.84 - 0.46 * position : [0.62, 0.76, 0.69][group % (count <= 12 ? 2 : 3)];
    pixel.fillStyle = group < count ? `oklch(${lightness} 0.15 ${hue})` : "#c2c5ca";
    pixel.fillRect(0, 0, 1, 1);
    const fill = `rgb(${pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join()})`;
    return { fill, text: group < count ? `oklch(0.38 0.09 ${hue})` : "#626b7a" };
  });
}

// The plot and its view

// WebGL that is emulated on the CPU is several times slower than a plain canvas.
const webgl = document.createElement("canvas").getContext("webgl", { failIfMajorPerformanceCaveat: true });
const rendererInfo = webgl?.getExtension("WEBGL_debug_renderer_info");
const hasGpu =
  rendererInfo && !/SwiftShader|llvmpipe|Basic Render/.test(webgl.getParameter(rendererInfo.UNMASKED_RENDERER_WEBGL));
const source = new Bokeh.ColumnDataSource({ data: { x: [], y: [], colour: [] } });
const [xRange, yRange] = [0, 1].map(() => new Bokeh.Range1d({ start: 0, end: 1 }));
const zoomTool = new Bokeh.WheelZoomTool({ speed: 1 / 400 });
const plot = Bokeh.Plotting.figure({
  x_range: xRange,
  y_range: yRange,
  x_axis_type: null,
  y_axis_type: null,
  tools: [new Bokeh.PanTool(), zoomTool],
  active_scroll: zoomTool,
  toolbar_location: null,
  context_menu: null,
  sizing_mode: "stretch_both",
  min_border: 0,
  outline_line_color: null,
  background_fill_color: null,
  border_fill_color: null,
  output_backend: hasGpu ? "webgl" : "canvas",
  // Without WebGL, a moving map shows a sample of its points.
  lod_threshold: MAX_MOVING_POINTS,
  lod_factor: Math.ceil(texts.length / MAX_MOVING_POINTS),
  lod_interval: 150,
  lod_timeout: 200,
});
const { glyph } = plot.scatter(
  { field: "x" },
  { field: "y" },
  { source, fill_color: { field: "colour" }, fill_alpha: 0.7, line_color: null },
);

/** Return the view that shows `points`, except for the fraction `trim` of them at each side. */
function fitView(points, trim = 0) {
  const [[left, right], [bottom, top]] = [xs, ys].map((axis) =>
    [trim, 1 - trim].map((fraction) =>
      getQuantile(
        points.map((point) => axis[point]),
        fraction,
      ),
    ),
  );
  const fill = points.length < 200 || trim ? 0.75 : 0.94;
  const scale = fill * Math.min(width / (right - left || 1), height / (top - bottom || 1));
  return { x: (left + right) / 2, y: (bottom + top) / 2, scale };
}

/** Return the view that centres `point`, with most of its neighbours around it. */
function focusView(point) {
  const distances = data.neighbours[point].map((other) => Math.hypot(xs[other] - xs[point], ys[other] - ys[point]));
  const scale = (0.36 * Math.min(width, height)) / (getQuantile(distances, 0.7) || 1);
  return {
    x: xs[point],
    y: ys[point],
    scale: clamp(scale, homeView.scale, (homeView.scale * Math.sqrt(texts.length)) / 4),
  };
}

function setView({ x, y, scale }) {
  view = { x, y, scale: clamp(scale, homeView.scale / 2, homeView.scale * MAX_ZOOM) };
  xRange.setv({ start: x - width / 2 / view.scale, end: x + width / 2 / view.scale });
  yRange.setv({ start: y - height / 2 / view.scale, end: y + height / 2 / view.scale });
}

function animateView(target) {
  cancelAnimationFrame(animation);
  if (target === view) return;
  const [start, startTime] = [view, performance.now()];
  const duration = matchMedia("(prefers-reduced-motion)").matches ? 0 : ANIMATION_MILLISECONDS;
  const drawFrame = () => {
    const progress = duration ? Math.min(1, (performance.now() - startTime) / duration) : 1;
    const interpolate = (from, to) => from + (to - from) * (1 - (1 - progress) ** 3);
    setView({
      x: interpolate(start.x, target.x),
      y: interpolate(start.y, target.y),
      scale: 1 / interpolate(1 / start.scale, 1 / target.scale),
    });
    if (progress === 1) return;
    plot.document?.interactive_start(plot);
    animation = requestAnimationFrame(drawFrame);
  };
  drawFrame();
}

/** Read the view that BokehJS has just painted, and draw the labels for it. */
function handleRepaint() {
  if (width !== mapElement.clientWidth || height !== mapElement.clientHeight) return handleResize();
  view = {
    x: (xRange.start + xRange.end) / 2,
    y: (yRange.start + yRange.end) / 2,
    scale: width / (xRange.end - xRange.start),
  };
  if (view.scale < homeView.scale / 2.01 || view.scale > homeView.scale * MAX_ZOOM * 1.01) setView(view);
  const spacing = (Math.sqrt((width * height) / texts.length) * view.scale) / homeView.scale;
  const size = Math.round(clamp(1.35 * Math.sqrt(spacing), 2, 8));
  if (glyph.size.value !== size) glyph.size = { value: size }; // an assignment causes another repaint
  drawOverlay();
}

function handleResize() {
  const zoom = view.scale / homeView.scale;
  [width, height] = [mapElement.clientWidth, mapElement.clientHeight];
  if (!width || !height) return;
  [homeView, labelLayout] = [fitView(allPoints), null];
  setView({ ...view, scale: zoom * homeView.scale });
}

// Labels

const regions = data.regions.map(({ words, anchor }) => ({
  words,
  anchor,
  target: isRecordMap ? anchor : texts.indexOf(words[0]),
}));
const labelCache = new Map();

/** Return `text` on one line, shortened to `maxWidth` pixels in `font`, and its width. */
function measureLabel(text, font, maxWidth) {
  const key = `${font} ${text}`;
  if (!labelCache.has(key)) {
    context.font = font;
    const characters = [...text.slice(0, 80).replaceAll(/\s+/g, " ")];
    const length = Math.floor((characters.length * maxWidth) / context.measureText(characters.join("")).width);
    const label = length < characters.length ? `${characters.slice(0, length - 1).join("")}…` : characters.join("");
    labelCache.set(key, [label, context.measureText(label).width]);
  }
  return labelCache.get(key);
}

/** Place labels by priority wherever they overlap no other. The area exceeds the view, so a pan rarely changes them. */
function layOutLabels() {
  const margin = 240;
  const [columnCount, rowCount] = [width, height].map((size) => Math.ceil((size + 2 * margin) / GRID_PIXELS));
  const occupied = new Uint8Array(columnCount * rowCount);
  const [labels, labelled] = [[], new Set()];
  const toCell = (pixels) => Math.floor((pixels + margin) / GRID_PIXELS);

  function reserveBox(left, top, right, bottom) {
    const [firstColumn, firstRow, lastColumn, lastRow] = [left, top, right, bottom].map(toCell);
    if (firstColumn < 0 || firstRow < 0 || lastColumn >= columnCount || lastRow >= rowCount) return false;
    for (let row = firstRow; row <= lastRow; row++) {
      for (let column = firstColumn; column <= lastColumn; column++)
        if (occupied[row * columnCount + column]) return false;
    }
    for (let row = firstRow; row <= lastRow; row++)
      occupied.fill(1, row * columnCount + firstColumn, row * columnCount + lastColumn + 1);
    return true;
  }

  /** Try each of `offsets` from `point`, in units of half the label's size plus `gap`. A click selects `target`. */
  function placeLabel(point, text, { size, weight, colour, padding, gap, offsets, target = point }) {
    const [x, y] = toScreen(point);
    const font = `${weight} ${size}px ${FONT_FAMILY}`;
    const [label, labelWidth] = measureLabel(text, font, MAX_LABEL_PIXELS * (size / 12));
    for (const [stepX, stepY] of offsets) {
      const [dx, dy] = [stepX * (labelWidth / 2 + gap), stepY * (size / 2 + gap)];
      const [halfWidth, halfHeight] = [labelWidth / 2 + padding, size / 2 + padding];
      const isCutOff =
        offsets.length > 1 && x > 0 && x < width && Math.abs(x + dx - width / 2) > (width - labelWidth) / 2;
      if (isCutOff || !reserveBox(x + dx - halfWidth, y + dy - halfHeight, x + dx + halfWidth, y + dy + halfHeight))
        continue;
      labels.push({ point, target, label, font, colour, dx, dy, halfWidth: labelWidth / 2, halfHeight: size / 2 });
      labelled.add(target);
      return;
    }
  }

  const around = [
    [0, -1],
    [1, 0],
    [-1, 0],
    [0, 1],
    [1, -1],
    [-1, -1],
    [1, 1],
    [-1, 1],
  ];
  const hasSelection = state.selected !== null;
  if (hasSelection) {
    const style = { weight: 700, colour: TEXT_COLOUR, padding: 1, offsets: around };
    const marked = [state.selected, ...data.neighbours[state.selected]];
    for (const [x, y] of marked.map(toScreen)) reserveBox(x - 2, y - 2, x + 2, y + 2);
    const offsets = [...around, [0, -2], [0, 2], [0, -3]];
    placeLabel(state.selected, texts[state.selected], { ...style, size: isRecordMap ? 14 : 18, gap: 12, offsets });
    for (const point of marked.slice(1))
      placeLabel(point, texts[point], { ...style, size: isRecordMap ? 12 : 14, gap: 11 });
  }
  const isOverview = !state.groups.length && view.scale < homeView.scale * 2 && texts.length >= 200;
  for (const { words, anchor, target } of isOverview ? regions : []) {
    const style = { size: width < 500 ? 13 : 15, weight: 700, padding: 4, gap: 0, target };
    const name = words.slice(0, isRecordMap && width >= 500 ? 2 : 1).join(" · ");
    if (name)
      placeLabel(anchor, name, { ...style, colour: getColours(anchor).text, offsets: [[0, 0], around[0], around[3]] });
  }
  // A record's text is long, so it would hide the overview.
  const padding = isRecordMap || isOverview ? 11 : 4;
  for (const point of isOverview && isRecordMap ? [] : visiblePoints) {
    const [x, y] = toScreen(point);
    const column = toCell(x);
    if (
      column < 0 ||
      column >= columnCount ||
      occupied[toCell(y - 11) * columnCount + column] !== 0 ||
      labelled.has(point)
    )
      continue;
    const colour = hasSelection && !isOverview ? "#6b7380" : getColours(point).text;
    placeLabel(point, texts[point], { size: 12, weight: 400, colour, padding, gap: 5, offsets: [around[0]] });
  }
  return { labels, view, margin };
}

function drawMarker(point, radius) {
  context.beginPath();
  context.arc(...toScreen(point), radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: getColours(point).fill, strokeStyle: TEXT_COLOUR, lineWidth: 1.5 });
  context.fill();
  context.stroke();
}

function drawOverlay() {
  const shift = labelLayout && Math.hypot(view.x - labelLayout.view.x, view.y - labelLayout.view.y) * view.scale;
  if (!labelLayout || shift > labelLayout.margin || Math.abs(view.scale / labelLayout.view.scale - 1) > 1e-6)
    labelLayout = layOutLabels();
  const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  if (overlay.width !== size.width || overlay.height !== size.height) Object.assign(overlay, size);
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  if (state.selected !== null) {
    context.strokeStyle = `${TEXT_COLOUR}44`;
    for (const point of data.neighbours[state.selected]) {
      context.moveTo(...toScreen(state.selected));
      context.lineTo(...toScreen(point));
    }
    context.stroke();
    for (const point of data.neighbours[state.selected]) drawMarker(point, 5);
    drawMarker(state.selected, 8);
  }
  if (hovered !== null) drawMarker(hovered, 7);
  Object.assign(context, {
    textAlign: "center",
    textBaseline: "middle",
    lineJoin: "round",
    lineWidth: 3.5,
    strokeStyle: BACKGROUND,
  });
  for (const { point, label, font, colour, dx, dy, halfWidth } of labelLayout.labels) {
    const [x, y] = toScreen(point);
    if (x + dx < -halfWidth || x + dx > width + halfWidth || y < -30 || y > height + 30) continue;
    Object.assign(context, { font, fillStyle: colour });
    context.strokeText(label, x + dx, y + dy);
    context.fillText(label, x + dx, y + dy);
  }
}

/** Return the point whose label contains the position, or else the nearest within `radius` pixels, or null. */
function findPoint(x, y, radius) {
  const label = labelLayout?.labels.find(({ point, dx, dy, halfWidth, halfHeight }) => {
    const [pointX, pointY] = toScreen(point);
    return Math.abs(pointX + dx - x) < halfWidth && Math.abs(pointY + dy - y) < halfHeight;
  });
  if (label) return label.target;
  let [nearest, minDistance] = [null, radius];
  for (const point of visiblePoints.concat(data.neighbours[state.selected] ?? [])) {
    const [pointX, pointY] = toScreen(point);
    const distance = Math.hypot(pointX - x, pointY - y);
    if (distance < minDistance) [nearest, minDistance] = [point, distance];
  }
  return nearest;
}

// The panel

function createRow(tag, colour, name, value, properties) {
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.background = colour;
  const nameElement = createElement("bdi", { className: "name", title: name }, name);
  return createElement(
    tag,
    { className: "row", ...properties },
    swatch,
    nameElement,
    createElement("span", { className: "value" }, value),
  );
}

function createFields(point) {
  const groups = (isRecordMap ? [clusters] : legends).map(({ title, names, groups }) => [
    title.toLowerCase(),
    names[groups[point]],
  ]);
  const fields = [...data.fields.map(([name, values]) => [name, values[point]]), ...groups];
  return fields.flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]);
}

function setHovered(point) {
  if (point === hovered) return;
  hovered = point;
  drawOverlay();
}

function renderSelection() {
  const { selected } = state;
  getElement("selection").hidden = selected === null;
  if (selected === null) return;
  getElement("selected-text").textContent = texts[selected];
  getElement("fields").replaceChildren(...createFields(selected));
  const rows = data.neighbours[selected].map((point, rank) =>
    createRow("button", getColours(point).fill, texts[point], data.cosines[selected][rank].toFixed(3), {
      onclick: () => selectPoint(point, true),
      onpointerenter: () => setHovered(point),
      onpointerleave: () => setHovered(null),
    }),
  );
  getElement("neighbours").replaceChildren(...rows);
}

function renderLegend() {
  const legend = legends[state.legend];
  const sizes = legend.names.map(() => 0);
  for (const group of legend.groups) sizes[group]++;
  palette = createPalette(legend);
  getElement("colour-by").selectedIndex = state.legend;
  const rows = legend.names.map((name, group) =>
    createRow("button", palette[group].fill, name, formatCount(sizes[group]), { onclick: () => toggleGroup(group) }),
  );
  getElement("legend").replaceChildren(...rows);
}

function renderPoints() {
  const [chosen, { groups }] = [new Set(state.groups), legends[state.legend]];
  const isVisible = (point) => !chosen.size || chosen.has(groups[point]);
  visiblePoints = allPoints.filter(isVisible);
  const drawn = allPoints.filter((point) => !isVisible(point)).concat(visiblePoints.toReversed());
  source.data = {
    x: drawn.map((point) => xs[point]),
    y: drawn.map((point) => ys[point]),
    colour: drawn.map((point) => (isVisible(point) ? getColours(point).fill : FILTERED_COLOUR)),
  };
  for (const [group, row] of [...getElement("legend").children].entries()) row.ariaPressed = chosen.has(group);
  getElement("show-all").hidden = !chosen.size;
  const amount = `${formatCount(visiblePoints.length)}${visiblePoints.length < data.total ? ` of ${formatCount(chosen.size ? texts.length : data.total)}` : ""}`;
  getElement("summary").textContent =
    `${amount} ${data.noun}s${chosen.size ? " shown" : ` in ${clusters.names.length} clusters`}`;
}

// History

function applyState(next) {
  const previous = state;
  [state, labelLayout, hovered, tooltip.hidden] = [next, null, null, true];
  const isNewLegend = !palette.length || next.legend !== previous.legend;
  if (isNewLegend) renderLegend();
  if (isNewLegend || `${next.groups}` !== `${previous.groups}`) renderPoints();
  renderSelection();
  drawOverlay();
}

/** Apply `changes` as a step that the Back button undoes, and move to the view that `getView` then returns. */
function pushState(changes, getView = () => view) {
  if (Object.entries(changes).some(([key, value]) => `${state[key]}` !== `${value}`)) {
    history.replaceState({ ...state, view }, "");
    applyState({ ...state, ...changes });
    const fragment = state.selected === null ? "" : encodeURIComponent(ids[state.selected]);
    history.pushState({ ...state, view: getView() }, "", `${location.href.split("#")[0]}#${fragment}`);
  }
  animateView(getView());
}

/** Show the current history entry. One that a link created has only the fragment, which names a point. */
function restoreState() {
  const linked = ids.findIndex((id) => `#${encodeURIComponent(id)}` === location.hash);
  const isStale = !history.state || (history.state.selected ?? -1) !== linked || !legends[history.state.legend];
  const { view: target, ...next } = isStale
    ? { selected: linked < 0 ? null : linked, legend: 0, groups: [] }
    : history.state;
  applyState(next);
  animateView(target ?? (linked < 0 ? homeView : focusView(linked)));
}

function selectPoint(point, movesFocus) {
  pushState({ selected: point }, () => (point === null ? view : focusView(point)));
  document.querySelector("aside").scrollTop = 0;
  if (movesFocus) getElement("selected-text").focus();
}

function toggleGroup(group) {
  const groups = [...new Set(state.groups).symmetricDifference(new Set([group]))];
  pushState({ groups, selected: null }, () => (groups.length ? fitView(visiblePoints, 0.04) : homeView));
}

// Search

/** Ignore case, character width, and the separators within a phrase. */
const normalizeText = (text) =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replaceAll(/[\s_]+/g, "");
let [searchKeys, results, activeResult] = [null, [], 0];

function showResults(isComposing) {
  const query = normalizeText(searchBox.value) || searchBox.value.trim();
  searchKeys ??= texts.map(
    (text, point) =>
      [text, ...(isRecordMap ? data.fields.slice(0, -1).map(([, values]) => values[point]) : [])]
        .map(normalizeText)
        .join("\n") || text,
  );
  const rankMatch = (point) =>
    texts[point] === searchBox.value
      ? 0
      : searchKeys[point] === query
        ? 1
        : searchKeys[point].startsWith(query)
          ? 2
          : 3;
  const matches = query ? allPoints.filter((point) => searchKeys[point].includes(query)) : [];
  results = matches.sort((first, second) => rankMatch(first) - rankMatch(second)).slice(0, MAX_RESULTS);
  const rows = results.map((point, index) =>
    createRow("div", getColours(point).fill, texts[point], "", {
      id: `result-${index}`,
      role: "option",
      onclick: () => chooseResult(point),
    }),
  );
  getElement("results").replaceChildren(...rows);
  getElement("match-count").textContent = matches.length
    ? `${formatCount(matches.length)} found`
    : `No ${data.noun} on this map matches.`;
  // The unconverted letters of an input method are not a failed search.
  setDropdownOpen(Boolean(matches.length || (query && !isComposing)));
  setActiveResult(0);
}

function setDropdownOpen(isOpen) {
  [getElement("dropdown").hidden, searchBox.ariaExpanded] = [!isOpen, isOpen];
}

function setActiveResult(index) {
  const rows = [...getElement("results").children];
  activeResult = (index + rows.length) % rows.length;
  for (const row of rows) row.ariaSelected = row === rows[activeResult];
  searchBox.ariaActiveDescendantElement = rows[activeResult] ?? null;
  rows[activeResult]?.scrollIntoView({ block: "nearest" });
}

function chooseResult(point) {
  setDropdownOpen(false);
  selectPoint(point, true);
}

function handleSearchKey(event) {
  event.stopPropagation();
  // These keys belong to the input method. Safari ends the composition before its Enter, which has the code 229.
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Enter" && results.length) chooseResult(results[activeResult]);
  else if (event.key === "ArrowDown" || event.key === "ArrowUp")
    setActiveResult(activeResult + (event.key === "ArrowUp" ? -1 : 1));
  else return;
  event.preventDefault();
}

// Pointer and keyboard

const zoomView = (factor) => animateView({ ...view, scale: view.scale * factor });
const panView = (right, up) =>
  animateView({ ...view, x: view.x + (right * 120) / view.scale, y: view.y + (up * 120) / view.scale });
const PAGE_KEYS = {
  "/": () => searchBox.focus(),
  Escape: () => selectPoint(null),
  "+": () => zoomView(2),
  "=": () => zoomView(2),
  "-": () => zoomView(0.5),
  0: () => animateView(homeView),
};
const MAP_KEYS = {
  ArrowLeft: () => panView(-1, 0),
  ArrowRight: () => panView(1, 0),
  ArrowUp: () => panView(0, 1),
  ArrowDown: () => panView(0, -1),
  Enter: () => selectPoint(findPoint(width / 2, height / 2, Infinity), true),
};

function handleKey(event) {
  const action = PAGE_KEYS[event.key] ?? (mapElement.contains(event.target) ? MAP_KEYS[event.key] : null);
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

function getPosition({ clientX, clientY }) {
  const { left, top } = mapElement.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

let pressEvent = null;

function handlePointerMove(event) {
  if (pressEvent && Math.hypot(event.clientX - pressEvent.clientX, event.clientY - pressEvent.clientY) > 6)
    pressEvent = null;
  const [x, y] = getPosition(event);
  const point = event.buttons || event.type !== "pointermove" ? null : findPoint(x, y, 10);
  setHovered(point);
  tooltip.hidden = point === null;
  if (point === null) return;
  tooltip.replaceChildren(
    createElement("p", { dir: "auto" }, texts[point]),
    createElement("dl", {}, ...createFields(point)),
  );
  const top = y + 16 + tooltip.offsetHeight < height ? y + 16 : Math.max(0, y - 16 - tooltip.offsetHeight);
  Object.assign(tooltip.style, { left: `${Math.min(x + 14, width - tooltip.offsetWidth - 4)}px`, top: `${top}px` });
}

function handlePointerDown(event) {
  cancelAnimationFrame(animation);
  pressEvent = event.isPrimary && event.button === 0 ? event : null; // a second finger starts a pinch
}

function handlePointerUp(event) {
  if (pressEvent) selectPoint(findPoint(...getPosition(event), event.pointerType === "touch" ? 22 : 10));
  pressEvent = null;
}

// Start-up

let homeView = fitView(allPoints);
setView(homeView);
document.body.classList.add(data.noun);
searchBox.placeholder = `Search ${data.noun}s`;
getElement("colour-by").append(
  ...legends.map(({ title }) => new Option(title === "Cluster" || !isRecordMap ? title.toLowerCase() : title)),
);
getElement("colour-by").disabled = legends.length === 1;
restoreState();

for (const [target, type, listener] of [
  [window, "popstate", restoreState],
  [window, "keydown", handleKey],
  [searchBox, "input", (event) => showResults(event.isComposing)],
  [searchBox, "compositionend", () => showResults(false)],
  [searchBox, "keydown", handleSearchKey],
  [
    searchBox,
    "focus",
    () => {
      searchBox.select();
      showResults(false);
    },
  ],
  [searchBox, "blur", () => setDropdownOpen(false)],
  [getElement("dropdown"), "mousedown", (event) => event.preventDefault()], // keeps the focus, so the click arrives
  [getElement("colour-by"), "change", (event) => pushState({ legend: event.target.selectedIndex, groups: [] })],
  [getElement("show-all"), "click", () => pushState({ groups: [] }, () => homeView)],
  [getElement("close"), "click", PAGE_KEYS.Escape],
  [getElement("zoom-in"), "click", PAGE_KEYS["+"]],
  [getElement("zoom-out"), "click", PAGE_KEYS["-"]],
  [getElement("zoom-reset"), "click", PAGE_KEYS[0]],
])
  target.addEventListener(type, listener);
const pointerListeners = {
  pointerdown: handlePointerDown,
  pointerup: handlePointerUp,
  pointermove: handlePointerMove,
  pointerleave: handlePointerMove,
  wheel: handlePointerMove,
};
for (const [type, listener] of Object.entries(pointerListeners))
  mapElement.addEventListener(type, listener, { capture: true, passive: true });

const plotView = await Bokeh.Plotting.show(plot, getElement("plot"));
plotView.repainted.connect(handleRepaint);
handleRepaint();
mapElement.ariaBusy = false;
