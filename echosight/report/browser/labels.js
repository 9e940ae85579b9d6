// The labels file, which `echosight enroll` learns from and this page can load again.

const SAME_OBJECT = 0.4; // the overlap at which a saved box and a contact are one object
const VERDICTS = ["confirmed", "renamed", "rejected", "added", "undecided"];
const isSearched = (scene) => work.facts["s" + scene] === true;

function imageKey(source, origin) {
  const { array, band } = origin.choice ?? data.labelsFile.choice;
  return JSON.stringify([source, origin.chip, origin.sequence ?? origin.window, array, band]);
}

function labelsFile() {
  const labels = contacts.flatMap((contact) => contact.sightings.flatMap(({ id, source, scene, wholeBox: box, origin }) => {
    origin ??= data.scenes[scene]?.view.origin;
    const verdict = verdictOf(contact) ?? "undecided", comment = commentOf(contact);
    // An unjudged contact of a searched scene is listed so that it is not taken for background.
    if (!origin || (verdict === "undecided" && !comment && !isSearched(scene))) return [];
    const label = isObject(contact) ? labelOf(contact) : null;
    return { id, source, origin, verdict, label, box: box ?? null, comment };
  }));
  const reviewed = data.scenes
    .filter((_, index) => isSearched(index))
    .map(({ source, view }) => ({ source, origin: view.origin }));
  const elsewhere = work.facts.elsewhere ?? { labels: [], reviewed: [] };
  return {
    ...data.labelsFile,
    labels: [...elsewhere.labels, ...labels],
    reviewed: [...elsewhere.reviewed, ...reviewed],
    new_classes: newClasses(),
  };
}

function saveLabels() {
  const file = labelsFile(), typing = Object.values(work.drafts).filter((text) => text !== undefined).length;
  download("labels.json", JSON.stringify(file, null, 1), "application/json");
  work.unsaved = false;
  settle([]);
  announce(
    (typing ? `Left out: ${counted(typing, "new class name")} that you have not yet accepted. ` : "") +
    "Saved. From the folder where this report was made, learn from it with: " +
    `echosight enroll labels.json --out GALLERY${data.hasGallery ? " --add" : ""}`,
  );
}

function overlap(one, other) {
  const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
  const shared = area(one.map((at, side) => (side < 2 ? Math.max : Math.min)(at, other[side])));
  return shared / (area(one) + area(other) - shared);
}

function checkedLabels(text) {
  const file = JSON.parse(text);
  if (file?.version > data.labelsFile.version) throw new Error("it was saved by a newer EchoSight");
  const isImage = (each) => typeof each?.source === "string" && typeof each.origin?.chip === "string";
  const isEntry = (each) =>
    isImage(each) && VERDICTS.includes(each.verdict ?? "renamed") &&
    [each.label, each.comment].every((text) => typeof (text ?? "") === "string") &&
    (!each.box || (each.box.length === 4 && each.box.every(Number.isFinite)));
  if (!file?.labels?.every?.(isEntry) || !(file.reviewed ?? []).every(isImage)) {
    throw new Error("it is not a labels file");
  }
  for (const { origin } of [...file.labels, ...(file.reviewed ?? [])]) origin.choice ??= file.choice ?? {};
  return { reviewed: [], ...file };
}

/** Finds the contact that a saved entry speaks of. Ids change from run to run, but boxes do not. */
function contactFinder() {
  const inImage = new Map();
  for (const contact of contacts) {
    for (const { source, scene, wholeBox: box, origin = data.scenes[scene]?.view.origin } of contact.sightings) {
      const key = origin && imageKey(source, origin);
      if (!inImage.has(key)) inImage.set(key, []);
      inImage.get(key).push({ contact, box });
    }
  }
  const exactly = new Map([...inImage].flatMap(([key, all]) => all.map((each) => [key + (each.box ?? ""), each])));
  return ({ source, origin, box, verdict }) => {
    const key = imageKey(source, origin), same = exactly.get(key + (box ?? ""));
    if (same || !box) return same?.contact;
    let best = null, most = SAME_OBJECT;
    for (const each of inImage.get(key) ?? []) {
      // A box that was drawn over a contact stays the reviewer's own.
      const share = each.box && verdict !== "added" ? overlap(each.box, box) : 0;
      if (share > most) [best, most] = [each.contact, share];
    }
    return best;
  };
}

/** One step, so that it can be undone. What this report cannot show is kept for the next save. */
function loadLabels(text) {
  const file = checkedLabels(text), contactOf = contactFinder(), changes = [];
  const scenes = new Map(data.scenes.map((scene, index) => [scene.view && imageKey(scene.source, scene.view.origin), index]));
  const elsewhere = structuredClone(work.facts.elsewhere ?? { labels: [], reviewed: [] });
  const classes = new Set(allClasses());
  let number = nextNumber();
  for (const entry of file.labels) {
    const { verdict = "renamed", label = null, comment = "", box } = entry;
    const contact = contactOf(entry), scene = scenes.get(imageKey(entry.source, entry.origin));
    const object = ["confirmed", "renamed", "added"].includes(verdict);
    if (contact?.drawn) {
      if (object) changes.push(amended(contact, { label, comment }));
    } else if (contact && verdict === "undecided") {
      if (comment) changes.push(amended(contact, { comment }));
    } else if (contact) {
      const kept = label === (contact.row.label ?? null) ? "confirmed" : "renamed";
      changes.push(amended(contact, { verdict: object ? kept : verdict, label, comment }));
    } else if (object && box && scene !== undefined) {
      changes.push(["d" + number, { verdict: "added", label, comment, scene, box: inWindow(data.scenes[scene], box), number: number++ }]);
    } else elsewhere.labels.push(entry);
    if (label && !classes.has(label)) changes.push(["n:" + label, true]);
  }
  for (const entry of file.reviewed) {
    const scene = scenes.get(imageKey(entry.source, entry.origin));
    if (scene === undefined) elsewhere.reviewed.push(entry);
    else changes.push(["s" + scene, true]);
  }
  for (const list of ["labels", "reviewed"]) {
    const latest = elsewhere[list].map((entry) => [imageKey(entry.source, entry.origin) + entry.box, entry]);
    elsewhere[list] = [...new Map(latest).values()];
  }
  change([...changes, ["elsewhere", elsewhere]]);
  const absent = elsewhere.labels.length;
  announce(`Loaded ${counted(file.labels.length, "verdict")}.` +
    (absent ? ` ${absent} match nothing in this report, and will be saved again as they are.` : ""));
}
