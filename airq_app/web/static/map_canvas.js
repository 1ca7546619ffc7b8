"use strict";
// The map's projection, and its canvas: the land, the interpolated shading, the lakes and the rivers.

// The area that the shipped outlines cover, in degrees. It equals BASEMAP_BOUNDS in airq_core/domain/basemap.py.
const MAP_BOUNDS = { west: 55, south: 0, east: 155, north: 62 };
const MAX_SCALE = 1200; // pixels per degree of longitude
const MIN_SCALE_FOR_MINOR_RIVERS = 25;
const FIELD_CELL_PIXELS = 5;
// A city colours the land around it up to this distance, in projected degrees, and fully up to the second.
const FIELD_RADIUS = 2.1;
const FIELD_OPAQUE_RADIUS = 0.7;
// These distances shrink with the extent of the places, if that is below FULL_FIELD_EXTENT.
const FULL_FIELD_EXTENT = 4;
const MIN_FIELD_SCALE = 0.2;
// The inverse-distance weights are smoothed within this distance of a city.
const FIELD_SMOOTHING = 0.25;

// Return the Mercator coordinates of a position, in degrees of longitude, with y pointing south.
function projectPosition(longitude, latitude) {
  const radians = (Math.max(-85, Math.min(latitude, 85)) * Math.PI) / 180;
  return [longitude, (-Math.asinh(Math.tan(radians)) * 180) / Math.PI];
}

// Return the longer side of the bounding box of `cities`, in projected degrees.
function measureExtent(cities) {
  const spans = [0, 1].map((axis) => {
    const coordinates = cities.map((city) => city.point[axis]);
    return Math.max(...coordinates) - Math.min(...coordinates);
  });
  return Math.max(...spans);
}

// The visible part of the projected plane: its centre, its scale, and its size in pixels.
class Viewport {
  x = 105;
  y = -37;
  scale = 12;
  width = 1;
  height = 1;

  toPixels([x, y]) {
    return [(x - this.x) * this.scale + this.width / 2, (y - this.y) * this.scale + this.height / 2];
  }

  // Centre the projected `points`, at the largest scale that shows them all and at least `minSpan` degrees.
  fitPoints(points, minSpan) {
    const marginPixels = 34;
    const xs = points.map(([x]) => x);
    const ys = points.map(([, y]) => y);
    const xSpan = Math.max(Math.max(...xs) - Math.min(...xs), minSpan);
    const ySpan = Math.max(Math.max(...ys) - Math.min(...ys), minSpan);
    this.x = (Math.max(...xs) + Math.min(...xs)) / 2;
    this.y = (Math.max(...ys) + Math.min(...ys)) / 2;
    this.scale = Math.min((this.width - 2 * marginPixels) / xSpan, (this.height - 2 * marginPixels) / ySpan);
    this.clampToBounds();
  }

  panBy(xPixels, yPixels) {
    this.x += xPixels / this.scale;
    this.y += yPixels / this.scale;
    this.clampToBounds();
  }

  zoomBy(factor) {
    this.scale *= factor;
    this.clampToBounds();
  }

  // Limit the scale and the centre, so that no edge of the outlines is visible.
  clampToBounds() {
    const [left, top] = projectPosition(MAP_BOUNDS.west, MAP_BOUNDS.north);
    const [right, bottom] = projectPosition(MAP_BOUNDS.east, MAP_BOUNDS.south);
    const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
    const minScale = Math.max(this.width / (right - left), this.height / (bottom - top));
    this.scale = clamp(this.scale, minScale, MAX_SCALE);
    const halfWidth = this.width / 2 / this.scale;
    const halfHeight = this.height / 2 / this.scale;
    this.x = clamp(this.x, left + halfWidth, right - halfWidth);
    this.y = clamp(this.y, top + halfHeight, bottom - halfHeight);
  }
}

// Build one projected path from `lines`, each of which alternates longitudes and latitudes.
function buildOutlinePath(lines) {
  const path = new Path2D();
  for (const line of lines) {
    path.moveTo(...projectPosition(line[0], line[1]));
    for (let index = 2; index < line.length; index += 2) path.lineTo(...projectPosition(line[index], line[index + 1]));
  }
  return path;
}

// Return the [red, green, blue] of each index from 0 to 500. `levels` holds each level's highest AQI and colour.
// A level's colour blends into the next one's only near their boundary, so the levels stay recognisable.
function buildColourRamp(levels) {
  const blendWidth = 16;
  const colours = levels.map(([, hex]) => [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16)));
  return Array.from({ length: 501 }, (_, aqi) =>
    levels.slice(0, -1).reduce((colour, [maxAqi], level) => {
      const share = Math.max(0, Math.min((aqi - maxAqi) / blendWidth + 0.5, 1));
      return colour.map((channel, index) => channel + share * (colours[level + 1][index] - channel));
    }, colours[0]),
  );
}

