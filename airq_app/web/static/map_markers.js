"use strict";
// The map's SVG layer: a marker for each city, with its value, wind, warning and name where there is space.

const MAX_MARKER_RADIUS = 13.5;
const MIN_RADIUS_WITH_VALUE = 10.5;
const SMALL_MARKER_RADIUS = 4;
const MIN_ARROW_SPACING = 30;
const WARNING_CLASSES = ["yellow", "orange", "red"];
// The official grades of the warning colours, which tell them apart without colour.
const WARNING_NUMERALS = ["III", "II", "I"];

function createSvgElement(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const getPixelDistance = (marker, other) => Math.hypot(marker.x - other.x, marker.y - other.y);

// Return the visible cities' markers, those in focus first. Each is as large as it can be without covering another.
function layOutMarkers(viewport, cities) {
  const markers = cities
    .map((city, index) => {
      const [x, y] = viewport.toPixels(city.point);
      return { city, index, x, y, radius: SMALL_MARKER_RADIUS };
    })
    .filter(({ city, x, y }) => city.hasValues && x > 0 && x < viewport.width && y > 0 && y < viewport.height)
    .sort((marker, other) => other.city.isInFocus - marker.city.isInFocus);
  const isRegional = viewport.scale >= MIN_SCALE_FOR_MINOR_RIVERS;
  for (const marker of markers) {
    const others = markers.filter((other) => other !== marker);
    const freeRadius = Math.min(...others.map((other) => getPixelDistance(marker, other) - other.radius - 1));
    if (!isRegional || freeRadius < MIN_RADIUS_WITH_VALUE) continue;
    const fairRadius = Math.min(...others.map((other) => getPixelDistance(marker, other) / 2));
    marker.radius = Math.min(Math.max(fairRadius, MIN_RADIUS_WITH_VALUE), freeRadius, MAX_MARKER_RADIUS);
  }
  return markers;
}

// Return the bounding box, as [left, top, right, bottom], of the square of half-side `radius` around a point.
const getBoxAround = (x, y, radius) => [x - radius, y - radius, x + radius, y + radius];
const areBoxesOverlapping = (box, other) => box[0] < other[2] && other[0] < box[2] && box[1] < other[3] && other[1] < box[3];

// Draw an arrow downwind from each marker that is not too near another with one. Return the arrows' boxes.
function drawWindArrows(layer, markers, frame) {
  const drawnMarkers = [];
  const boxes = [];
  for (const marker of markers) {
    const speed = frame.speeds[marker.index];
    const direction = frame.directions[marker.index];
    if (speed === null || direction === null) continue;
    if (drawnMarkers.some((other) => getPixelDistance(marker, other) < MIN_ARROW_SPACING)) continue;
    drawnMarkers.push(marker);
    const length = marker.drawnRadius + 4 + 2.6 * Math.min(speed, 9);
    createSvgElement(layer, "path", {
      class: "wind",
      d: `M0 ${marker.drawnRadius}V${length}m-3 -4l3 4l3 -4`,
      transform: `translate(${marker.x} ${marker.y}) rotate(${direction})`,
    });
    const radians = (direction * Math.PI) / 180;
    for (const distance of [length - 2, (length + marker.drawnRadius) / 2]) {
      boxes.push(getBoxAround(marker.x - distance * Math.sin(radians), marker.y + distance * Math.cos(radians), 3));
    }
  }
  return boxes;
}

// Draw one city's marker, and return the boxes that it covers.
function drawMarker(layer, marker, frame, level) {
  const { city, index, x, y, drawnRadius: radius } = marker;
  const hasText = radius >= MIN_RADIUS_WITH_VALUE;
  const isDoubtful = city.caution && frame.kind === "forecast";
  const classes = [`level-${level}`, hasText ? city.isInFocus && "focus" : "small", isDoubtful && "doubtful"];
  const link = createSvgElement(layer, "a", {
    class: classes.filter(Boolean).join(" "),
    href: city.url,
    tabindex: -1,
    transform: `translate(${x} ${y})`,
    "data-index": index,
  });
  createSvgElement(link, "circle", { r: radius, class: level ? "" : "empty", "pointer-events": "all" });
  const boxes = [getBoxAround(x, y, radius)];
  if (hasText) {
    const value = frame.values[index];
    createSvgElement(link, "text", value > 999 ? { textLength: 2 * radius - 3, lengthAdjust: "spacingAndGlyphs" } : {}, value);
  }
  if (frame.dust[index]) createSvgElement(link, "circle", { class: "dust-ring", r: radius + 2.5 });
  const warningIndex = frame.warnings[index] - 1;
  if (warningIndex >= 0) {
    const offset = hasText ? radius - 1 : 0.7 * radius + 1;
    const [width, height] = hasText ? [15, 11] : [5, 5];
    const flag = createSvgElement(link, "g", { class: `flag ${WARNING_CLASSES[warningIndex]}`, transform: `translate(${offset} ${-offset})` });
    createSvgElement(flag, "rect", { x: -width / 2, y: -height / 2, width, height, rx: 1 });
    if (hasText) createSvgElement(flag, "text", {}, WARNING_NUMERALS[warningIndex]);
    boxes.push(getBoxAround(x + offset, y - offset, width / 2));
  }
  return boxes;
}

// Name each city on the first side of its marker that covers none of `boxes`. A name that fits nowhere is omitted.
function drawNames(layer, markers, boxes, viewport) {
  const measurer = document.createElement("canvas").getContext("2d");
  measurer.font = `700 12px ${getComputedStyle(layer).fontFamily}`;
  const halfHeight = 7;
  for (const { city, x, y, drawnRadius } of markers) {
    const halfWidth = measurer.measureText(city.label).width / 2 + 1;
    const xOffset = drawnRadius + halfWidth + 2;
    const yOffset = drawnRadius + halfHeight + 1;
    const verticalSides = [0, halfWidth / 2, -halfWidth / 2].flatMap((dx) => [[dx, yOffset], [dx, -yOffset], [dx, -yOffset - 4]]);
    const horizontalSides = [0, halfHeight, -halfHeight].flatMap((dy) => [[xOffset, dy], [-xOffset, dy]]);
    const sides = [...verticalSides.slice(0, 3), ...horizontalSides, ...verticalSides.slice(3)];
    const box = sides
      .map(([dx, dy]) => [x + dx - halfWidth, y + dy - halfHeight, x + dx + halfWidth, y + dy + halfHeight])
      .filter(([left, top, right, bottom]) => left > 0 && top > 0 && right < viewport.width && bottom < viewport.height)
      .find((candidate) => !boxes.some((other) => areBoxesOverlapping(candidate, other)));
    if (!box) continue;
    boxes.push(box);
    const attributes = { class: city.isInFocus ? "name focus" : "name", x: box[0] + halfWidth, y: box[1] + halfHeight };
    createSvgElement(layer, "text", attributes, city.label);
  }
}

// Replace the content of `svg` with `frame`. `getLevel` maps a city's index to its AQI level, or to 0 without one.
function drawMarkers(svg, viewport, markers, frame, getLevel) {
  svg.replaceChildren();
  const [arrowLayer, markerLayer, nameLayer] = [0, 1, 2].map(() => createSvgElement(svg, "g", {}));
  for (const marker of markers) {
    const level = getLevel(marker.index);
    // A marker that is too small for its value shows the level by its size too.
    const sizedRadius = marker.radius >= MIN_RADIUS_WITH_VALUE ? marker.radius : marker.radius * (0.45 + level / 7);
    marker.drawnRadius = level ? sizedRadius : 2;
  }
  const boxes = drawWindArrows(arrowLayer, markers, frame);
  const worstLast = [...markers].sort((marker, other) => getLevel(marker.index) - getLevel(other.index));
  for (const marker of worstLast) boxes.push(...drawMarker(markerLayer, marker, frame, getLevel(marker.index)));
  const isRegional = viewport.scale >= MIN_SCALE_FOR_MINOR_RIVERS;
  if (isRegional) drawNames(nameLayer, markers, boxes, viewport);
}
