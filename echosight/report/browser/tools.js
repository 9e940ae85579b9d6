// What the pointer and the keys do on the canvas: pan, zoom, choose, draw a box and measure.

const CLICK_PX = 4; // a press that moves less than this is a click
const SMALLEST_BOX_PX = 3;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HINTS = {
  box: "Drag round the object, or use the arrows and press Enter at two corners.",
  ruler: "Drag along it, or use the arrows and press Enter at each end.",
};

let tool = null; // {name, from, to, held}: `to` is the cursor, and `held` says that `from` is set
const pointers = new Map();

function takeTool(name) {
  if (!views.length || (name === "box" && currentView().scene === undefined)) return;
  tool = name && name !== tool?.name ? { name, from: null, to: [camera.x, camera.y], held: false } : null;
  for (const each of ["box", "ruler"]) $(each + "-tool").ariaPressed = tool?.name === each;
  $("map").classList.toggle("tool", tool !== null);
  $("readout").value = HINTS[tool?.name] ?? "";
  if (tool) $("map").focus();
  redraw();
}

function moveCursor(point) {
  tool.to = point.map((at, axis) => clamp(at, 0, currentView().size[axis]));
  if (!tool.held) tool.from = null;
  else if (tool.name === "ruler") {
    const metres = currentView().distanceM(tool.from, tool.to);
    const pixels = Math.hypot(tool.to[0] - tool.from[0], tool.to[1] - tool.from[1]);
    $("readout").value = metres === null ? `${pixels.toFixed(0)} px; the pixel spacing is not known` : lengthText(metres);
  }
  redraw();
}

/** Sets the first end at the cursor, or finishes at it. */
function pressTool() {
  tool.held = !tool.held;
  if (tool.held) tool.from = tool.to;
  else if (tool.name === "box") {
    const box = [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => Math.round(pick(tool.from[axis], tool.to[axis]))));
    if (Math.min(box[2] - box[0], box[3] - box[1]) < SMALLEST_BOX_PX) return moveCursor(tool.to);
    takeTool(null);
    choose(addContact(currentView().scene, box));
    edit("label");
  }
  redraw();
}

function paintTool(pen, toScreen) {
  if (!tool) return;
  const [x, y] = toScreen(tool.to), path = new Path2D(`M${x - 9} ${y}h18M${x} ${y - 9}v18`);
  if (tool.from) {
    const [startX, startY] = toScreen(tool.from);
    if (tool.name === "box") path.rect(startX, startY, x - startX, y - startY);
    else path.addPath(new Path2D(`M${startX} ${startY}L${x} ${y}`));
  }
  for (const [strokeStyle, lineWidth] of [["#000", 3.5], ["#fff", 1.5]]) {
    Object.assign(pen, { strokeStyle, lineWidth });
    pen.stroke(path);
  }
}

/** Returns whether the key did anything. */
function canvasKey({ key, shiftKey }) {
  const step = ARROWS[key]?.map((way) => (way * (tool ? (shiftKey ? 2 : 10) : 80)) / camera.zoom);
  if (step && tool) {
    moveCursor(tool.to.map((at, axis) => at + step[axis]));
    const size = stageSize();
    if (screenProjection()(tool.to).some((at, axis) => at < 0 || at > size[axis])) moveCamera(...tool.to);
  } else if (step) moveCamera(camera.x + step[0], camera.y + step[1]);
  else if (key === "Enter" && tool) pressTool();
  else return false;
  return true;
}

const screenPoint = (event) => [event.offsetX, event.offsetY];

function pointerDown(event) {
  event.preventDefault(); // the canvas would take the focus back from a new box's label
  $("map").focus();
  $("map").setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, { start: screenPoint(event), last: screenPoint(event) });
  if (!tool) return;
  tool.held = false;
  moveCursor(fromScreen(screenPoint(event)));
  pressTool();
}

function pointerMove(event) {
  const point = screenPoint(event), pointer = pointers.get(event.pointerId);
  if (!pointer) {
    if (!tool) $("readout").value = currentView().placeText(fromScreen(point)) ?? "";
    return;
  }
  const other = [...pointers.values()].find((each) => each !== pointer);
  if (other) {
    const gap = (at) => Math.max(Math.hypot(at[0] - other.last[0], at[1] - other.last[1]), 1);
    zoomBy(gap(point) / gap(pointer.last), fromScreen(other.last));
  } else if (tool) moveCursor(fromScreen(point));
  else moveCamera(...[camera.x, camera.y].map((at, axis) => at - (point[axis] - pointer.last[axis]) / camera.zoom));
  pointer.last = point;
}

function pointerUp(event) {
  const pointer = pointers.get(event.pointerId), point = screenPoint(event);
  pointers.delete(event.pointerId);
  if (tool?.held) pressTool();
  else if (pointer && Math.hypot(point[0] - pointer.start[0], point[1] - pointer.start[1]) < CLICK_PX) {
    const marker = markerAt(point);
    if (marker) choose(marker.contact, { inView: false });
  }
}

function wheel(event) {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  zoomBy(2 ** (-pixels / 300), fromScreen(screenPoint(event)));
}
