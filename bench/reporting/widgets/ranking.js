WIDGETS.ranking = (root, data) => (state) => {
  const view = data.selections[state.selection], metric = data.metrics[state.metric];
  const ranked = view.points[state.metric][metric.needsOod ? state.ood : ""];
  const points = ranked.filter(([row, mean]) => mean !== null && state.matches(view.labels[row], data.keys[row]));
  const [rows, means, lows, highs] = [0, 1, 2, 3].map((at) => points.map((point) => point[at]));
  // Many rows stand side by side, so that the table stays on the first screen.
  const isWide = ranked.length > 12, [value, place] = isWide ? ["y", "x"] : ["x", "y"];
  const names = rows.map((row) => {
    // The end stays, since it has the row's settings and flags.
    const whole = view.labels[row], half = isWide ? 13 : 20;
    const label = plain(whole.length > 2 * half + 1 ? `${whole.slice(0, half)}…${whole.slice(-half)}` : whole);
    return view.tags[row] ? `<b>${label} (${view.tags[row]})</b>` : label;
  });
  const places = rows.map((_, at) => at), range = [-0.6, rows.length - 0.4];
  const distances = (ends) => ends.map((end, at) => (end === null ? null : Math.abs(end - means[at])));
  const number = (name) => `%{${name}:${metric.format}}`;
  const trace = {
    [value]: means, [place]: places, mode: "markers", text: rows.map((row) => plain(view.labels[row])),
    marker: { size: isWide ? 7 : 9, color: rows.map((row) => (view.tags[row] ? ORANGE : BLUE)) },
    [`error_${value}`]: { array: distances(highs), arrayminus: distances(lows), width: 0, color: "#8b949e" },
    customdata: points,
    hovertemplate: lows.map((low) => `%{text}: ${number(value)}` +
      (low === null ? "" : ` (${number("customdata[2]")} to ${number("customdata[3]")})`) + "<extra></extra>"),
  };
  const title = `${metric.title}${metric.needsOod ? `, ${state.oodTitle}` : ""}`;
  const chart = root.querySelector(".chart");
  draw(chart, [trace], isWide ? 320 : 70 + 17 * ranked.length, {
    [`${value}axis`]: { ...AXIS, fixedrange: false, title: { text: plain(metric.label) }, tickformat: metric.format.endsWith("%") ? "~%" : "" },
    [`${place}axis`]: { ...AXIS, tickvals: places, ticktext: names, range: isWide ? range : range.reverse(), tickangle: isWide ? -40 : 0 },
  });
  chart.setAttribute("aria-label", `${title}, from the best: ${rows.map((row) => view.labels[row]).join(", ")}`);
  root.querySelector(".shows").textContent = `${title}, on the test ${data.noun}s.`;
  // The table keeps its own order until the reader asks for another ranking, and then follows the chart.
  if (["metric", "ood"].includes(state.changed)) root.dataset.leads = "table";
  const table = document.querySelector("#poster > div:not([hidden]) > figure");
  if (table && root.dataset.leads && state.changed !== "filter") {
    arrange(table, (line) => ranked.findIndex(([row]) => data.keys[row] === line.dataset.key));
  }
};
