// Wiring the page together, and returning to the same place after a reload, Back or Forward.

const PLACE = "echosight-place-" + data.id;
const CONTROLS = ["show", "order", "find"];
let started = false;

function rememberPlace() {
  if (!started) return;
  const controls = CONTROLS.map((id) => $(id).value), { scrollTop } = $("scroller");
  try {
    sessionStorage.setItem(PLACE, JSON.stringify({ controls, first, chosenKey, scrollTop, camera }));
  } catch {} // the page then opens at its top
}

function recalledPlace() {
  try {
    return JSON.parse(sessionStorage.getItem(PLACE));
  } catch {
    return null;
  }
}

function showSummary() {
  const count = (name) => contacts.filter(FILTERS[name]).length.toLocaleString("en");
  const failed = contacts.filter(FILTERS.Errors).length;
  const searched = data.scenes.filter(({ view, error }) => view && !error).length;
  $("summary").textContent =
    counted(contacts.length - failed, "contact") + (searched ? ` in ${counted(searched, "scene")}` : "") +
    `: ${count("Confirmed")} confirmed, ${count("Rejected")} rejected, ${count("Needs a look")} to review` +
    (failed ? `. ${counted(failed, "input")} failed` : "");
  $("undo").disabled = !work.steps.length;
  $("save").classList.toggle("unsaved", work.unsaved);
}

function refresh(keys) {
  showSummary();
  if (keys.some((key) => key.startsWith("n:"))) {
    showFilters();
    showLegend();
  }
  refreshList(keys);
  if (views.length) showViewControls();
  redraw();
}

function undoAndShow() {
  const keys = undo(), contact = keys.length < 3 && contacts.find(({ key }) => keys.includes(key));
  if (!contact) return;
  if (!listed.some(({ key }) => key === contact.key)) relist();
  choose(contact);
}

const onChosen = (action) => () => chosen() && !chosen().row.error && action(chosen());
const inViewer = (action) => () => views.length && action();
const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  ArrowDown: () => step(1),
  ArrowUp: () => step(-1),
  c: onChosen(toggleConfirmed),
  x: onChosen(toggleRejected),
  r: () => edit("label"),
  m: () => edit("comment"),
  u: undoAndShow,
  b: () => takeTool("box"),
  l: () => takeTool("ruler"),
  f: inViewer(fit),
  "+": inViewer(() => zoomBy(2)),
  "=": inViewer(() => zoomBy(2)),
  "-": inViewer(() => zoomBy(0.5)),
};

function keyDown(event) {
  if (event.defaultPrevented || event.target.matches("input:not([type=checkbox]), select") || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = event.ctrlKey || event.metaKey ? key === "z" && undoAndShow : KEYS[key];
  if (key === "Escape") return takeTool(null);
  if (event.target === $("map") && canvasKey(event)) return event.preventDefault();
  if (!action) return;
  event.preventDefault();
  action();
}

async function loadChosenFile() {
  const [file] = $("file").files;
  try {
    loadLabels(await file.text());
  } catch (error) {
    announce(`${file.name} was not loaded: ${error.message}.`);
  }
  $("file").value = "";
}

function listen() {
  const on = (id, event, action) => $(id).addEventListener(event, action);
  listeners.push(refresh);
  on("show", "change", () => {
    if ($("show").value === "Needs a look") $("order").value = "Doubtful first";
    relist();
  });
  on("order", "change", relist);
  on("find", "input", relist);
  on("previous", "click", () => showPage(first - PAGE));
  on("next", "click", () => showPage(first + PAGE));
  on("scroller", "scroll", rememberPlace);
  on("undo", "click", undoAndShow);
  on("save", "click", saveLabels);
  on("load", "click", () => $("file").click());
  on("file", "change", loadChosenFile);
  on("message", "click", () => getSelection().isCollapsed && announce(""));
  on("export", "change", ({ target }) => {
    if (target.value) exportAs(target.value);
    target.value = "";
  });
  on("view", "change", ({ target }) => showView(target.selectedIndex));
  on("searched", "change", ({ target }) => change([["s" + currentView().scene, target.checked || null]]));
  on("box-tool", "click", KEYS.b);
  on("ruler-tool", "click", KEYS.l);
  on("zoom-in", "click", KEYS["+"]);
  on("zoom-out", "click", KEYS["-"]);
  on("fit", "click", KEYS.f);
  on("map", "pointerdown", pointerDown);
  on("map", "pointermove", pointerMove);
  on("map", "pointerup", pointerUp);
  on("map", "pointercancel", ({ pointerId }) => pointers.delete(pointerId));
  on("map", "wheel", wheel);
  addEventListener("keydown", keyDown);
  addEventListener("beforeunload", (event) => work.unsaved && !work.kept && event.preventDefault());
  // Another tab may review the same report, also while this one waits behind Back.
  const catchUp = () => {
    const before = Object.keys(work.facts);
    recall();
    refresh([...before, ...Object.keys(work.facts)]);
  };
  addEventListener("storage", ({ key }) => key === STORE && catchUp());
  addEventListener("pageshow", ({ persisted }) => persisted && work.kept && catchUp());
  new ResizeObserver(redraw).observe($("stage"));
}

/** What was being typed when the page went away. A new class still waits for its answer. */
function recordDrafts() {
  for (const contact of Object.keys(work.drafts).length ? contacts : []) {
    const [label, comment] = ["label", "comment"].map((field) => draftOf(contact, field));
    if (comment !== undefined) recordComment(contact, comment);
    if (label !== undefined) recordName(contact, label);
  }
}

function start() {
  recall();
  recordDrafts();
  const place = recalledPlace();
  $("where").hidden = !views.length;
  for (const view of views) $("view").append(new Option(view.name));
  $("order").append(...Object.keys(ORDERS).map((name) => new Option(name)));
  showFilters();
  showLegend();
  showSummary();
  const named = found.some(({ row }) => row.nearest);
  $("list").classList.toggle("none-named", !named);
  $("list").classList.toggle("none-refocused", !found.some(FILTERS.Refocused));
  if (!named && found.some(({ row }) => !row.error)) {
    announce("No gallery was given, so nothing has a name. Name some contacts here, save the labels, and enrol them.");
  }
  if (views.length) showView(place?.camera.view ?? 0);
  if (place) {
    CONTROLS.forEach((id, index) => ($(id).value = place.controls[index]));
    $("show").value ||= "All";
    chosenKey = place.chosenKey;
    Object.assign(camera, place.camera);
  }
  relist();
  if (place?.first < listed.length) {
    showPage(place.first);
    $("scroller").scrollTop = place.scrollTop;
  }
  listen();
  started = true;
}

start();
