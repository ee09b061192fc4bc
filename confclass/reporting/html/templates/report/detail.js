// The detail of the selected state: its density, its decay, all its columns and the evidence for its label.
const HEATMAP_PIXELS = 200;  // Along the longer side.
const fieldIndices = new Map(data.fields.map(({ row }, index) => [row, index]));
const decodeImage = (image) => Array.from(atob(image.bytes), (character) => (character.charCodeAt(0) / 255) ** 2);
const DETAIL_LAYOUT = { font: FONT, margin: { l: 45, r: 10, t: 24, b: 38 }, showlegend: false, dragmode: DRAG_MODE };
const DETAIL_CONFIG = { ...CONFIG, displayModeBar: false };

function createPictureElements() {
  if (!data.fields.length) return;
  getElement("pictures").classList.toggle("sides", data.views.length > 1);
  data.views.forEach((side, index) => appendElement(getElement("pictures"), "div", { id: `field-${index}`, class: side.labels.length > 1 ? "map" : "" }));
  appendElement(getElement("pictures"), "div", { id: "decay" });
}

function drawProfile(id, image, side, color) {
  const [[length]] = side.basis;
  const createTrace = (source) => ({ y: decodeImage(source), x0: side.center[0] - length / 2, dx: length / source.shape[0], mode: "lines" });
  const medium = data.medium ? [{ ...createTrace(data.medium), fill: "tozeroy", fillcolor: "#ddd", line: { width: 0, simplify: false }, hoverinfo: "skip" }] : [];
  const layout = { ...DETAIL_LAYOUT, xaxis: createAxis(side.titles[0], side.ranges[0]), yaxis: createAxis("density / peak", [0, 1.05]), uirevision: id };
  drawFigure(id, [...medium, { ...createTrace(image), line: { color, width: 1.5, simplify: false }, hoverinfo: "x+y" }], layout, DETAIL_CONFIG);
}

// Interpolate an image along the lattice vectors onto a Cartesian grid. Points outside the supercell are null.
function resampleImage(image, side) {
  const [[ax, ay], [bx, by]] = side.basis, [nu, nv] = image.shape, values = decodeImage(image), determinant = ax * by - ay * bx;
  const [x, y] = side.ranges.map(([low, high], axis) => {
    const imagePixels = side.basis.reduce((sum, edge, i) => sum + (Math.abs(edge[axis]) / (high - low)) * side.repeats[i] * image.shape[i], 0);
    const count = Math.round(Math.max(HEATMAP_PIXELS * side.boxSize[axis], Math.min(imagePixels, 4 * HEATMAP_PIXELS)));
    return Array.from({ length: count }, (_, i) => low + ((high - low) * (i + 0.5)) / count);
  });
  const getValue = (i, j) => values[(i % nu) * nv + (j % nv)];
  const z = y.map((pointY) => x.map((pointX) => {
    const dx = pointX - side.center[0], dy = pointY - side.center[1];
    const u = (dx * by - dy * bx) / determinant, v = (dy * ax - dx * ay) / determinant;
    if (Math.abs(u) > 0.5 || Math.abs(v) > 0.5) return null;
    const p = (u + 0.5) * side.repeats[0] * nu, q = (v + 0.5) * side.repeats[1] * nv, i = Math.floor(p), j = Math.floor(q);
    const interpolateRow = (n) => getValue(n, j) * (j + 1 - q) + getValue(n, j + 1) * (q - j);
    return interpolateRow(i) * (i + 1 - p) + interpolateRow(i + 1) * (p - i);
  }));
  return { x, y, z };
}

function drawHeatmap(id, image, side) {
  const colorbar = { title: { text: "density / peak", side: "right" }, thickness: 10, outlinewidth: 0, xpad: 4, dtick: 0.5 };
  const heatmap = {
    type: "heatmap", ...resampleImage(image, side), zmin: 0, zmax: 1, zsmooth: "fast", colorscale: data.colorscale, colorbar, hoverongaps: false,
    hovertemplate: `${side.labels[0]} = %{x:.3g}, ${side.labels[1]} = %{y:.3g}: %{z:.2g}<extra></extra>`,
  };
  const outline = { ...joinLines(side.outline), line: { color: "rgba(255, 255, 255, 0.5)", width: 0.7 } };
  const [xScale, yScale] = side.ranges.map(([low, high], axis) => side.boxSize[axis] / (high - low));
  const layout = {
    ...DETAIL_LAYOUT, uirevision: id, title: { text: side.hiddenAxis && `mean along ${side.hiddenAxis}`, font: FONT },
    xaxis: createAxis(side.titles[0], side.ranges[0], { constrain: "domain" }),
    yaxis: createAxis(side.titles[1], side.ranges[1], { constrain: "domain", scaleanchor: "x", scaleratio: yScale / xScale }),
  };
  drawFigure(id, [heatmap, outline], layout, DETAIL_CONFIG);
}

