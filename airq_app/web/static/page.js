"use strict";
// Behaviour that all pages share: charts, tab state in the URL, scroll restoration, copying and automatic refresh.

const REFRESH_INTERVAL_MS = 5 * 60 * 1000;
const MIN_IDLE_MS = 60 * 1000;

async function fetchJson(url) {
  const response = await fetch(new URL(url, location.origin));
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response.json();
}

// Draw the figure of the selected tab, replacing each var(--name) in the JSON by the style sheet's value.
function drawChart(chart, figuresJson) {
  const style = getComputedStyle(chart);
  const resolveVariable = (_, name) => style.getPropertyValue(name).trim().replaceAll('"', "'");
  const figures = JSON.parse(figuresJson.replace(/var\((--[\w-]+)\)/g, resolveVariable));
  const selectedTab = chart.closest(".card").querySelector(".tabs :checked")?.value;
  const { data, layout } = figures[selectedTab] ?? Object.values(figures)[0];
  Plotly.react(chart, data, layout, { displayModeBar: false, responsive: true });
}

// Return the JSON text of a chart's figures, from the page or else from the server.
async function loadFiguresJson(chart) {
  const { url, key } = chart.dataset;
  return url ? JSON.stringify({ [key]: (await fetchJson(url))[key] }) : chart.querySelector("script").textContent;
}

async function initializeChart(chart) {
  const figuresJson = await loadFiguresJson(chart).catch(() => null);
  if (!figuresJson) {
    chart.append(Object.assign(document.createElement("p"), { className: "notice warn", role: "status", textContent: chart.dataset.failed }));
    return;
  }
  // A hidden chart, as in a closed <details>, has no width to draw in.
  const redrawChart = () => chart.clientWidth && drawChart(chart, figuresJson);
  chart.closest(".card").querySelector(".tabs")?.addEventListener("change", redrawChart);
  chart.closest("details")?.addEventListener("toggle", redrawChart);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawChart);
  redrawChart();
}

// Plotly is large, so it is loaded only where there is a chart, and without delaying the rest of the page.
if (document.querySelector(".chart")) {
  const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotlyUrl });
  script.addEventListener("load", () => document.querySelectorAll(".chart").forEach(initializeChart));
  document.head.append(script);
}

// Return the path and query of `href`, with the parameter `name` set to `value`, or removed if that is empty.
function setUrlParameter(href, name, value) {
  const url = new URL(href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  return url.pathname + url.search + url.hash;
}

// Set the hidden field `name` in each form that leads back to this page, unless the form shows that field itself.
function setHiddenFields(name, value) {
  for (const form of document.forms) {
    if (new URL(form.action).pathname !== location.pathname || form.method !== "get") continue;
    const field = form.elements[name] ?? Object.assign(document.createElement("input"), { type: "hidden", name });
    if (field.type === "hidden") form.appendChild(field).value = value;
  }
}

// A filter applies to the search and to its form's download link as soon as it is chosen.
function shareFilter({ form, name, value }) {
  setHiddenFields(name, value);
  for (const link of form.querySelectorAll("a")) link.href = setUrlParameter(link.href, name, value);
}

for (const select of document.querySelectorAll("main form.filters:not([method]) select")) {
  select.addEventListener("change", () => shareFilter(select));
  select.form.addEventListener("reset", () => setTimeout(shareFilter, 0, select));
}

// Set a tab's query parameter in the current URL, and in each link and form that leads back to this page.
function saveTabInUrl({ name, value }) {
  history.replaceState(null, "", setUrlParameter(location.href, name, value));
  for (const link of document.links) {
    const isToThisPage = link.host === location.host && link.pathname === location.pathname;
    if (isToThisPage && !link.hasAttribute("data-keep-url")) link.href = setUrlParameter(link.href, name, value);
  }
  setHiddenFields(name, value);
}

for (const tabs of document.querySelectorAll("fieldset.tabs")) {
  tabs.addEventListener("change", (event) => saveTabInUrl(event.target));
  if (new URLSearchParams(location.search).has(tabs.elements[0].name)) saveTabInUrl(tabs.querySelector(":checked"));
}

// Save the open <details>, the viewport offset of `card` and the clicked `link`, to restore after the next page load.
function saveViewState(card, link) {
  const summaries = document.querySelectorAll("details[open] > summary");
  sessionStorage.viewState = JSON.stringify({
    path: location.pathname,
    cardId: card.id,
    top: card.getBoundingClientRect().top,
    openSummaries: [...summaries].map((summary) => summary.textContent),
    rel: link?.rel,
  });
}

// Apply and delete the state from saveViewState. State that was saved on another page is discarded.
function restoreViewState() {
  const state = JSON.parse(sessionStorage.viewState ?? "{}");
  delete sessionStorage.viewState;
  if (state.path !== location.pathname) return;
  for (const summary of document.querySelectorAll("summary")) {
    summary.parentElement.open ||= state.openSummaries.includes(summary.textContent);
  }
  const card = document.getElementById(state.cardId);
  card?.querySelector(`a[rel="${state.rel}"]`)?.focus({ preventScroll: true });
  if (card) scrollBy(0, card.getBoundingClientRect().top - state.top);
}

addEventListener("pageshow", (event) => {
  restoreViewState();
  // A page from the back/forward cache keeps edited filters, which would not match the numbers that it shows.
  if (event.persisted) for (const form of document.querySelectorAll("form.filters")) form.reset();
});
for (const link of document.querySelectorAll(".stepper a")) {
  link.addEventListener("click", () => saveViewState(link.closest(".card, .past-banner"), link));
}

// A link with the role "switch" is expected to respond to the space bar.
for (const link of document.querySelectorAll("a[role=switch]")) {
  link.addEventListener("keydown", (event) => {
    if (event.key !== " ") return;
    event.preventDefault();
    link.click();
  });
}

// The clock's form closes as a menu does.
const clock = document.querySelector("details.clock");
addEventListener("pointerdown", (event) => (clock.open &&= clock.contains(event.target)));
addEventListener("keydown", (event) => (clock.open &&= event.key !== "Escape"));

// Copy the text of `element`, and confirm it on `button`.
function copyText(element, button) {
  // The Clipboard API is unavailable over plain HTTP, which office networks often use for the dashboard.
  getSelection().selectAllChildren(element);
  if (document.execCommand("copy")) button.textContent = button.dataset.done;
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => copyText(document.getElementById(button.dataset.copy), button));
}

// Reload an idle page, such as a wall display, so that it does not show stale data as current.
// If the server is unreachable, show a warning instead.
if (document.querySelector("[data-refresh]") && !document.querySelector(".past-banner")) {
  const warning = Object.assign(document.createElement("p"), { className: "notice alarm", role: "alert" });
  let lastInputTime = 0;
  for (const eventType of ["pointerdown", "keydown", "wheel"]) {
    addEventListener(eventType, () => (lastInputTime = Date.now()));
  }
  setInterval(async () => {
    const hasTypedText = [...document.querySelectorAll("form[method=post] input:not([type])")].some((field) => field.value);
    if (Date.now() - lastInputTime < MIN_IDLE_MS || hasTypedText) return;
    const response = await fetch(location.origin + "/healthz").catch(() => null);
    if (response?.ok) {
      saveViewState(document.querySelector("main"));
      return location.reload();
    }
    warning.textContent = document.body.dataset.staleMessage;
    document.querySelector("main").prepend(warning);
  }, REFRESH_INTERVAL_MS);
}
