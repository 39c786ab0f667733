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
    return view.tags[row] ? `<b>${label}${isWide ? "" : ` (${view.tags[row]})`}</b>` : label;
  });
  const places = rows.map((_, at) => at), range = [-0.6, rows.length - 0.4];
  const distances = (ends) => ends.map((end, at) => (end === null ? null : Math.abs(end - means[at])));
  const number = (name) => `%{${name}:.${metric.digits}${metric.inPercent ? "%" : "f"}}`;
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
    [`${value}axis`]: { ...AXIS, fixedrange: false, title: { text: plain(isWide ? metric.title : title) }, tickformat: metric.inPercent ? "~%" : "" },
    [`${place}axis`]: { ...AXIS, tickvals: places, ticktext: names, range: isWide ? range : range.reverse(), tickangle: isWide ? -40 : 0, ticklabeloverflow: "allow" },
    margin: { t: isWide ? 22 : 6, r: 12, b: 6, l: isWide ? 100 : 6 },
    annotations: rows.flatMap((row, at) => (isWide && view.tags[row] ? [{ x: at, y: means[at], text: view.tags[row], showarrow: false, yshift: view.tags[row] === "custom" ? -14 : 14 }] : [])),
  });
  chart.setAttribute("aria-label", `${title}, from the best: ${rows.map((row) => view.labels[row]).join(", ")}`);
  root.querySelector(".shows").textContent = rows.length ? `${isWide ? `${title}. ` : ""}${metric.lines}` : "No row matches the filter.";
  // The opening sentence is about the first chart, so another chart gets a plain one of its own.
  const isFirst = state.metric === data.lead[0] && (!metric.needsOod || state.ood === data.lead[1]);
  const sentence = root.querySelector(".switched"), [best, mean] = ranked[0];
  const shown = metric.inPercent ? `${(100 * mean).toFixed(metric.digits)}%` : mean?.toFixed(metric.digits);
  sentence.hidden = isFirst || data.isForShipping || mean === null;
  sentence.replaceChildren(element("b", {}, `${view.labels[best]} ranks first`), ` by ${title}, with ${shown}.`);
  root.closest("section").classList.toggle("is-switched", !sentence.hidden);
  // The table keeps its own order until the reader asks for another ranking, and then follows the chart.
  if (["metric", "ood"].includes(state.changed)) root.dataset.leads = "table";
  const table = document.querySelector("#poster > div:not([hidden]) > figure");
  // The files have the chart that the page opens with.
  root.querySelector(".files").hidden = !isFirst || state.selection !== Object.keys(data.selections)[0];
  if (table && root.dataset.leads && state.changed !== "filter") {
    arrange(table, (line) => ranked.findIndex(([row]) => data.keys[row] === line.dataset.key));
  }
};
