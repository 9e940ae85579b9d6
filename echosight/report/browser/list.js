// The list of contacts: filtered, sorted, and shown a page at a time.

const PAGE = 100;
let listed = [], first = 0, chosenKey = null;

const FILTERS = {
  "All": () => true,
  "Needs a look": needsLook,
  "Confirmed": isObject,
  "Rejected": (contact) => verdictOf(contact) === "rejected",
  "Added": (contact) => contact.drawn,
  "Unknown": (contact) => !contact.row.error && labelOf(contact) === null,
  "Refocused": ({ row }) => row.focus_rounds || row.scene_correction_rad,
  "Errors": (contact) => contact.row.error,
};
const CLASS_FILTER = "Class: ";
const by = (key) => (a, b) => key(a) - key(b);
const ORDERS = {
  "By number": by(({ row }) => row.number),
  "Doubtful first": by((contact) => (contact.row.error ? 3 : certainty(contact) + !isDoubtful(contact))),
  "Surest first": by((contact) => (contact.row.error ? 1 : -certainty(contact))),
  "Largest correction": by(({ row }) => -(row.focus_correction_rad ?? -1)),
  "Longest": by(({ row }) => -(row.length_m ?? row.length_px ?? 0)),
  "By name": (a, b) => (nameOf(a) > nameOf(b)) - (nameOf(a) < nameOf(b)),
};

const chosen = () => contacts.find((contact) => contact.key === chosenKey);
const rowOf = (key) => $("row-" + key);

function finishTyping() {
  if ($("rows").contains(document.activeElement)) document.activeElement.blur();
}

function showFilters() {
  const current = $("show").value, classes = allClasses();
  const names = [...Object.keys(FILTERS), ...classes.map((name) => CLASS_FILTER + name)];
  $("show").replaceChildren(...names.map((name) => new Option(name, name)));
  $("show").value = names.includes(current) ? current : "All";
  $("classes").replaceChildren(...classes.map((value) => element("option", { value })));
}

/** Verdicts do not call this, so that a row never leaves from under the reviewer's hand. */
function relist() {
  finishTyping();
  const show = $("show").value, words = folded($("find").value).split(" ").filter(Boolean);
  const passes = FILTERS[show] ?? ((contact) => labelOf(contact) === show.slice(CLASS_FILTER.length));
  const matches = (contact) => {
    const name = contact.row.error ? "" : labelOf(contact) ?? "unknown unnamed";
    const text = folded(`#${contact.row.number} ${contact.row.id} ${name} ${commentOf(contact)}`);
    return words.every((word) => text.includes(word));
  };
  listed = contacts.filter((contact) => passes(contact) && (!words.length || matches(contact))).sort(ORDERS[$("order").value]);
  showPage(0);
  redraw();
}

function showPage(start) {
  finishTyping();
  first = start;
  const page = listed.slice(first, first + PAGE), colourOf = colours();
  $("rows").replaceChildren(...page.map((contact) => tableRow(contact, colourOf)));
  $("range").textContent = `${Math.min(first + 1, listed.length)}–${first + page.length} of ${listed.length}`;
  $("previous").disabled = first === 0;
  $("next").disabled = first + PAGE >= listed.length;
  $("scroller").scrollTop = 0;
  rememberPlace();
}

/** Marks a contact in the list and in the view, and scrolls to it. */
function choose(contact, { inView = true } = {}) {
  rowOf(chosenKey)?.classList.remove("chosen");
  chosenKey = contact.key;
  const at = listed.findIndex(({ key }) => key === chosenKey);
  if (at >= 0 && !rowOf(chosenKey)) showPage(PAGE * Math.floor(at / PAGE));
  rowOf(chosenKey)?.classList.add("chosen");
  rowOf(chosenKey)?.scrollIntoView({ block: "nearest" });
  if (inView) reveal(contact);
  else redraw();
  rememberPlace();
}

function step(by) {
  const at = listed.findIndex(({ key }) => key === chosenKey);
  if (listed.length) choose(listed[at < 0 ? first : clamp(at + by, 0, listed.length - 1)]);
}

function edit(field) {
  const input = rowOf(chosenKey)?.querySelector("input." + field);
  input?.focus();
  input?.select();
}

/** After a change. Rows are brought up to date in place, which keeps the focus and any click. */
function refreshList(keys) {
  const drawn = new Map(contacts.filter((contact) => contact.drawn).map((contact) => [contact.key, contact]));
  const had = new Set(listed.filter((contact) => contact.drawn).map(({ key }) => key));
  if (keys.some((key) => key.startsWith("d") && had.has(key) !== drawn.has(key))) {
    const fresh = [...drawn.values()].filter(({ key }) => !had.has(key) && keys.includes(key)), { scrollTop } = $("scroller");
    listed = [...listed.filter((contact) => !contact.drawn || drawn.has(contact.key)), ...fresh];
    showPage(first < listed.length ? first : 0);
    $("scroller").scrollTop = scrollTop;
  }
  const colourOf = colours();
  for (const contact of listed.slice(first, first + PAGE)) {
    if (rowOf(contact.key)) showVerdict(rowOf(contact.key), contact, colourOf);
  }
}

