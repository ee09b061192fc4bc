// The main plot: the band diagram, with a panel for each parity, or the plane of Ẽ and Ṽ.
const SYMBOLS = [  // By parity index, and then by kind.
  { point: "circle", line: "triangle-up", plane: "square", extended: "circle" },
  { point: "diamond", line: "triangle-down", plane: "hexagon", extended: "x" },
  { point: "star", line: "triangle-left", plane: "pentagon", extended: "cross" },
  { point: "hexagram", line: "triangle-right", plane: "hourglass", extended: "diamond" },
];
const MAX_MARKERS = 4000;  // With more states, the confident extended ones are drawn as lines only.
const MAX_MODE_LABELS = 60;

// Return the coordinates of each state, the axis titles and the panels of the selected plot type.
function getProjection() {
  const plane = {
    x: states.E_rel, y: states.V_rel, xTitle: "Ẽ, energy near the defect", yTitle: "Ṽ, relative mode volume", isLogarithmic: true, panels: [null],
    key: "Ẽ (E_rel) is the fraction of the energy in V_C, the box around the defect. Ṽ (V_rel) is the mode volume over the supercell's.",
  };
  if (controls.plot.value === "plane") return plane;
  const panels = controls.parity?.value ? [parities[controls.parity.value]] : parities;
  if (!states.freq) return { ...plane, x: states.band, xTitle: "band", panels, key: `The run has no frequencies. ${plane.key}` };
  const bands = { y: states.freq, yTitle: escapeMarkup(data.frequencyLabel), panels, key: data.unitCaption, hasBackground: true };
  if (!data.diagram.k) return { ...bands, x: states.band, xTitle: "band" };
  return { ...bands, x: data.diagram.k, isAlongK: true, key: `${data.unitCaption} Numbers: the confined modes.` };
}

// Return the traces behind the states of one parity: host gaps, continuum, light cone and corners of the k-path.
function createBackground(parity, [left, right], top) {
  const createArea = (name, fillcolor, polygons) => ({
    ...joinLines(polygons.map((corners) => [...corners, corners[0]])), name, fill: "toself", fillcolor, line: { width: 0 }, legendrank: 2000,
  });
  const extendUpwards = ([k, freq]) => [...k.map((x, i) => [x, freq[i]]), [k.at(-1), top + Math.abs(top)], [k[0], top + Math.abs(top)]];
  const gaps = (data.diagram.gaps[parity] ?? []).map(([low, high]) => [[left, low], [right, low], [right, high], [left, high]]);
  const traces = gaps.length ? [createArea("gap of the host", data.colors.gap, gaps)] : [], panel = data.diagram.panels[parity];
  if (!panel) return traces;
  const fillpattern = { shape: "/", fgcolor: "#ccc", bgcolor: "white", size: 6 };
  traces.push({ ...createArea("above the last band", "white", [extendUpwards(panel.highestBand)]), fillpattern });
  if (panel.continuum.length) traces.push({ ...createArea("continuum", "#dcdcdc", panel.continuum), line: { width: 0.6, color: "#dcdcdc" } });
  if (panel.lightLine?.[1].some((freq) => freq < top)) traces.push(createArea("light cone", "rgba(217, 154, 61, 0.3)", [extendUpwards(panel.lightLine)]));
  return traces;
}

// Return each mode as a line along k. A state colours it half-way to its neighbours.
function createModeLines(rows, { x, y }, filteredRows) {
  const segments = [];
  for (const modeRows of Map.groupBy(rows, (row) => states.mode[row]).values()) {
    modeRows.forEach((row, i) => {
      const getMidpoint = (other = row) => [(x[row] + x[other]) / 2, (y[row] + y[other]) / 2];
      if (filteredRows.has(row)) segments.push({ kind: states.kind[row], line: [getMidpoint(modeRows[i - 1]), [x[row], y[row]], getMidpoint(modeRows[i + 1])] });
    });
  }
  return [...Map.groupBy(segments, ({ kind }) => kind)].map(([kind, group]) => ({
    ...joinLines(group.map(({ line }) => line)),
    line: kind === "extended" ? { color: "#999", width: 0.5 } : { color: data.colors[kind], width: 1.5 },
  }));
}

// Return an annotation with the number of each confined mode. Consecutive modes are labelled at different k.
function createModeLabels(rows, { x, y }, xref) {
  const modes = [...Map.groupBy(rows.filter(getConfinedMode).sort((a, b) => a - b), getConfinedMode)].sort(([a], [b]) => a - b);
  return modes.slice(0, MAX_MODE_LABELS).map(([mode, modeRows]) => {
    const row = modeRows[Math.floor(modeRows.length * [0.35, 0.5, 0.65][mode % 3])];
    return { text: String(mode), x: x[row], y: y[row], xref, yshift: 12, showarrow: false, bgcolor: "rgba(255, 255, 255, 0.7)", borderpad: 0 };
  });
}

const formatSeriesName = (row) => `${parities.length > 1 ? escapeMarkup(states.parity[row]) : ""} ${states.kind[row]}`.trim();

function getMarker(row, isOpen) {
  const kind = states.kind[row], parityIndex = parities.indexOf(states.parity[row]), isExtended = kind === "extended";
  return {
    symbol: SYMBOLS[parityIndex % SYMBOLS.length][kind] + (isOpen ? "-open" : ""), color: isExtended ? "#555" : data.colors[kind],
    size: isExtended && !isOpen ? 4 + 2 * (parityIndex > 0) : 8, line: { width: isOpen ? 1.3 : 0 },
  };
}

