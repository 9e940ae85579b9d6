// The contacts: those that were found, and those that the reviewer draws.

const DOUBTFUL = 0.7; // a name or a detection that is less probable than this needs a look
const found = data.contacts.map((contact, index) => ({ ...contact, key: "c" + index }));
const examples = new Map(data.examples);

// Boxes are counted in the whole scene, and a report may show only a window of it.
const sceneCorner = (scene) => scene.view.origin.window.slice(0, 2).reverse();
const inWindow = (scene, box) => box.map((at, side) => at - sceneCorner(scene)[side % 2]);
for (const sighting of found.flatMap((contact) => contact.sightings)) {
  const scene = data.scenes[sighting.scene];
  sighting.wholeBox = sighting.box;
  if (scene?.view) sighting.box = inWindow(scene, sighting.box);
  else delete sighting.scene;
}

/** A contact like the others, from a box in one of the scenes. */
function drawnContact(key, { scene: index, box, number }) {
  const scene = data.scenes[index], [left, top, right, bottom] = box, [x, y] = middleOf(box);
  const [cornerX, cornerY] = sceneCorner(scene), place = placeOf(scene, [x, y]);
  const sidesM = [distanceM(scene, [left, y], [right, y]), distanceM(scene, [x, top], [x, bottom])];
  const metres = (pick) => (sidesM.includes(null) ? undefined : +pick(...sidesM).toFixed(2));
  const id = `${scene.id}@added-${number}`;
  const row = {
    id, number, source: scene.source, sightings: 1,
    latitude: place?.[0], longitude: place?.[1], row: cornerY + y - 0.5, column: cornerX + x - 0.5,
    unlocated: place ? undefined : scene.unlocated ?? "the scene's navigation gives no place there",
    length_px: Math.max(right - left, bottom - top), width_px: Math.min(right - left, bottom - top),
    length_m: metres(Math.max), width_m: metres(Math.min),
    box_left: cornerX + left, box_top: cornerY + top, box_right: cornerX + right, box_bottom: cornerY + bottom,
  };
  const wholeBox = [row.box_left, row.box_top, row.box_right, row.box_bottom];
  return { key, row, drawn: true, sightings: [{ id, source: scene.source, scene: index, box, wholeBox }] };
}

const placeOfContact = ({ row }) => (row.latitude === undefined ? null : [row.latitude, row.longitude]);

/** The lesser of the probabilities that it is an object, and that its name is right. */
const certainty = ({ row }) => Math.min(row.score ?? 1, row.confidence ?? 1);

function sizeText({ row }) {
  if (row.length_px === undefined) return "";
  if (row.length_m === undefined) return `${row.length_px.toFixed(0)} × ${row.width_px.toFixed(0)} px`;
  const height = row.height_m === undefined ? "" : `, ${row.height_m.toFixed(1)} m high`;
  const lie = row.orientation_deg === undefined ? "" : `, along ${row.orientation_deg.toFixed(0)}°`;
  return `${row.length_m.toFixed(1)} × ${row.width_m.toFixed(1)} m${height}${lie}`;
}