function tableRow(contact, colourOf) {
  const { row, card } = contact, id = "row-" + contact.key;
  const about = element("td", { className: "about" },
    element("span", { className: "number" }, String(row.number)), " ", note(row.id),
    note(sizeText(contact)),
    element("small", { title: row.unlocated ?? "" }, !row.error && (placeText(placeOfContact(contact)) ?? "no position")),
    element("small", { className: "unlocated" }, row.unlocated),
    note(row.score !== undefined && `object: ${percent(row.score)}`),
    note(row.sightings > 1 && `seen ${row.sightings} times`));
  const cells = row.error ? [element("td", { colSpan: 4, className: "error" }, row.error)] : [
    pictureCell(contact),
    verdictCell(contact),
    element("td", { className: "before" }, ...(row.focus_rounds
      ? [picture(card?.before, "Before refocusing"), card?.phase && curve(card.phase), note(correctionText(row))]
      : [note(!contact.drawn && !row.scene_correction_rad && (contact.focus_reason ?? "left as it was"))]),
      note(row.scene_correction_rad && `${row.scene_correction_rad.toFixed(1)} rad removed from its scene`)),
    element("td", { className: "example", title: row.example ?? "" },
      picture(examples.get(row.example), "The most similar example"), note(row.nearest)),
  ];
  const take = () => chosenKey !== contact.key && choose(contact);
  const line = element("tr", { id, onclick: () => choose(contact) }, about, ...cells);
  line.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && take());
  line.classList.toggle("chosen", contact.key === chosenKey);
  showVerdict(line, contact, colourOf);
  return line;
}

// The judge's confidence is about focus. Beside a name it would be misread, so it is left out.
const correctionText = (row) => `${row.focus_correction_rad.toFixed(1)} rad removed`;

function curve(phase) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "polyline"));
  const low = Math.min(...phase), span = Math.max(Math.max(...phase) - low, 1);
  line.setAttribute("points", phase.map((rad, i) => [(96 * i) / (phase.length - 1), 21 - (19 * (rad - low)) / span]).join(" "));
  return svg;
}

function pictureCell(contact) {
  const image = element("img", { alt: "" });
  contactPicture(contact).then((src) => src && Object.assign(image, { src, alt: "The contact" }));
  return element("td", { className: "picture" }, image);
}

function verdictCell(contact) {
  const label = textField(contact, "label", recordName), comment = textField(contact, "comment", recordComment);
  label.setAttribute("list", "classes");
  Object.assign(label, { ariaLabel: "Name", placeholder: data.classes.length ? "unknown" : "unnamed" });
  Object.assign(comment, { ariaLabel: "Comment", placeholder: "comment" });
  const { row } = contact;
  return element("td", { className: "verdict" },
    label,
    element("div", { className: "question", role: "alert", hidden: true }),
    !contact.drawn && confirmButton(contact),
    button(contact.drawn ? "Remove" : "Reject", () => toggleRejected(contact), { className: "reject" }),
    comment,
    note(row.nearest && `${percent(row.confidence)} that it is ${row.nearest}`),
    note(row.reason));
}

/** Leaving the name's field records it, so a click that does so must not then take it back. */
function confirmButton(contact) {
  let typed = false;
  const onpointerdown = () => (typed = draftOf(contact, "label") !== undefined);
  return button("Confirm", () => (typed ? (typed = false) : toggleConfirmed(contact)), { className: "confirm", onpointerdown });
}

/** Every keystroke is kept as a draft. `record` makes a verdict of it. */
function textField(contact, field, record) {
  const input = element("input", { className: field, autocomplete: "off", spellcheck: false });
  const refresh = () => showVerdict(input.closest("tr"), contact, colours());
  input.oninput = () => setDraft(contact, field, input.value);
  input.onblur = () => {
    // Going to another window, to look a name up, does not end the typing.
    if (draftOf(contact, field) === undefined || document.activeElement === input) return;
    record(contact, input.value);
    refresh();
  };
  input.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") setDraft(contact, field, undefined);
    input.blur();
    refresh();
    input.parentNode.querySelector(".question:not([hidden]) button")?.focus();
  };
  return input;
}

function showVerdict(line, contact, colourOf) {
  line.querySelector(".number").style.background = colourOf(contact);
  if (contact.row.error) return;
  const rejected = verdictOf(contact) === "rejected";
  line.classList.toggle("rejected", rejected);
  line.querySelector(".reject").ariaPressed = rejected;
  line.querySelector(".confirm")?.setAttribute("aria-pressed", isObject(contact));
  for (const [field, recorded] of [["label", labelOf(contact) ?? ""], ["comment", commentOf(contact)]]) {
    const input = line.querySelector("input." + field), text = draftOf(contact, field) ?? recorded;
    if (input.value !== text) input.value = text;
  }
  askAboutNewClass(line.querySelector(".question"), contact);
}

function askAboutNewClass(question, contact) {
  const { label, isNew, similar } = readName(draftOf(contact, "label") ?? "");
  question.hidden = !isNew;
  if (!isNew || question.dataset.label === label) return;
  const answer = (name) => () => {
    setDraft(contact, "label", undefined);
    rename(contact, name);
  };
  question.dataset.label = label;
  question.replaceChildren(
    element("p", {}, `“${label}” would be a new class.`),
    ...(similar ? [button(`Use “${similar}”`, answer(similar))] : []),
    button("Add the class", answer(label)));
}