function createMarkers(rows, { x, y }) {
  return [...Map.groupBy(rows, (row) => formatSeriesName(row) + (isUncertain(row) ? ", uncertain" : ""))].map(([meta, group]) => ({
    x: group.map((row) => x[row]), y: group.map((row) => y[row]), mode: "markers", marker: getMarker(group[0], isUncertain(group[0])), meta, hoverinfo: "skip",
  }));
}

// Return one entry for each kind and parity, and a single one for all uncertain states.
function createLegendEntries(rows) {
  const createEntry = (name, marker, legendrank) => ({ x: [null], y: [null], mode: "markers", name, marker, legendrank });
  const entries = [...Map.groupBy(rows, formatSeriesName)].map(([name, [row]]) => createEntry(name, getMarker(row, false), 100 - states.c[row]));
  return rows.some(isUncertain) ? [...entries, createEntry("uncertain", { symbol: "circle-open", color: "#555", size: 8 }, 200)] : entries;
}

// Plotly does not pick the nearest of overlapping markers, so an invisible line through all states receives the pointer.
function createPointerTargets(rows, { x, y }) {
  const text = rows.map((row) => [
    escapeMarkup(formatStateName(row)), getConfinedMode(row) && `mode ${getConfinedMode(row)}`, formatLabel(row),
    states.freq && `${escapeMarkup(data.frequencyLabel)}: ${formatValue(states.freq[row], "freq")}`,
  ].filter(Boolean).join("<br>"));
  return { x: rows.map((row) => x[row]), y: rows.map((row) => y[row]), customdata: rows, text, mode: "lines", line: { width: 0 }, hoverinfo: "text" };
}

// Return the ring around the selected state, and the vertical lines at the corners of the k-path.
function createShapes() {
  const { x, y, panels, isAlongK } = getProjection(), row = view.selectedRow, getAxisName = (index) => (index > 0 ? `x${index + 1}` : "x");
  const corners = (isAlongK ? panels : []).flatMap((parity, index) => data.diagram.panels[parity].corners.map((k) => (
    { type: "line", xref: getAxisName(index), yref: "paper", x0: k, x1: k, y0: 0, y1: 1, line: { width: 0.6, color: "black" } }
  )));
  if (row === null || x[row] === null || y[row] === null) return corners;
  return [...corners, {
    type: "circle", xref: getAxisName(panels.indexOf(states.parity[row])), yref: "y", xsizemode: "pixel", ysizemode: "pixel",
    xanchor: x[row], yanchor: y[row], x0: -8, x1: 8, y0: -8, y1: 8, line: { color: "darkorange", width: 2.5 },
  }];
}

function drawPlot() {
  const projection = getProjection(), { x, y, panels, isAlongK, isLogarithmic } = projection, filteredRows = new Set(view.rows), traces = [];
  const definedRows = allRows.filter((row) => x[row] !== null && y[row] !== null);
  const yRange = (projection.hasBackground && data.frequencyRange) || computeRange(definedRows.map((row) => y[row]), isLogarithmic);
  const logOptions = { type: "log", ...(yRange[1] < 1000 * yRange[0] ? { dtick: "D2", minorloglabels: "complete" } : {}) };
  const layout = {
    font: FONT, margin: { l: 50, r: 28, t: 26, b: 40 }, hovermode: "closest", hoverdistance: -1, hoverlabel: { bgcolor: "white" },
    // The zoom survives a change of filter, but not one of the axes.
    uirevision: JSON.stringify([controls.plot.value, panels]), dragmode: DRAG_MODE, showlegend: true, shapes: createShapes(), annotations: [],
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", itemclick: false, itemdoubleclick: false, maxheight: 0.4 },
    yaxis: createAxis(projection.yTitle, yRange, { mirror: panels.length > 1 ? "all" : true, ...(isLogarithmic ? logOptions : { type: "linear" }) }),
    modebar: { orientation: "v" },
  };
  panels.forEach((parity, index) => {
    const panelRows = definedRows.filter((row) => parity === null || states.parity[row] === parity), suffix = index ? index + 1 : "";
    const visibleRows = panelRows.filter((row) => filteredRows.has(row)).sort((a, b) => states.c[a] - states.c[b]);
    const markedRows = isAlongK && visibleRows.length > MAX_MARKERS ? visibleRows.filter((row) => states.c[row] || isUncertain(row)) : visibleRows;
    const xRange = computeRange(panelRows.map((row) => x[row]));
    const layers = [
      ...(projection.hasBackground ? createBackground(parity, xRange, yRange[1]) : []),
      ...(isAlongK ? createModeLines(panelRows, projection, filteredRows) : []),
      ...createMarkers(markedRows, projection), ...createLegendEntries(markedRows), createPointerTargets(visibleRows, projection),
    ];
    for (const trace of layers) {
      traces.push({ ...trace, xaxis: `x${suffix}`, showlegend: Boolean(trace.name) && !traces.some((other) => other.name === trace.name) });
    }
    if (isAlongK) layout.annotations.push(...createModeLabels(visibleRows, projection, `x${suffix}`));
    const title = (panels.length > 1 ? `<b>${escapeMarkup(parity)}</b>: ` : "") + (projection.xTitle ?? data.diagram.panels[parity].title);
    const domain = [(index + (index ? 0.05 : 0)) / panels.length, (index + (index < panels.length - 1 ? 0.95 : 1)) / panels.length];
    const ticks = x === states.band && xRange[1] - xRange[0] < 8 ? { dtick: 1 } : {};
    layout[`xaxis${suffix}`] = createAxis(title, xRange, { domain, anchor: "y", tickangle: 0, ...ticks });
  });
  getElement("plot-key").textContent = projection.key;
  drawFigure("plot", traces, layout, CONFIG);
}