function drawDecay(curves) {
  getElement("decay").hidden = !curves.length;
  if (!curves.length) return;
  const traces = curves.map(([name, kind, radiiIndex, logarithms]) => ({
    name, x: data.radii[radiiIndex], y: logarithms.map((value) => 10 ** value), mode: logarithms.length > 60 ? "lines" : "lines+markers", hoverinfo: "x+y",
    marker: { size: 5, symbol: SYMBOLS[0][kind] }, line: { color: data.colors[kind], width: 1.3 },
  }));
  const range = computeRange([0.1, 2, ...traces.flatMap(({ y }) => y)], true);
  const layout = {
    ...DETAIL_LAYOUT, showlegend: true, legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", maxheight: 0.4 },
    xaxis: createAxis(data.distanceLabel, computeRange(traces.flatMap(({ x }) => x))),
    yaxis: createAxis("envelope / mean", range, { type: "log", dtick: Math.ceil(Math.log10(range[1] / range[0]) / 5), exponentformat: "power" }),
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: "#888", width: 1, dash: "dot" } }],
  };
  drawFigure("decay", traces, layout, DETAIL_CONFIG);
}

function describeField(field) {
  if (!data.fields.length) return "The run was read from a table, and has no densities.";
  if (!field) return `The page has the densities of ${data.fields.length} states, the confined and uncertain ones first. This state is not among them.`;
  const decay = field.curves.length ? "In the decay plot, the dotted line is a uniform density." : "";
  return `${field.isEnvelope ? "The envelope (the density on a coarser grid)" : "The density"}, over the medium. ${data.viewCaption} ${decay}`;
}

function showValues(row, fieldIndex) {
  const formatMethod = (c) => `${data.kinds[c]} (c = ${c})`;
  const items = [
    ...COLUMNS.filter(({ name, isMethod }) => !isMethod && !["parity", "k", "band", "c", "kind", "reason"].includes(name)).map(({ name, unit, description, values }) => (
      { section: `${data.table}.csv`, name, description, value: formatValue(values[row], name), unit }
    )),
    ...data.methods.map(({ title, table, c }) => ({ section: "The band's label by each method", name: title, description: `${table}.csv`, value: formatMethod(c[data.bandIndices[row]]) })),
    ...data.evidence.map(([topic, name, values]) => ({ section: `evidence.csv: ${topic}`, name, value: formatValue(values[fieldIndex]) })),
  ].filter(({ value }) => value !== "");
  const table = getElement("evidence");
  table.replaceChildren();
  items.forEach(({ section, name, description, value, unit }, index) => {
    if (section !== items[index - 1]?.section) appendElement(appendElement(table, "tr"), "th", { colspan: 2 }, section);
    const line = appendElement(table, "tr"), nameCell = appendElement(line, "td", {}, name);
    if (description) appendElement(nameCell, "small", {}, description);
    appendElement(line, "td", {}, unit ? `${value} ${unit}` : value);
  });
}

function showDetail() {
  const row = view.selectedRow, fieldIndex = fieldIndices.get(row), field = data.fields[fieldIndex];
  getElement("selection").textContent = row === null ? `No ${noun} passes the filters` : `${formatStateName(row)}: ${formatLabel(row)}`;
  getElement("reason").textContent = `Uncertain: ${states.reason?.[row]}`;
  getElement("reason").hidden = !states.reason?.[row];
  getElement("detail-body").hidden = row === null;
  getElement("pictures").hidden = !field;
  if (row === null || !getElement("detail-body").checkVisibility()) return;
  getElement("caption").textContent = describeField(field);
  showValues(row, fieldIndex);
  if (!field) return;
  data.views.forEach((side, index) => {
    if (side.labels.length > 1) drawHeatmap(`field-${index}`, field.images[index], side);
    else drawProfile(`field-${index}`, field.images[index], side, data.colors[states.kind[row]]);
  });
  drawDecay(field.curves);
}
