// The canvas: a view under a camera, with a marker for each contact that the list holds.

const COLOURS = ["#58c4dd", "#ffd166", "#8be08b", "#d9a0ff", "#ff9f68", "#7fa7ff", "#f78fb3", "#c8e06a"];
const NO_NAME = "#ff6b6b", REJECTED = "#7b8794";
const SMALLEST_MARKER_PX = 14;
const MAX_NUMBERED = 400; // with more markers in sight, they are drawn as dots
const LONGEST_FIT = 3; // a strip that is longer than this, for its width, is not fitted whole

const camera = { view: 0, x: 0, y: 0, zoom: 0 }; // (x, y) is in the middle of the canvas
let markers = [], redrawing = false;

const currentView = () => views[camera.view];
const stageSize = () => [$("stage").clientWidth, $("stage").clientHeight];

function colours() {
  const byClass = new Map(allClasses().map((name, index) => [name, COLOURS[index % COLOURS.length]]));
  return (contact) => (verdictOf(contact) === "rejected" ? REJECTED : byClass.get(labelOf(contact)) ?? NO_NAME);
}

function screenProjection() {
  const [width, height] = stageSize(), { x, y, zoom } = camera;
  return (point) => [(point[0] - x) * zoom + width / 2, (point[1] - y) * zoom + height / 2];
}

function fromScreen(point) {
  const [width, height] = stageSize();
  return [camera.x + (point[0] - width / 2) / camera.zoom, camera.y + (point[1] - height / 2) / camera.zoom];
}

const fittingZooms = () => stageSize().map((side, axis) => side / currentView().size[axis]);

function moveCamera(x, y, zoom = camera.zoom) {
  const { size, closest } = currentView();
  camera.zoom = clamp(zoom, Math.min(...fittingZooms(), closest) / 2, closest);
  [camera.x, camera.y] = [clamp(x, 0, size[0]), clamp(y, 0, size[1])];
  redraw();
}

function fit() {
  moveCamera(...currentView().size.map((side) => side / 2), Math.min(...fittingZooms()));
}

function zoomBy(factor, about = [camera.x, camera.y]) {
  const { x, y, zoom } = camera;
  moveCamera(x, y, zoom * factor);
  moveCamera(...[x, y].map((at, axis) => about[axis] + ((at - about[axis]) * zoom) / camera.zoom));
}

function showView(index) {
  camera.view = $("view").selectedIndex = index;
  fit();
  const zooms = fittingZooms(), across = Math.min(Math.max(...zooms), 2);
  if (currentView().scene !== undefined && across > LONGEST_FIT * Math.min(...zooms)) {
    moveCamera(...stageSize().map((side, axis) => Math.min(side / across, currentView().size[axis]) / 2), across);
  }
  showViewControls();
}

function showViewControls() {
  const { scene } = currentView();
  $("box-tool").disabled = $("searched-label").hidden = scene === undefined;
  $("searched").checked = isSearched(scene);
  if (scene === undefined && tool?.name === "box") takeTool(null);
}

/** Brings a contact into sight, in another view if need be. */
function reveal(contact) {
  if (!views.length) return;
  if (!currentView().boxOf(contact)) {
    const own = views.findIndex((view) => view.scene === contact.sightings[0].scene && view.boxOf(contact));
    if (own < 0) return redraw();
    showView(own);
  }
  const box = currentView().boxOf(contact), [width, height] = stageSize();
  const [left, top, right, bottom] = [box.slice(0, 2), box.slice(2)].flatMap(screenProjection());
  const tiny = currentView().scene !== undefined && Math.max(right - left, bottom - top) < SMALLEST_MARKER_PX;
  if (!tiny && left > 0 && top > 0 && right < width && bottom < height) return redraw();
  const whole = 0.8 * Math.min(width / (box[2] - box[0]), height / (box[3] - box[1]));
  moveCamera(...middleOf(box), Math.min(tiny ? Math.max(camera.zoom, 1) : camera.zoom, whole));
}

function redraw() {
  if (redrawing || !views.length) return;
  redrawing = true;
  requestAnimationFrame(() => {
    redrawing = false;
    paint();
    rememberPlace();
  });
}

