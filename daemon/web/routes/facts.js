// Names, lengths and speeds, worked out from the rows of an answer.

const CELL = /^(8[0-9a-f]{14}|road:\d+)$/;
const POSITION = /^ *(-?[\d.]+) *, *(-?[\d.]+) *$/;
const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];

/** A cell or a section of road, whose name says nothing to a reader. */
export const isCell = (name) => CELL.test(name);
export const hasNames = (route) => !(route.line && isCell(route.places[0]));
export const latLon = ([lon, lat]) => `${lat.toFixed(4)},${lon.toFixed(4)}`;
export const kilometres = (km) => `${km.toFixed(1)} km`;
export const via = (names) => (names?.length ? `via ${names.join(", ")}` : null);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const metresBetween = ([lon, lat], [otherLon, otherLat]) => L.latLng(lat, lon).distanceTo([otherLat, otherLon]);

/** The [lon, lat] of a text such as 52.1,5.1, or null. */
export function positionIn(text) {
  const [, lat, lon] = POSITION.exec(text) ?? [];
  return Number.isFinite(lat * lon) ? [+lon, +lat] : null;
}

/** In km/h, at the median time. */
export const speed = (row) => (row.km && row.seconds.median ? (3600 * row.km) / row.seconds.median : null);

/** A line that follows a road map or the trips' fixes has more positions than its route has places. */
export const hasPositionByPlace = ({ line, places }) => line?.length === places.length;

/** For each leg: its km, and its km/h at the median time. None, if the route has no line. */
export function legSpeeds({ line, legs }) {
  return (line ? legs : []).map((leg, at) => {
    const km = leg.km ?? metresBetween(line[at], line[at + 1]) / 1000;
    return { km, speed: leg.median ? (3600 * km) / leg.median : null };
  });
}

export function heading(line) {
  const [[lon, lat], [lastLon, lastLat]] = [line[0], line.at(-1)];
  const east = (((lastLon - lon + 540) % 360) - 180) * Math.cos((lat * Math.PI) / 180);
  return COMPASS[(Math.round((4 * Math.atan2(east, lastLat - lat)) / Math.PI) + 8) % 8];
}

/** A title, and a line to go under it. `passed` names the way where the route has no streets. */
export function routeNames(route, passed) {
  const { places, line, km, from, to } = route;
  if (hasNames(route)) return [places.join(" → "), km ? `${kilometres(km)} ${heading(line)}` : null];
  if (!km) return [from ?? latLon(line[0]), null];
  const [way, through] = [`${kilometres(km)} ${heading(line)}`, via(route.via?.length ? route.via : passed)];
  const [start, end] = [`from ${latLon(line[0])}`, `to ${latLon(line.at(-1))}`];
  if (from && to) return [`${from} → ${to}`, joined(way, through)];
  if (from || to) return [from ? `From ${from}` : `To ${to}`, joined(way, through ?? (from ? end : start))];
  return [way, through ?? start];
}