// Interpolate the cities' `indices` by inverse distance. Return a canvas with a pixel for each cell of `viewport`.
// The shading fades around a city whose index is null, such as one that is observed but not forecast.
function renderField(viewport, cities, indices, colourRamp) {
  const columnCount = Math.ceil(viewport.width / FIELD_CELL_PIXELS);
  const rowCount = Math.ceil(viewport.height / FIELD_CELL_PIXELS);
  const weights = new Float32Array(columnCount * rowCount);
  const sums = new Float32Array(weights.length);
  const missingWeights = new Float32Array(weights.length);
  const transparencies = new Float32Array(weights.length).fill(1);
  const fieldScale = Math.max(MIN_FIELD_SCALE, Math.min(measureExtent(cities) / FULL_FIELD_EXTENT, 1));
  const cellDegrees = FIELD_CELL_PIXELS / viewport.scale / fieldScale;
  const radiusCells = FIELD_RADIUS / cellDegrees;
  cities.forEach((city, cityIndex) => {
    if (!city.hasValues) return;
    const [x, y] = viewport.toPixels(city.point).map((pixels) => pixels / FIELD_CELL_PIXELS - 0.5);
    const lastRow = Math.min(y + radiusCells, rowCount - 1);
    const lastColumn = Math.min(x + radiusCells, columnCount - 1);
    for (let row = Math.max(Math.ceil(y - radiusCells), 0); row <= lastRow; row++) {
      for (let column = Math.max(Math.ceil(x - radiusCells), 0); column <= lastColumn; column++) {
        const distance = Math.sqrt((column - x) ** 2 + (row - y) ** 2) * cellDegrees;
        if (distance >= FIELD_RADIUS) continue;
        const cell = row * columnCount + column;
        const weight = ((FIELD_RADIUS - distance) / (distance + FIELD_SMOOTHING)) ** 2;
        if (indices[cityIndex] === null) {
          missingWeights[cell] += weight;
          continue;
        }
        weights[cell] += weight;
        sums[cell] += weight * indices[cityIndex];
        const opacity = Math.min((FIELD_RADIUS - distance) / (FIELD_RADIUS - FIELD_OPAQUE_RADIUS), 1) ** 2;
        transparencies[cell] *= 1 - opacity;
      }
    }
  });
  const image = new ImageData(columnCount, rowCount);
  weights.forEach((weight, cell) => {
    if (!weight) return;
    const aqi = Math.min(Math.round(sums[cell] / weight), 500);
    const emphasis = Math.min(0.4 + aqi / 300, 1); // clean air is fainter, so that pollution stands out
    const knownShare = weight / (weight + missingWeights[cell]);
    const coverage = Math.max(0, Math.min((knownShare - 0.3) / 0.4, 1));
    image.data.set(colourRamp[aqi], 4 * cell);
    image.data[4 * cell + 3] = 255 * emphasis * coverage * (1 - transparencies[cell]);
  });
  const canvas = Object.assign(document.createElement("canvas"), { width: columnCount, height: rowCount });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// Draw the outline `paths`, by layer, with the result of renderField on the land if `field` is given.
function drawMapCanvas(canvas, viewport, paths, field) {
  const style = getComputedStyle(canvas);
  const getColour = (name) => style.getPropertyValue(`--${name}`);
  canvas.width = viewport.width * devicePixelRatio;
  canvas.height = viewport.height * devicePixelRatio;
  const context = canvas.getContext("2d");
  const scale = viewport.scale * devicePixelRatio;
  context.setTransform(scale, 0, 0, scale, ...viewport.toPixels([0, 0]).map((pixels) => pixels * devicePixelRatio));
  context.lineJoin = "round";

  const fillPath = (path, colour) => {
    context.fillStyle = getColour(colour);
    context.fill(path, "evenodd");
  };
  const strokePath = (path, colour, widthPixels) => {
    context.strokeStyle = getColour(colour);
    context.lineWidth = widthPixels / viewport.scale;
    context.stroke(path);
  };

  fillPath(paths.land, "land");
  if (field) {
    const cellPixels = FIELD_CELL_PIXELS * devicePixelRatio;
    context.save();
    context.clip(paths.land, "evenodd");
    context.resetTransform();
    context.globalAlpha = Number(style.getPropertyValue("--field-opacity"));
    context.drawImage(field, 0, 0, field.width * cellPixels, field.height * cellPixels);
    context.restore();
  }
  if (viewport.scale >= MIN_SCALE_FOR_MINOR_RIVERS) strokePath(paths.minor_rivers, "river", 0.8);
  strokePath(paths.major_rivers, "river", viewport.scale >= MIN_SCALE_FOR_MINOR_RIVERS ? 1.7 : 0.9);
  fillPath(paths.lakes, "sea");
  strokePath(paths.lakes, "river", 0.6);
  strokePath(paths.land, "coast", 0.8);
  strokePath(paths.boundaries, "boundary", 0.9);
}