function paint() {
  const canvas = $("map"), pen = canvas.getContext("2d"), size = stageSize(), toScreen = screenProjection();
  [canvas.width, canvas.height] = size.map((side) => Math.round(side * devicePixelRatio));
  pen.scale(devicePixelRatio, devicePixelRatio);
  currentView().paint(pen, [...fromScreen([0, 0]), ...fromScreen(size)], camera.zoom, toScreen);
  markers = markersInSight(toScreen, size);
  paintMarkers(pen);
  paintTool(pen, toScreen);
  showScale();
}

function markersInSight(toScreen, [width, height]) {
  const view = currentView(), inSight = [];
  for (const contact of listed) {
    const box = view.boxOf(contact);
    if (!box) continue;
    const [x, y] = toScreen(middleOf(box));
    const [across, down] = [0, 1].map((axis) => Math.max((box[axis + 2] - box[axis]) * camera.zoom + 4, SMALLEST_MARKER_PX));
    if (Math.abs(x - width / 2) < (width + across) / 2 && Math.abs(y - height / 2) < (height + down) / 2) {
      inSight.push({ contact, x, y, across, down });
    }
  }
  return inSight;
}

function paintMarkers(pen) {
  const colourOf = colours();
  pen.font = "600 12px system-ui";
  for (const { contact, x, y, across, down } of markers) {
    const isChosen = contact.key === chosenKey, left = x - across / 2, top = y - down / 2;
    pen.fillStyle = pen.strokeStyle = colourOf(contact);
    if (markers.length > MAX_NUMBERED && !isChosen) {
      pen.fillRect(x - 1.5, y - 1.5, 3, 3);
      continue;
    }
    pen.lineWidth = isChosen ? 3.5 : 1.5;
    pen.setLineDash(isDoubtful(contact) ? [4, 3] : []);
    pen.strokeRect(left, top, across, down);
    const mark = isObject(contact) ? " ✓" : verdictOf(contact) ? " ✗" : isDoubtful(contact) ? "?" : "";
    const text = contact.row.number + mark, tagTop = Math.max(top - 16, 0), tagLeft = Math.max(left - 1, 0);
    pen.fillRect(tagLeft, tagTop, pen.measureText(text).width + 8, 15);
    pen.fillStyle = "#0b0e12";
    pen.fillText(text, tagLeft + 4, tagTop + 12);
  }
  pen.setLineDash([]);
}

/** The smallest marker under a point of the screen, so that one inside another can be chosen. */
function markerAt([x, y]) {
  return markers
    .filter((marker) => Math.abs(marker.x - x) < marker.across / 2 + 4 && Math.abs(marker.y - y) < marker.down / 2 + 4)
    .sort((a, b) => a.across * a.down - b.across * b.down || Math.hypot(a.x - x, a.y - y) - Math.hypot(b.x - x, b.y - y))[0];
}

/** A round length across the middle of the view, in metres where those are known. */
function showScale() {
  const span = 100 / camera.zoom, { x, y } = camera;
  const metres = currentView().distanceM([x - span / 2, y], [x + span / 2, y]), length = metres || span;
  const decade = 10 ** Math.floor(Math.log10(length));
  const round = decade * ([5, 2].find((step) => step * decade <= length) ?? 1);
  $("scale").style.width = `${(100 * round) / length}px`;
  $("scale").textContent = metres ? lengthText(round) : `${+round.toFixed(1)} px`;
}

function showLegend() {
  const entry = (text, color, borderStyle = "solid") => {
    const swatch = element("i");
    Object.assign(swatch.style, { color, borderStyle });
    return element("li", {}, swatch, text);
  };
  $("legend").replaceChildren(
    ...allClasses().map((name, index) => entry(name, COLOURS[index % COLOURS.length])),
    entry(data.classes.length ? "unknown" : "unnamed", NO_NAME),
    entry("? doubtful", "inherit", "dashed"),
    entry("✓ confirmed", "inherit"),
    entry("✗ rejected", REJECTED),
  );
}
