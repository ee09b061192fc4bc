// The table of the rows that pass the filters, one page at a time.
const PAGE_SIZE = 500;
// `priority` 0 is always shown; higher ones are dropped first when the table is too wide; null needs "all columns".
const COLUMNS = [
  ...data.columns.map((column) => ({ ...column, values: states[column.name] })),
  ...data.methods.filter(({ table }) => table !== data.table).map(({ title, table, c }, index) => ({
    name: title, unit: "", description: `The band's c in ${table}.csv`, priority: index || !hasKPath ? data.methodPriority + index / 10 : null,
    values: data.bandIndices.map((band) => c[band]), isMethod: true,
  })),
];
const findColumn = (name) => COLUMNS.find((column) => column.name === name);
let pageStart = 0;

// Sort `rows` in place by the sort column. Empty values come last in both directions.
function sortRows(rows) {
  const values = findColumn(view.sortColumn)?.values, sign = view.isDescending ? -1 : 1;
  const isEmpty = (row) => (values[row] ?? "") === "";
  return values ? rows.sort((a, b) => isEmpty(a) - isEmpty(b) || sign * ((values[a] > values[b]) - (values[a] < values[b]))) : rows;
}

function drawTable(start) {
  const table = getElement("bands"), head = document.createElement("thead"), body = document.createElement("tbody"), count = view.rows.length;
  const isPinned = ({ name, priority }) => controls.wide.checked || priority === 0 || [view.sortColumn, controls.column.value].includes(name);
  const columns = COLUMNS.filter((column) => isPinned(column) || column.priority !== null), headRow = appendElement(head, "tr");
  pageStart = start;
  for (const column of columns) {
    const { name, unit, description, priority } = column;
    const cell = appendElement(headRow, "th", { scope: "col", title: description, "data-column": name, "data-priority": isPinned(column) ? 0 : priority });
    cell.ariaSort = name !== view.sortColumn ? null : view.isDescending ? "descending" : "ascending";
    appendElement(cell, "button", {}, name.replace(/_(?!rel)/g, " "));
    if (unit) appendElement(cell, "small", {}, unit);
  }
  for (const row of view.rows.slice(start, start + PAGE_SIZE)) {
    const attributes = { id: `row-${row}`, "data-row": row, "aria-selected": row === view.selectedRow, class: isUncertain(row) ? "uncertain" : "" };
    const line = appendElement(body, "tr", attributes);
    for (const { name, values } of columns) {
      appendElement(line, "td", name === "kind" ? { style: `color: ${data.colors[values[row]]}` } : {}, formatValue(values[row], name));
    }
  }
  table.replaceChildren(head, body);
  getElement("pages").hidden = count <= PAGE_SIZE;
  getElement("page").textContent = `${start + 1} to ${Math.min(start + PAGE_SIZE, count)} of ${count}`;
  getElement("previous").disabled = !start;
  getElement("next").disabled = start + PAGE_SIZE >= count;
  fitColumns();
  getElement("scroll").scrollTop = 0;
}

// Hide whole columns, highest priority number first, until the table fits without horizontal scrolling.
const hiddenColumnStyle = appendElement(document.head, "style");
function fitColumns() {
  const container = getElement("scroll");
  hiddenColumnStyle.textContent = "";
  const cells = [...getElement("bands").tHead.rows[0].cells].filter((cell) => Number(cell.dataset.priority));
  const widths = new Map(cells.map((cell) => [cell, cell.offsetWidth]));
  let excessWidth = container.scrollWidth - container.clientWidth, rules = "";
  for (const cell of cells.sort((a, b) => b.dataset.priority - a.dataset.priority)) {
    if (excessWidth <= 0) break;
    rules += `#bands tr > :nth-child(${cell.cellIndex + 1}) { display: none; }`;
    excessWidth -= widths.get(cell) - 1;
  }
  hiddenColumnStyle.textContent = rules;
}

// Mark the selected row, and scroll the table (but not the window) to it.
function revealSelectedRow() {
  const table = getElement("bands"), container = getElement("scroll"), index = view.rows.indexOf(view.selectedRow);
  table.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
  if (index < 0) return;
  if (index < pageStart || index >= pageStart + PAGE_SIZE) drawTable(index - (index % PAGE_SIZE));
  const line = getElement(`row-${view.selectedRow}`);
  line.setAttribute("aria-selected", true);
  table.setAttribute("aria-activedescendant", line.id);
  const maxScroll = line.offsetTop - table.tHead.offsetHeight, minScroll = line.offsetTop + line.offsetHeight + 1 - container.clientHeight;
  const isFarBelow = minScroll > container.scrollTop + 2 * line.offsetHeight;
  container.scrollTop = isFarBelow ? maxScroll : Math.min(Math.max(container.scrollTop, minScroll), maxScroll);
}
