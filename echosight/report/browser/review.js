// The reviewer's work: what was decided, how to undo it, and keeping it through a reload.

const STORE = "echosight-review-" + data.id;
const MAX_UNDO = 200;

// `facts` is flat, so that one step of undo is a list of keys with their old values:
//   c3         {verdict, label, comment} of the fourth contact that was found
//   d41        the same, with {scene, box, number}, of one that was drawn
//   s0         true if the first scene was searched from end to end
//   n:mine     true for a class that was announced as new, and kept
//   elsewhere  {labels, reviewed} of a loaded file, for images that this report lacks
let work, contacts;
const listeners = [];

function recall() {
  work = { facts: {}, steps: [], drafts: {}, unsaved: false, kept: true };
  try {
    Object.assign(work, JSON.parse(localStorage.getItem(STORE)));
  } catch {
    work.kept = false;
  }
  gatherContacts();
}

function keep() {
  try {
    localStorage.setItem(STORE, JSON.stringify({ ...work, kept: true }));
    work.kept = true;
  } catch {
    work.kept = false;
    announce("This browser cannot keep your work, so save the labels before you leave.");
  }
}

const factsOfKind = (kind) => Object.entries(work.facts).filter(([key]) => key.startsWith(kind));

function gatherContacts() {
  contacts = [...found, ...factsOfKind("d").map(([key, fact]) => drawnContact(key, fact))];
}

/** Null removes a fact. Returns the changes that undo these. */
function apply(changes) {
  const old = changes.map(([key]) => [key, work.facts[key] ?? null]);
  for (const [key, fact] of changes) {
    if (fact === null) delete work.facts[key];
    else work.facts[key] = fact;
  }
  work.unsaved = true;
  gatherContacts();
  return old.reverse();
}

function settle(changes) {
  keep();
  for (const listener of listeners) listener(changes.map(([key]) => key));
}

function change(changes) {
  work.steps = [...work.steps.slice(1 - MAX_UNDO), apply(changes)];
  settle(changes);
}

/** Returns the keys of the facts that went back. */
function undo() {
  const step = work.steps.pop() ?? [];
  if (step.length) settle(apply(step));
  return step.map(([key]) => key);
}

const verdictOf = (contact) => work.facts[contact.key]?.verdict ?? null;
const commentOf = (contact) => work.facts[contact.key]?.comment ?? "";
const isObject = (contact) => ["confirmed", "renamed", "added"].includes(verdictOf(contact));
const labelOf = (contact) => (isObject(contact) ? work.facts[contact.key].label : contact.row.label) ?? null;
const nameOf = (contact) => labelOf(contact) ?? (data.classes.length ? "unknown" : "unnamed");
const needsLook = (contact) => !contact.row.error && !verdictOf(contact);
const isDoubtful = (contact) =>
  needsLook(contact) && (certainty(contact) < DOUBTFUL || (contact.row.nearest && !contact.row.label));

const foundClasses = [...new Set([...data.classes, ...found.flatMap(({ row }) => row.label ?? [])])];
const newClasses = () => factsOfKind("n:").map(([key]) => key.slice(2));
const allClasses = () => [...new Set([...foundClasses, ...newClasses()])];

function amended(contact, fields) {
  const fact = { ...work.facts[contact.key], ...fields };
  return [contact.key, fact.verdict || fact.comment ? fact : null];
}

function toggleConfirmed(contact) {
  if (contact.drawn || draftOf(contact, "label") !== undefined) return; // the name shown is not yet its own
  change([amended(contact, isObject(contact) ? { verdict: null } : { verdict: "confirmed", label: labelOf(contact) })]);
}

function toggleRejected(contact) {
  if (contact.drawn) change([[contact.key, null]]);
  else change([amended(contact, { verdict: verdictOf(contact) === "rejected" ? null : "rejected" })]);
}

/** A null label says that it is an object, but of no known class. */
function rename(contact, label) {
  const verdict = contact.drawn ? "added" : label === (contact.row.label ?? null) ? "confirmed" : "renamed";
  const announced = label === null || allClasses().includes(label) ? [] : [["n:" + label, true]];
  change([amended(contact, { verdict, label }), ...announced]);
}

const nextNumber = () => contacts.reduce((most, { row }) => Math.max(most, row.number), 0) + 1;

function addContact(scene, box) {
  const number = nextNumber();
  change([["d" + number, { verdict: "added", label: null, scene, box, number }]]);
  return contacts.find((contact) => contact.key === "d" + number);
}

/** Text that is still being typed into a contact's `field`. Undefined once there is none. */
const draftOf = (contact, field) => work.drafts[`${contact.key} ${field}`];

function setDraft(contact, field, text) {
  work.drafts[`${contact.key} ${field}`] = text;
  keep();
}

/** A name that would be a new class stays a draft until the reviewer has answered for it. */
function recordName(contact, typed) {
  const { label, isNew } = readName(typed);
  if (isNew) return;
  setDraft(contact, "label", undefined);
  rename(contact, label);
}

function recordComment(contact, typed) {
  setDraft(contact, "comment", undefined);
  change([amended(contact, { comment: typed.trim() })]);
}

const folded = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();

/** What a typed name means: no label, a class in use, or a new one and perhaps a slip for another. */
function readName(typed) {
  const text = typed.normalize("NFC").trim().replace(/\s+/g, " "), classes = allClasses();
  const known = classes.includes(text) ? text : classes.find((name) => folded(name) === folded(text));
  if (known !== undefined) return { label: known };
  if (["", "?", "-", "unknown", "unnamed"].includes(folded(text))) return { label: null };
  const near = classes.map((name) => [editDistance(folded(name), folded(text)), name]).sort((a, b) => a[0] - b[0])[0];
  return { label: text, isNew: true, similar: near?.[0] <= 2 ? near[1] : null };
}

function editDistance(one, other) {
  let costs = Array.from({ length: other.length + 1 }, (_, index) => index);
  for (let i = 0; i < one.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < other.length; j++) {
      next.push(Math.min(next[j] + 1, costs[j + 1] + 1, costs[j] + (one[i] !== other[j])));
    }
    costs = next;
  }
  return costs.at(-1);
}
