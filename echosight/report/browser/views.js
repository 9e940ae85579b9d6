// What the viewer can show: each scene, and the map. A view has a name and a size in its own
// units, paints its ground, measures, and gives the boxes in which contacts lie.

const TILE_PX = 512;
const MAX_DECODED_TILES = 300;
const CONTACT_PICTURE_PX = 192;
const decodedTiles = new Map();

function tileImage(name) {
  const stored = $(name);
  const image = decodedTiles.get(name) ?? (stored && element("img", { src: jpegUrl(stored.textContent), onload: redraw }));
  decodedTiles.delete(name); // so that the least recently used comes first
  decodedTiles.set(name, image);
  if (decodedTiles.size > MAX_DECODED_TILES) decodedTiles.delete(decodedTiles.keys().next().value);
  return image;
}

/** The tiles of a scene under a box, fine enough for `zoom` screen pixels to a scene's pixel. */
function tilesUnder(index, [left, top, right, bottom], zoom) {
  const scene = data.scenes[index], [width, height] = sceneSize(scene), tiles = [];
  if (scene.finest === null) return tiles;
  const level = clamp(Math.floor(-Math.log2(zoom)), scene.finest, scene.view.levels - 1), side = TILE_PX * 2 ** level;
  for (let row = Math.floor(Math.max(top, 0) / side); row * side < Math.min(bottom, height); row++) {
    for (let column = Math.floor(Math.max(left, 0) / side); column * side < Math.min(right, width); column++) {
      const [x, y] = [column * side, row * side], image = tileImage(`tile-${index}-${level}-${row}-${column}`);
      if (image) tiles.push({ image, box: [x, y, Math.min(x + side, width), Math.min(y + side, height)] });
    }
  }
  return tiles;
}

function paintTiles(pen, tiles, toScreen) {
  for (const { image, box } of tiles.filter((tile) => tile.image.complete)) {
    // Whole pixels, or the seams between tiles would show.
    const [left, top, right, bottom] = [...toScreen(box.slice(0, 2)), ...toScreen(box.slice(2))].map(Math.round);
    pen.drawImage(image, left, top, Math.max(right - left, 1), Math.max(bottom - top, 1));
  }
}

function paintOverlap(pen, box, toScreen) {
  const [left, top, right, bottom] = [box.slice(0, 2), box.slice(2)].flatMap(toScreen);
  pen.fillStyle = "#0b0e12a0";
  pen.fillRect(left, top, right - left, bottom - top);
  Object.assign(pen, { fillStyle: "#fff", font: "12px system-ui" });
  pen.fillText("Review this part in the neighbouring strip", Math.max(left, 0) + 8, (top + bottom) / 2);
}

/** The address of a contact's picture: its own, or else one cut from its scene. */
async function contactPicture({ card, sightings: [{ scene, box }] }) {
  if (card) return jpegUrl(card.after ?? card.before);
  if (scene === undefined) return null;
  const [x, y] = middleOf(box), half = Math.max(32, 0.8 * (box[2] - box[0]), 0.8 * (box[3] - box[1]));
  const zoom = CONTACT_PICTURE_PX / 2 / half, tiles = tilesUnder(scene, [x - half, y - half, x + half, y + half], zoom);
  await Promise.allSettled(tiles.map(({ image }) => image.decode()));
  const canvas = element("canvas", { width: CONTACT_PICTURE_PX, height: CONTACT_PICTURE_PX });
  paintTiles(canvas.getContext("2d"), tiles, (at) => [(at[0] - x + half) * zoom, (at[1] - y + half) * zoom]);
  return canvas.toDataURL("image/jpeg");
}

/** A menu cuts off the end of a long path, which is the part that tells scenes apart. */
const fileFirst = (id) => (id.length > 36 ? id.replace(/^(.+)[\\/]([^\\/]+)$/, "$2, in $1") : id);

function sceneView(scene, index) {
  const reduced = scene.finest === null ? "no room for a picture" : scene.finest && `shown at 1/${2 ** scene.finest}`;
  return {
    scene: index,
    name: fileFirst(scene.id) + (reduced ? ` (${reduced})` : ""),
    size: sceneSize(scene),
    closest: 32,
    paint(pen, visible, zoom, toScreen) {
      pen.imageSmoothingEnabled = zoom < 3;
      paintTiles(pen, tilesUnder(index, visible, 0), toScreen); // coarse, while the finer ones decode
      paintTiles(pen, tilesUnder(index, visible, zoom * devicePixelRatio), toScreen);
      for (const box of scene.view.overlaps) paintOverlap(pen, box, toScreen);
    },
    boxOf: (contact) => contact.sightings.find((sighting) => sighting.scene === index)?.box,
    distanceM: (from, to) => distanceM(scene, from, to),
    placeText: (point) => placeText(placeOf(scene, point)),
  };
}

/** North up, in metres. */
function mapView() {
  const outlines = data.scenes.flatMap((scene) => scene.outlines).map((ring) => ring.map(([x, y]) => [y, x]));
  const places = [...outlines.flat(), ...found.map(placeOfContact).filter(Boolean)];
  if (!places.length) return [];
  const flat = (place) => offsetM(places[0], place).map((metres, axis) => (axis ? -metres : metres));
  const points = places.map(flat);
  const [low, high] = [Math.min, Math.max].map((pick) => [0, 1].map((axis) => points.reduce((most, at) => pick(most, at[axis]), 0)));
  const margin = 10 + 0.05 * Math.max(high[0] - low[0], high[1] - low[1]);
  const pointOf = (place) => flat(place).map((metres, axis) => metres - low[axis] + margin);
  const shapes = outlines.map((ring) => ring.map(pointOf));
  return {
    name: "Map, north up",
    size: [0, 1].map((axis) => high[axis] - low[axis] + 2 * margin),
    closest: 200,
    paint(pen, visible, zoom, toScreen) {
      Object.assign(pen, { fillStyle: "#58c4dd22", strokeStyle: "#58c4dd88", lineWidth: 1 });
      for (const shape of shapes) {
        pen.beginPath();
        for (const point of shape) pen.lineTo(...toScreen(point));
        pen.fill();
        pen.stroke();
      }
    },
    boxOf(contact) {
      const place = placeOfContact(contact), half = (contact.row.length_m ?? 0) / 2;
      return place && [-half, half].flatMap((step) => pointOf(place).map((at) => at + step));
    },
    distanceM: (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]),
    placeText: () => null,
  };
}

const views = [...data.scenes.flatMap((scene, index) => (scene.view ? sceneView(scene, index) : [])), ...[mapView()].flat()];
