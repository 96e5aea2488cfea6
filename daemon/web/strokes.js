// Drawing lines, arrows and names on a canvas, in pixels.

/** The line moved to the right of its direction, so that the two ways of one road lie side by side. */
export function keptRight(points, gap) {
  return points.map((point, at) => {
    const way = points[Math.min(at + 1, points.length - 1)].subtract(points[Math.max(at - 1, 0)]);
    const scale = gap / (Math.hypot(way.x, way.y) || 1);
    return L.point(point.x - way.y * scale, point.y + way.x * scale);
  });
}

/** The line with its corners cut twice; its ends stay. */
export function rounded(points) {
  const between = (a, b) => L.point(0.75 * a.x + 0.25 * b.x, 0.75 * a.y + 0.25 * b.y);
  const cut = (line) => [
    line[0],
    ...line.slice(1).flatMap((point, at) => [between(line[at], point), between(point, line[at])]),
    line.at(-1),
  ];
  return cut(cut(points));
}

export function stroke(pen, points, colour, width) {
  pen.beginPath();
  pen.moveTo(points[0].x, points[0].y);
  for (const { x, y } of points) pen.lineTo(x, y);
  [pen.strokeStyle, pen.lineWidth] = [colour, width];
  pen.stroke();
}

function arrowhead(pen, tip, from, size) {
  const angle = Math.atan2(tip.y - from.y, tip.x - from.x);
  const wing = (turn) => [tip.x - size * Math.cos(angle + turn), tip.y - size * Math.sin(angle + turn)];
  pen.moveTo(...wing(0.7));
  pen.lineTo(tip.x, tip.y);
  pen.lineTo(...wing(-0.7));
}

/** Chevrons inside a line of this width, one every `spacing` pixels. */
export function chevrons(pen, points, colour, width, spacing) {
  let untilNext = spacing / 2;
  pen.beginPath();
  points.slice(1).forEach((point, at) => {
    untilNext -= point.distanceTo(points[at]);
    if (untilNext > 0) return;
    arrowhead(pen, point, points[at], 0.55 * width);
    untilNext = spacing;
  });
  [pen.strokeStyle, pen.lineWidth] = [colour, Math.max(1, width / 5)];
  pen.stroke();
}

/** An arrow on the end of a line of this width. */
export function arrow(pen, points, colour, width) {
  const [end, size] = [points.at(-1), 4 + 1.1 * width];
  const from = points.findLast((point) => point.distanceTo(end) > 3);
  if (!from) return;
  pen.beginPath();
  arrowhead(pen, end.add(end.subtract(from).multiplyBy((0.7 * size) / end.distanceTo(from))), from, size);
  pen.fillStyle = colour;
  pen.fill();
}

export function dot(pen, { x, y }, radius, colour, rim) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [colour, rim, 2.5];
  pen.fill();
  pen.stroke();
}

/** Writes each name above its point, unless an earlier one is in the way. */
export function names(pen, named, colour, halo) {
  const taken = [];
  Object.assign(pen, { textAlign: "center", fillStyle: colour, strokeStyle: halo, lineWidth: 4 });
  pen.font = `600 12.5px ${getComputedStyle(document.body).fontFamily}`;
  for (const [name, { x, y }] of named) {
    const half = Math.min(pen.measureText(name).width, 200) / 2 + 4;
    const box = L.bounds([x - half, y - 28], [x + half, y - 10]);
    if (taken.some((other) => other.intersects(box))) continue;
    taken.push(box);
    pen.strokeText(name, x, y - 14, 200);
    pen.fillText(name, x, y - 14, 200);
  }
}
