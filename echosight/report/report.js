"use strict";
// Names come from users, so they only ever reach the page as text nodes or input values.
const PAGE = 100;
const COLOURS = ["#58c4dd", "#ffd166", "#8be08b", "#d9a0ff", "#ff9f68", "#7fa7ff", "#f78fb3", "#c8e06a"];
const UNKNOWN = "#ff6b6b";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const examples = new Map(data.examples);
const items = data.records.map((record, index) => ({ ...record, index, card: data.cards[index] }));
const corrections = new Map();
let shown = items, first = 0, chosen = null, markers = [], unsaved = false;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child));
  return node;
}
const note = (text) => text && element("small", {}, text);
const jpeg = (bytes) => "data:image/jpeg;base64," + bytes;
const picture = (bytes, alt) => bytes && element("img", { src: jpeg(bytes), alt });
const percent = (share) => Math.round(100 * share) + "%";
const labelOf = (item) => corrections.get(item) ?? item.label ?? "";
const colourOf = (item) =>
  labelOf(item) ? COLOURS[(data.classes.indexOf(labelOf(item)) + COLOURS.length) % COLOURS.length] : UNKNOWN;

function curve(phase) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const line = document.createElementNS(svg.namespaceURI, "polyline");
  const low = Math.min(...phase), span = Math.max(Math.max(...phase) - low, 1);
  const points = phase.map((value, i) => [(140 * i) / (phase.length - 1), 67 - (64 * (value - low)) / span]);
  line.setAttribute("points", points.join(" "));
  svg.append(line);
  return svg;
}

function describe({ detection: found, position }) {
  const size = found && (found.length_m
    ? `${found.length_m.toFixed(1)} × ${found.width_m.toFixed(1)} m`
    : `${found.length_px.toFixed(0)} × ${found.width_px.toFixed(0)} px`);
  return [
    note(found && `row ${found.row.toFixed(0)}, column ${found.column.toFixed(0)}; ${size}`),
    note(position && `${position.latitude.toFixed(6)}, ${position.longitude.toFixed(6)}`),
  ];
}

function labelCell(item, row) {
  const input = element("input", { value: labelOf(item), placeholder: "unknown", ariaLabel: "Label" });
  const keep = element("button", { type: "button", title: "Enrol this chip under this label" }, "✓");
  const record = () => {
    if (input.value.trim()) corrections.set(item, input.value.trim());
    else corrections.delete(item);
    row.classList.toggle("edited", corrections.has(item));
    $("save").disabled = !corrections.size;
    $("save").textContent = `Save labels (${corrections.size})`;
    unsaved = corrections.size > 0;
    drawMap();
  };
  input.setAttribute("list", "classes");
  input.addEventListener("change", record);
  keep.addEventListener("click", record);
  input.disabled = keep.disabled = !item.card;
  const verdict = item.nearest && `${percent(item.confidence)} that it is ${item.nearest}`;
  return element("td", {}, input, keep, note(verdict), note(item.reason));
}

function tableRow(item) {
  const row = element("tr", {}, element("td", {}, item.id, ...describe(item)));
  row.classList.toggle("chosen", item === chosen);
  row.classList.toggle("edited", corrections.has(item));
  if (item.error) {
    row.append(element("td", { colSpan: 5, className: "error" }, item.error));
    return row;
  }
  const { focus, card } = item;
  const outcome = focus.rounds
    ? `${focus.method}, ${focus.correction_rad.toFixed(1)} rad, ${percent(focus.confidence)} sure`
    : focus.reason;
  row.append(
    element("td", {}, picture(card?.before, "Before")),
    element("td", {}, focus.rounds ? picture(card?.after, "After") : note("unchanged")),
    element("td", {}, card?.phase.length && curve(card.phase), note(outcome)),
    element("td", { title: item.example ?? "" }, picture(examples.get(item.example), "Example"), note(item.nearest)),
    labelCell(item, row),
  );
  return row;
}

function drawTable() {
  $("rows").replaceChildren(...shown.slice(first, first + PAGE).map(tableRow));
  $("range").textContent = `${Math.min(first + 1, shown.length)}–${Math.min(first + PAGE, shown.length)} of ${shown.length}`;
  $("previous").disabled = first === 0;
  $("next").disabled = first + PAGE >= shown.length;
}

// A view has a size, perhaps a picture, and says where an item lies in it.
function sceneView(scene) {
  const [rows, columns] = scene.shape;
  const turned = rows > 1.3 * columns; // a long strip fits better lying down
  const image = element("img", { src: jpeg(scene.picture), onload: () => drawMap() });
  const place = ({ card, detection: found }) =>
    found && card?.origin.chip === scene.id && (turned ? [found.row, columns - found.column] : [found.column, found.row]);
  return { name: scene.id, size: turned ? [rows, columns] : [columns, rows], image, turned, place };
}

