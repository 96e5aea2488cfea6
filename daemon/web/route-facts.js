// What follows from a route of an answer.

const CELL = /^8[0-9a-f]{14}$/;
const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];
const SLOW_TO_FAST = [[222, 73, 50], [240, 164, 44], [38, 172, 142], [45, 116, 220]];

export const hasNames = (route) => !(route.line && CELL.test(route.places[0]));
export const latLon = ([lon, lat]) => `${lat.toFixed(4)},${lon.toFixed(4)}`;
export const kilometres = (km) => `${km.toFixed(1)} km`;

/** In km/h, at the median time. */
export const speed = (route) => (route.km && route.seconds.median ? (3600 * route.km) / route.seconds.median : null);

/** For each leg: its km, and its km/h at the median time. */
export function legSpeeds({ line, legs }) {
  return legs.map((leg, at) => {
    const [from, to] = [line[at], line[at + 1]].map(([lon, lat]) => L.latLng(lat, lon));
    const km = from.distanceTo(to) / 1000;
    return { km, speed: leg.median ? (3600 * km) / leg.median : null };
  });
}

function heading(line) {
  const [[lon, lat], [lastLon, lastLat]] = [line[0], line.at(-1)];
  const east = (((lastLon - lon + 540) % 360) - 180) * Math.cos((lat * Math.PI) / 180);
  return COMPASS[(Math.round((4 * Math.atan2(east, lastLat - lat)) / Math.PI) + 8) % 8];
}

/** A title, and a line to go under it. */
export function routeNames(route) {
  const { places, line, km, from, to } = route;
  if (hasNames(route)) return [places.join(" → "), km ? `${kilometres(km)} ${heading(line)}` : null];
  if (!km) return [from ?? latLon(line[0]), null];
  const way = `${kilometres(km)} ${heading(line)}`;
  if (from && to) return [`${from} → ${to}`, way];
  if (from || to) return [from ? `From ${from}` : `To ${to}`, way];
  return [way, `from ${latLon(line[0]).replace(",", ", ")}`];
}

/** Colours for speeds, spread over those that these routes have. */
export function speedScale(routes) {
  const speeds = Float64Array.from(routes.map(speed).filter(Boolean)).sort();
  const at = (share) => speeds[Math.round(share * (speeds.length - 1))] ?? 0;
  // At least this wide, or routes that hardly differ would look like a jam beside a motorway.
  const [slow, fast] = [Math.floor(Math.min(at(0.1), 0.7 * at(0.5))), Math.ceil(Math.max(at(0.9), 1.15 * at(0.5)))];
  function colourOf(kmh) {
    if (kmh == null) return "rgb(130 142 155)";
    const place = Math.max(0, Math.min(0.999, (kmh - slow) / (fast - slow || 1))) * (SLOW_TO_FAST.length - 1);
    const [low, high] = SLOW_TO_FAST.slice(Math.floor(place));
    return `rgb(${low.map((value, part) => Math.round(value + (high[part] - value) * (place % 1))).join(" ")})`;
  }
  return { slow, fast, colourOf, ramp: SLOW_TO_FAST.map((parts) => `rgb(${parts.join(" ")})`).join() };
}
