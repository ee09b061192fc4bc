// The filters and the selection that the plot, the table and the detail share. Both are saved in the URL fragment.
const form = getElement("filters");
const getRangeValue = (row) => findColumn(controls.column.value).values[row];
const FILTERS = {
  kind: (row, kind) => states.kind[row] === kind,
  parity: (row, index) => states.parity[row] === parities[index],
  mode: (row, mode) => getConfinedMode(row) === Number(mode),
  confined: (row) => states.c[row] > 0,
  uncertain: isUncertain,
  disagree: (row) => new Set(data.methods.map(({ c }) => c[data.bandIndices[row]]).filter((c) => c !== null)).size > 1,
  column: (row) => getRangeValue(row) !== null,
  min: (row, limit) => !controls.column.value || getRangeValue(row) >= Number(limit),
  max: (row, limit) => !controls.column.value || getRangeValue(row) <= Number(limit),
};
const KEY_STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };
let redrawTimer = 0;

function saveView() {
  const parameters = new URLSearchParams(new FormData(form));
  for (const name of ["selectedRow", "sortColumn", "isDescending"]) parameters.set(name, view[name]);
  history.replaceState(null, "", `#${parameters}`);
}

function restoreView() {
  const parameters = new URLSearchParams(location.hash.slice(1) || data.initialView);
  for (const control of controls) {
    if (control.type === "checkbox") control.checked = parameters.has(control.name);
    else if (control.type === "number") control.value = parameters.get(control.name) ?? "";
    else control.selectedIndex = Math.max(0, [...control.options].findIndex(({ value }) => value === parameters.get(control.name)));
  }
  view.selectedRow = parseInt(parameters.get("selectedRow"));
  view.sortColumn = parameters.get("sortColumn") ?? "";
  view.isDescending = parameters.get("isDescending") === "true";
  applyFilters();
}

// Return the first of `rows` that is confidently confined, else confined, else the first; null if there is none.
const findDefaultRow = (rows) => rows.find((row) => states.c[row] && !isUncertain(row)) ?? rows.find((row) => states.c[row]) ?? rows[0] ?? null;

function applyFilters() {
  const active = [...new FormData(form)].filter(([name, value]) => value && name in FILTERS);
  view.rows = sortRows(allRows.filter((row) => active.every(([name, value]) => FILTERS[name](row, value))));
  if (!view.rows.includes(view.selectedRow)) view.selectedRow = findDefaultRow(view.rows);
  getElement("count").textContent = `${view.rows.length} of ${allRows.length} ${noun}s`;
  drawTable(0);
  drawPlot();
  revealSelectedRow();
  showDetail();
}

function selectRow(row) {
  view.selectedRow = row;
  revealSelectedRow();
  // Debounce: while a key repeats, only the last row is drawn.
  clearTimeout(redrawTimer);
  redrawTimer = setTimeout(() => {
    showDetail();
    Plotly.relayout("plot", { shapes: createShapes() });
    saveView();
  }, 50);
}

// Sort by the column `name`, or reverse the order, and select the first row.
function sortByColumn(name) {
  view.isDescending = view.sortColumn === name && !view.isDescending;
  view.sortColumn = name;
  sortRows(view.rows);
  drawTable(0);
  getElement("bands").querySelector("[aria-sort] button").focus({ preventScroll: true });
  selectRow(view.rows[0] ?? null);
}

function moveSelection(event) {
  if (!(event.key in KEY_STEPS) || !view.rows.length || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const index = view.rows.indexOf(view.selectedRow) + KEY_STEPS[event.key];
  selectRow(view.rows[Math.min(Math.max(index, 0), view.rows.length - 1)]);
}

function toggleDetail() {
  const isClosed = getElement("detail").classList.toggle("closed");
  Object.assign(getElement("toggle-detail"), { textContent: isClosed ? "open" : "close", ariaExpanded: !isClosed });
  showDetail();
}

for (const { name, values } of COLUMNS) {
  if (values.some((value) => typeof value === "number")) controls.column.add(new Option(name));
}
createPictureElements();
controls.uncertain.disabled = !states.confidence;
restoreView();
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", () => {
  applyFilters();
  saveView();
});
getElement("plot").on("plotly_click", ({ points }) => {
  getElement("bands").focus({ preventScroll: true });
  selectRow(points[0].customdata);
});
getElement("bands").addEventListener("click", ({ target }) => {
  const { row, column } = target.closest("[data-row], [data-column]")?.dataset ?? {};
  if (row) selectRow(Number(row));
  if (column) sortByColumn(column);
});
getElement("bands").addEventListener("keydown", moveSelection);
getElement("previous").addEventListener("click", () => selectRow(view.rows[pageStart - PAGE_SIZE]));
getElement("next").addEventListener("click", () => selectRow(view.rows[pageStart + PAGE_SIZE]));
getElement("toggle-detail").addEventListener("click", toggleDetail);
addEventListener("hashchange", restoreView);
addEventListener("resize", fitColumns);
// The plot's height also changes with the text around it, which Plotly's own resize handler does not observe.
new ResizeObserver(() => Plotly.Plots.resize("plot")).observe(getElement("plot"));
