// The data and helpers that the plot, the table and the detail share. A row is an index into the columns of `states`.
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const { states, noun } = data;
const allRows = states.band.map((_, row) => row);
const parities = [...new Set(states.parity)];
const hasKPath = noun === "state";
const controls = getElement("filters").elements;
const view = { rows: allRows, selectedRow: null, sortColumn: "", isDescending: false };

const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1b1b1b" };
// On a touch screen, a swipe scrolls the page. The buttons of the main plot turn zooming on.
const DRAG_MODE = matchMedia("(pointer: coarse)").matches ? false : "zoom";
// Plotly's own reset returns to the ranges of the first plot in an element, which may have had other axes.
const CONFIG = {
  displaylogo: false, responsive: true, showTips: false, doubleClick: false,
  modeBarButtons: [["zoom2d", "pan2d", { name: "Reset axes", icon: Plotly.Icons.home, click: ({ id }) => resetZoom(id) }, "toImage"]],
};
const initialRanges = new Map();  // By element ID: the layout update that undoes any zoom.

// Draw or update the plot in the element `id`. Every axis of `layout` comes from `createAxis`.
function drawFigure(id, traces, layout, config) {
  if (!initialRanges.has(id)) getElement(id).addEventListener("mousedown", handleDoubleClick, { capture: true });
  const axes = Object.entries(layout).filter(([name]) => /^[xy]axis/.test(name));
  initialRanges.set(id, Object.fromEntries(axes.map(([name, { range }]) => [`${name}.range`, [...range]])));
  Plotly.react(id, traces, layout, config);
}

// The browser's click count holds even if drawing the first click's selection takes longer than Plotly would wait.
function handleDoubleClick(event) {
  if (event.detail !== 2) return;
  event.stopPropagation();
  resetZoom(event.currentTarget.id);
}

const resetZoom = (id) => Plotly.relayout(id, structuredClone(initialRanges.get(id)));

// Return the layout of an axis. `range` is in data units, also on a logarithmic axis.
function createAxis(title, range, options = {}) {
  return {
    showline: true, mirror: true, linecolor: "#888", ticks: "outside", zeroline: false, showgrid: false, automargin: true,
    title: { text: title, standoff: 6 }, range: options.type === "log" ? range.map(Math.log10) : [...range], ...options,
  };
}

// Return the range of `values` with a margin of 4%.
function computeRange(values, isLogarithmic = false) {
  if (isLogarithmic) return computeRange(values.map(Math.log10)).map((exponent) => 10 ** exponent);
  const low = values.reduce((a, b) => Math.min(a, b), Infinity), high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const margin = 0.04 * (high - low || Math.abs(high) || 1);
  return values.length ? [low - margin, high + margin] : [0, 1];
}

const isUncertain = (row) => states.confidence?.[row] < data.confidenceThreshold;
const getConfinedMode = (row) => (hasKPath && states.c[row] ? (states.mode?.[row] ?? null) : null);

// `text` becomes a text node, so it cannot inject markup.
function appendElement(parent, tag, attributes = {}, text = "") {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Plotly parses some HTML tags in its labels.
const escapeMarkup = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// Format a value of the column `name`. A confidence is rounded down, so that it never crosses the threshold.
function formatValue(value, name = "") {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return String(value ?? "");
  if (name === "confidence") return (Math.floor(100 * value + 1e-6) / 100).toFixed(2);
  if (Number.isInteger(value)) return String(value);
  const digitCount = ["freq", "freq_min", "freq_max", "freq_thz", "wavelength_nm"].includes(name) ? 5 : 3;
  const text = value.toPrecision(digitCount);
  return text.includes("e+") && Math.abs(value) < 1e6 ? value.toFixed(0) : text;
}

function formatStateName(row) {
  const vector = ["k1", "k2", "k3"].map((name) => states[name]?.[row] ?? null);
  const k = vector.includes(null) ? "" : `, k = (${vector.map((x) => Number(x.toPrecision(4))).join(", ")})`;
  return `${states.parity[row]} band ${states.band[row]}${hasKPath ? ` at k-point ${states.k[row]}${k}` : ""}`.trim();
}

function formatLabel(row) {
  const confidence = states.confidence ? `, confidence ${formatValue(states.confidence[row], "confidence")}` : "";
  return `${states.kind[row]} (c = ${states.c[row]})${confidence}`;
}

// Return one trace that draws all `lines`, each an array of [x, y] points.
function joinLines(lines) {
  const points = lines.flatMap((line) => [...line, [null, null]]);
  return { x: points.map(([x]) => x), y: points.map(([, y]) => y), mode: "lines", hoverinfo: "skip" };
}
