// From a scene's pixels to the ground. A point is [x, y]; a place is [latitude, longitude].

const EQUATOR_RADIUS_M = 6378137, ECCENTRICITY_SQUARED = 6.69437999014e-3;
const wrapped = (degrees) => ((degrees + 540) % 360) - 180;
const sceneSize = (scene) => [scene.view.origin.window[3], scene.view.origin.window[2]];
const middleOf = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];

/** Metres east and north, on the plane that touches the Earth at `origin`. */
function offsetM(origin, place) {
  const latitude = (origin[0] * Math.PI) / 180;
  const flattening = 1 - ECCENTRICITY_SQUARED * Math.sin(latitude) ** 2;
  const degreeM = (EQUATOR_RADIUS_M / Math.sqrt(flattening)) * (Math.PI / 180);
  return [
    wrapped(place[1] - origin[1]) * degreeM * Math.cos(latitude),
    ((place[0] - origin[0]) * degreeM * (1 - ECCENTRICITY_SQUARED)) / flattening,
  ];
}

function between(one, other, share) {
  if (!one || !other) return null;
  return [one[0] + share * (other[0] - one[0]), wrapped(one[1] + share * wrapped(other[1] - one[1]))];
}

/** Null where the scene's navigation gives none. */
function placeOf(scene, point) {
  const { grid } = scene.view;
  if (!grid) return null;
  const [[column, across], [row, down]] = [grid.columns, grid.rows].map((nodes, axis) => {
    const at = ((point[axis] - 0.5) * (nodes - 1)) / Math.max(sceneSize(scene)[axis] - 1, 1);
    const node = clamp(Math.floor(at), 0, nodes - 2);
    return [node, at - node];
  });
  const along = (start) => between(grid.places[start + column], grid.places[start + column + 1], across);
  return between(along(row * grid.columns), along((row + 1) * grid.columns), down);
}

/** Null if neither the scene's position nor its pixel spacing is known. */
function distanceM(scene, from, to) {
  const [start, end] = [from, to].map((point) => placeOf(scene, point));
  if (start && end) return 2 * Math.hypot(...offsetM(between(start, end, 0.5), end));
  const pixel = scene.view.pixel_m;
  return pixel && Math.hypot((to[0] - from[0]) * pixel[1], (to[1] - from[1]) * pixel[0]);
}

const lengthText = (metres) =>
  metres >= 1e4 ? `${+(metres / 1e3).toFixed(1)} km` : `${+metres.toFixed(metres < 10 ? 2 : 1)} m`;
const placeText = (place) => place && place.map((degrees) => degrees.toFixed(6)).join(", ");