function mapView(located) {
  const origin = located[0].position, east = 111320 * Math.cos((origin.latitude * Math.PI) / 180);
  const metres = ({ position: p }) =>
    [(((p.longitude - origin.longitude + 540) % 360) - 180) * east, (origin.latitude - p.latitude) * 111130];
  const points = located.map(metres);
  const extreme = (pick) => [0, 1].map((axis) => points.reduce((most, point) => pick(most, point[axis]), 0));
  const low = extreme(Math.min), high = extreme(Math.max);
  const height = 1.2 * Math.max(high[1] - low[1], (high[0] - low[0]) / 2.4, 20), size = [2.4 * height, height];
  const place = (item) => item.position && metres(item).map((m, axis) => m - (low[axis] + high[axis] - size[axis]) / 2);
  return { name: `map, north up, ${Math.round(size[0]).toLocaleString()} m wide`, size, place };
}

function drawMap() {
  const view = views[$("view").selectedIndex];
  if (!view) return;
  const canvas = $("map"), zoom = Math.min(1100 / view.size[0], 480 / view.size[1]);
  [canvas.width, canvas.height] = view.size.map((side) => side * zoom);
  const pen = canvas.getContext("2d");
  if (view.turned) pen.setTransform(0, -1, 1, 0, 0, canvas.height);
  const extent = view.turned ? [canvas.height, canvas.width] : [canvas.width, canvas.height];
  if (view.image?.complete) pen.drawImage(view.image, 0, 0, ...extent);
  pen.resetTransform();
  markers = shown.map((item) => [item, view.place(item)]).filter(([, at]) => at)
    .map(([item, [x, y]]) => ({ item, x: x * zoom, y: y * zoom }));
  const sparse = markers.length <= 60, radius = sparse ? 17 : 3;
  pen.font = "12px system-ui";
  pen.textAlign = "center";
  for (const { item, x, y } of markers) {
    pen.strokeStyle = pen.fillStyle = colourOf(item);
    pen.lineWidth = item === chosen ? 3 : 1.25;
    pen.strokeRect(x - radius, y - radius, 2 * radius, 2 * radius);
    if (sparse) pen.fillText(labelOf(item) || "unknown", x, y + radius + 14, 120);
  }
}

const filters = [
  ["all", () => true],
  ["unknown", (item) => !item.error && !item.label],
  ["refocused", (item) => item.focus?.rounds],
  ["corrected here", (item) => corrections.has(item)],
  ["errors", (item) => item.error],
  ...data.classes.map((name) => ["class: " + name, (item) => labelOf(item) === name]),
];
const by = (key) => (a, b) => key(a) - key(b);
const orders = {
  input: by((item) => item.index),
  doubtful: by((item) => item.confidence ?? 2),
  confident: by((item) => -(item.confidence ?? -1)),
  correction: by((item) => -(item.focus?.correction_rad ?? -1)),
  length: by((item) => -(item.detection?.length_px ?? 0)),
  label: (a, b) => (labelOf(a) > labelOf(b)) - (labelOf(a) < labelOf(b)),
};

function select() {
  const wanted = $("find").value.toLowerCase();
  shown = items.filter(filters[$("show").selectedIndex][1])
    .filter((item) => `${item.id} ${labelOf(item)}`.toLowerCase().includes(wanted))
    .sort(orders[$("order").value]);
  first = 0;
  drawTable();
  drawMap();
}

function save() {
  const labels = [...corrections].map(([{ id, source, card }, label]) => ({ id, source, label, origin: card.origin }));
  const file = new Blob([JSON.stringify({ ...data.labelsFile, labels }, null, 1)], { type: "application/json" });
  element("a", { href: URL.createObjectURL(file), download: "labels.json" }).click();
  $("saved").hidden = unsaved = false;
}

function chooseOnMap({ offsetX, offsetY, target }) {
  const zoom = target.width / target.clientWidth;
  const distance = ({ x, y }) => Math.hypot(x - offsetX * zoom, y - offsetY * zoom);
  const nearest = markers.reduce((best, marker) => (!best || distance(marker) < distance(best) ? marker : best), null);
  if (!nearest || distance(nearest) > 30) return;
  chosen = nearest.item;
  first = PAGE * Math.floor(shown.indexOf(chosen) / PAGE);
  drawTable();
  drawMap();
  document.querySelector("tr.chosen").scrollIntoView({ block: "center" });
}

const located = items.filter((item) => item.position);
const views = [...data.scenes.map(sceneView), ...(located.length ? [mapView(located)] : [])];
const count = (index) => items.filter(filters[index][1]).length;
$("summary").textContent = `${items.length} chips: ${count(2)} refocused, ` +
  `${items.filter((item) => item.label).length} named, ${count(1)} unknown, ${count(4)} failed`;
$("where").hidden = !views.length;
$("view").append(...views.map((view) => element("option", {}, view.name)));
$("show").append(...filters.map(([name]) => element("option", {}, name)));
$("classes").append(...data.classes.map((value) => element("option", { value })));
$("controls").addEventListener("input", select);
$("controls").addEventListener("submit", (event) => event.preventDefault());
$("view").addEventListener("change", drawMap);
$("map").addEventListener("click", chooseOnMap);
$("save").addEventListener("click", save);
$("previous").addEventListener("click", () => { first -= PAGE; drawTable(); });
$("next").addEventListener("click", () => { first += PAGE; drawTable(); });
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
select();
