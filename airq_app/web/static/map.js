"use strict";
// The map's controls: loading its frames, the time slider, the list of cities, panning and zooming.

const FRAME_INTERVALS_MS = { daily: 900, hourly: 300 };
const MIN_FOCUS_SPAN_DEGREES = 4.5;
const SINGLE_CITY_SPAN_DEGREES = 7;
const MIN_SPAN_DEGREES = 0.6;
const ZOOM_FACTOR = 1.5;
const PAN_STEP_PIXELS = 60;
const MIN_DRAG_PIXELS = 4;
const MAX_LISTED_CITIES = 40;

function createElement(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

class CityMap {
  viewport = new Viewport();
  cities = [];
  frames = [];
  markers = [];
  paths = null;
  isShowingAll = false;
  playTimer = null;
  requestCount = 0;

  constructor(card) {
    this.card = card;
    this.settings = JSON.parse(card.querySelector(".map-settings").textContent);
    this.text = this.settings.text;
    this.colourRamp = buildColourRamp(this.settings.levels);
    this.area = card.querySelector(".map");
    this.slider = card.querySelector("input[type=range]");
    this.playButton = card.querySelector(".map-player button");
    this.message = card.querySelector(".map-message");
    // The tabs are in the URL, where page.js stores them.
    const parameters = new URLSearchParams(location.search);
    for (const input of card.querySelectorAll(".tabs input")) input.checked ||= parameters.get(input.name) === input.value;
    this.addTimeListeners();
    this.addViewportListeners();
    this.addTooltipListeners();
  }

  get frame() {
    return this.frames[this.slider.valueAsNumber];
  }

  getSelectedTab(name) {
    return this.card.querySelector(`input[name=${name}]:checked`).value;
  }

  // Return the AQI level, from 1, of the city at `index` in the current frame, or 0 if it has no value.
  getLevel(index) {
    const aqi = this.frame.indices[index];
    return aqi === null ? 0 : this.settings.levels.findIndex(([maxAqi]) => aqi <= maxAqi) + 1 || this.settings.levels.length;
  }

  // Load the frames of the selected tabs. The slider stays at its time if those have it.
  async loadFrames() {
    const requestNumber = ++this.requestCount;
    const query = new URLSearchParams({ resolution: this.getSelectedTab("map_step"), variable: this.getSelectedTab("map_variable") });
    const previousFrame = this.frame;
    this.pause();
    let outlines, data, problem;
    try {
      [outlines, data] = await Promise.all([fetchJson("/map/outlines"), fetchJson(`${this.settings.framesUrl}&${query}`)]);
      problem = data.frames.length ? outlines.error : this.text.empty;
    } catch {
      problem = this.text.failed;
    }
    if (requestNumber !== this.requestCount) return; // a later choice has replaced this one
    this.message.hidden = !problem;
    this.message.firstElementChild.textContent = problem;
    this.message.querySelector("button").hidden = Boolean(data);
    this.frames = data?.frames ?? [];
    if (data) {
      const isFirstLoad = !this.paths;
      this.paths ??= Object.fromEntries(Object.entries(outlines.layers).map(([name, lines]) => [name, buildOutlinePath(lines)]));
      this.cities = data.cities.map((city, index) => ({
        ...city,
        hasValues: this.frames.some((frame) => frame.values[index] !== null),
        point: projectPosition(...city.position),
        url: `/cities/${encodeURIComponent(city.name)}${this.settings.cityQuery}`,
        isInFocus: this.settings.focus.includes(city.name),
      }));
      if (isFirstLoad) this.fitViewport();
    }
    this.buildSlider(previousFrame);
    this.redraw();
  }

  // Give the slider a tick for each frame, and select `previousFrame`, the URL's day or the present.
  buildSlider(previousFrame) {
    const player = this.card.querySelector(".map-player");
    const resolution = this.getSelectedTab("map_step");
    const pastCount = this.frames.filter(({ kind }) => kind === "observed" || kind === "now").length;
    player.hidden = !this.frames.length;
    player.style.setProperty("--frame-count", this.frames.length);
    player.style.setProperty("--past-share", `${(100 * (pastCount - 0.5)) / Math.max(this.frames.length - 1, 1)}%`);
    const ticks = Object.assign(player.querySelector("ol"), { className: resolution });
    ticks.replaceChildren();
    this.frames.forEach((frame, index) => {
      const tick = createElement(ticks, "li", { className: frame.kind, onclick: () => this.selectFrame(index) });
      const hour = Number(frame.time.slice(11, 13));
      const isNoon = hour >= 11 && hour < 14;
      const labels = frame.kind === "now" && resolution === "daily" ? [this.text.now, "●"] : [frame.weekday, Number(frame.time.slice(8, 10))];
      if (resolution === "daily" || isNoon) for (const label of labels) createElement(tick, "span", { textContent: label });
    });
    const day = new URLSearchParams(location.search).get("day")?.slice(0, 10);
    const candidates = [
      this.frames.findIndex((frame) => frame.time === previousFrame?.time && frame.resolution === previousFrame.resolution),
      this.frames.findIndex((frame) => frame.resolution === "daily" && frame.time.slice(0, 10) === day),
      this.frames.findIndex((frame) => frame.kind !== "observed"),
    ];
    this.slider.max = Math.max(this.frames.length - 1, 0);
    this.slider.value = candidates.find((index) => index >= 0) ?? this.slider.max;
  }

  // Show the frame at `index`, at the reader's choice, and keep its day in the URL.
  selectFrame(index) {
    this.pause();
    this.slider.value = index;
    this.drawFrame();
    saveTabInUrl({ name: "day", value: this.frame.resolution === "daily" ? this.frame.time.slice(0, 10) : "" });
  }

  play() {
    const advance = () => {
      this.slider.value = (this.slider.valueAsNumber + 1) % this.frames.length;
      this.drawFrame();
      if (this.slider.value === this.slider.max) this.pause();
    };
    // From the present it starts at the first past frame, so that the forecast is seen to follow from the past.
    const presentIndex = this.frames.findIndex((frame) => frame.kind !== "observed");
    if (this.slider.valueAsNumber === presentIndex) this.slider.value = this.slider.max;
    this.playTimer = setInterval(advance, FRAME_INTERVALS_MS[this.getSelectedTab("map_step")]);
    this.playButton.classList.add("playing");
    this.playButton.ariaLabel = this.text.pause;
    advance();
  }

  pause() {
    clearInterval(this.playTimer);
    this.playTimer = null;
    this.playButton.classList.remove("playing");
    this.playButton.ariaLabel = this.text.play;
  }

  fitViewport() {
    Object.assign(this.viewport, { width: this.area.clientWidth, height: this.area.clientHeight });
    const focusCities = this.cities.filter((city) => city.isInFocus);
    const isCompact = measureExtent(this.cities) < MIN_FOCUS_SPAN_DEGREES;
    const cities = this.isShowingAll || isCompact || !focusCities.length ? this.cities : focusCities;
    let minSpan = cities.length > 1 ? MIN_FOCUS_SPAN_DEGREES : SINGLE_CITY_SPAN_DEGREES;
    // Without neighbours to show, such as with one city's stations, the places themselves fill the map.
    if (this.cities.length > 1) minSpan = Math.min(minSpan, Math.max(measureExtent(this.cities), MIN_SPAN_DEGREES));
    if (cities.length) this.viewport.fitPoints(cities.map((city) => city.point), minSpan);
  }

  // Lay the markers out again and draw, after the viewport has changed.
  redraw() {
    this.markers = layOutMarkers(this.viewport, this.cities);
    this.drawFrame();
  }

  drawFrame() {
    const { frame, viewport, card } = this;
    const svg = card.querySelector(".markers");
    const field = frame && renderField(viewport, this.cities, frame.indices, this.colourRamp);
    if (this.paths) drawMapCanvas(card.querySelector("canvas"), viewport, this.paths, field);
    const kind = frame ? this.text.kinds[frame.kind] : "";
    card.querySelector(".frame-label").textContent = frame?.label ?? "";
    Object.assign(card.querySelector(".frame-kind"), { textContent: kind, hidden: !frame });
    card.querySelector(".map-list ol").replaceChildren();
    if (!frame) return svg.replaceChildren();
    drawMarkers(svg, viewport, this.markers, frame, (index) => this.getLevel(index));
    this.slider.ariaValueText = `${frame.label}, ${kind}`;
    card.querySelectorAll(".map-player li").forEach((tick, index) => tick.classList.toggle("current", index === this.slider.valueAsNumber));
    this.fillList();
  }

  // List a region's cities, or else the visible ones, by descending value.
  fillList() {
    const { frame } = this;
    const focusIndices = [...this.cities.keys()].filter((index) => this.cities[index].isInFocus);
    const indices = (focusIndices.length > 1 && !this.isShowingAll ? focusIndices : this.markers.map(({ index }) => index))
      .filter((index) => frame.values[index] !== null)
      .sort((index, other) => frame.values[other] - frame.values[index]);
    for (const index of indices.slice(0, MAX_LISTED_CITIES)) {
      const city = this.cities[index];
      const level = this.getLevel(index);
      const item = createElement(this.card.querySelector(".map-list ol"), "li", { title: this.describeCity(index) });
      createElement(item, "a", { href: city.url, textContent: city.label });
      createElement(item, "small", { textContent: this.getRemark(index) || (frame.dust[index] ? "" : this.text.levels[level - 1]) });
      const warningIndex = frame.warnings[index] - 1;
      if (frame.dust[index]) createElement(item, "span", { className: "warning-tag dust", textContent: `${this.text.dust} ${frame.dust[index]}` });
      if (warningIndex >= 0) {
        const className = `flag ${WARNING_CLASSES[warningIndex]}`;
        createElement(item, "b", { className, textContent: WARNING_NUMERALS[warningIndex], role: "img", ariaLabel: this.text.warnings[warningIndex] });
      }
      createElement(item, "span", { className: `aqi level-${level}`, textContent: frame.values[index] });
    }
  }

  // Return what was forecast, in an outcome, or why a forecast is doubtful. Otherwise return "".
  getRemark(index) {
    const forecast = this.frame.forecasts?.[index] ?? null;
    if (forecast !== null) return `${this.text.forecast} ${forecast}`;
    return this.frame.kind === "forecast" ? this.cities[index].caution : "";
  }

  describeCity(index) {
    const { frame, text } = this;
    const level = this.getLevel(index);
    const direction = frame.directions[index];
    const hasWind = direction !== null && frame.speeds[index] !== null;
    const parts = [
      `${this.cities[index].label} ${level ? `${frame.values[index]} ${text.levels[level - 1]}` : text.noValue}`,
      this.getRemark(index),
      text.warnings[frame.warnings[index] - 1],
      frame.dust[index] && `${text.dust} ${frame.dust[index]}`,
      hasWind && text.wind.replace("{direction}", text.compass[Math.round(direction / 45) % 8]).replace("{speed}", frame.speeds[index]),
    ];
    return parts.filter(Boolean).join(" · ");
  }

  addTimeListeners() {
    this.slider.addEventListener("input", () => this.selectFrame(this.slider.valueAsNumber));
    this.playButton.addEventListener("click", () => (this.playTimer ? this.pause() : this.play()));
    this.message.querySelector("button").addEventListener("click", () => this.loadFrames());
    for (const tabs of this.card.querySelectorAll(".tabs")) tabs.addEventListener("change", () => this.loadFrames());
  }

  addViewportListeners() {
    const { area, viewport } = this;
    const actions = {
      in: () => viewport.zoomBy(ZOOM_FACTOR),
      out: () => viewport.zoomBy(1 / ZOOM_FACTOR),
      fit: () => {
        this.isShowingAll = !this.isShowingAll;
        this.fitViewport();
      },
    };
    const keyActions = {
      "+": actions.in,
      "=": actions.in,
      "-": actions.out,
      ArrowLeft: () => viewport.panBy(-PAN_STEP_PIXELS, 0),
      ArrowRight: () => viewport.panBy(PAN_STEP_PIXELS, 0),
      ArrowUp: () => viewport.panBy(0, -PAN_STEP_PIXELS),
      ArrowDown: () => viewport.panBy(0, PAN_STEP_PIXELS),
    };
    const applyAction = (action) => {
      action();
      this.redraw();
    };
    for (const button of this.card.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => applyAction(actions[button.dataset.zoom]));
    }
    area.addEventListener("keydown", (event) => {
      if (!keyActions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      applyAction(keyActions[event.key]);
    });

    let dragPosition = null;
    area.addEventListener("dragstart", (event) => event.preventDefault());
    area.addEventListener("pointerdown", (event) => (dragPosition = event.target.closest("button") ? null : event));
    area.addEventListener("pointermove", (event) => {
      if (!dragPosition || !event.buttons) return;
      const xPixels = dragPosition.clientX - event.clientX;
      const yPixels = dragPosition.clientY - event.clientY;
      if (!area.hasPointerCapture(event.pointerId) && Math.hypot(xPixels, yPixels) < MIN_DRAG_PIXELS) return;
      area.setPointerCapture(event.pointerId); // which also keeps the drag from ending as a click on a city
      dragPosition = event;
      applyAction(() => viewport.panBy(xPixels, yPixels));
    });
    addEventListener("pointerup", () => (dragPosition = null));

    new ResizeObserver(() => area.clientWidth !== viewport.width && applyAction(() => this.fitViewport())).observe(area);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.drawFrame());
  }

  addTooltipListeners() {
    const tooltip = this.card.querySelector(".map-tooltip");
    this.area.addEventListener("pointermove", (event) => {
      const index = Number(event.target.closest("[data-index]")?.dataset.index);
      const marker = this.markers.find((candidate) => candidate.index === index);
      tooltip.hidden = !marker;
      if (!marker) return;
      tooltip.textContent = this.describeCity(index);
      const left = Math.max(0, Math.min(marker.x - tooltip.offsetWidth / 2, this.viewport.width - tooltip.offsetWidth));
      const topAbove = marker.y - marker.radius - tooltip.offsetHeight - 8;
      Object.assign(tooltip.style, { left: `${left}px`, top: `${topAbove > 0 ? topAbove : marker.y + marker.radius + 8}px` });
    });
    this.area.addEventListener("pointerleave", () => (tooltip.hidden = true));
  }
}

// A map's data is loaded only when the reader nears it.
for (const card of document.querySelectorAll(".map-card")) {
  const map = new CityMap(card);
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      map.loadFrames();
    },
    { rootMargin: "600px" },
  );
  observer.observe(card);
}
