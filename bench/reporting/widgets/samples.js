WIDGETS.samples = (root, data) => {
  const [row, step, other] = ["row", "step", "other"].map((name) => root.querySelector(`[name=${name}]`));
  const percent = (share) => `${(100 * share).toFixed(1)}%`, count = (number) => number.toLocaleString("en");
  const limits = { passes: 12, mistakes: 12, only: 12 };
  let state;

  function offer(select, rows, fallback) {
    const chosen = select.dataset.chosen;
    select.replaceChildren(...rows.map((each) => new Option(each.label, each.key)));
    const found = rows.find((each) => each.key === chosen) ?? fallback;
    select.value = found?.key ?? "";
    return found;
  }

  function card(at, answers, remark) {
    const sample = data.samples[at], name = sample.id ? `${sample.id} (${sample.name})` : sample.name;
    const truth = sample.set ? `OOD (${data.sets[sample.set]})` : data.classes[sample.label];
    return element("li", { className: sample.picture ? "picture" : "" },
      sample.picture && element("img", { src: sample.picture, alt: name }),
      sample.text && element("q", {}, sample.text),
      sample.cells && element("dl", {}, ...sample.cells.flatMap(([key, cell]) => [element("dt", {}, key), element("dd", {}, cell)])),
      element("code", {}, name),
      element("span", {}, `is ${truth}`),
      element("span", {}, `taken for ${data.classes[answers.answers[at]]} (${answers.percent[at]}%)`),
      answers.verdicts && element("span", {}, `its export says ${data.verdicts[answers.verdicts[at]]}`),
      remark && element("small", {}, remark(at)));
  }

  function list(name, found, total, answers, remark) {
    const part = root.querySelector(`[data-list=${name}]`);
    if (!part) return;
    const shown = found.slice(0, limits[name]), isWhole = data.samples.length === data.total;
    part.querySelector("ul").replaceChildren(...shown.map((at) => card(at, answers, remark)));
    part.querySelector("small").textContent = total === 0 ? "none" :
      `${count(shown.length)} of ${count(total ?? found.length)}${total === undefined && !isWhole ? " on this page" : ""}`;
    part.querySelector("button").hidden = shown.length === found.length;
  }

  function rate(name, share, detail) {
    const value = root.querySelector(`[data-rate=${name}]`);
    if (value) [value.textContent, value.nextSibling.lastChild.textContent] = [percent(share), `(${detail})`];
  }

  function update(given = state) {
    state = given;
    const rows = data.selections[state.selection], ours = offer(row, rows, rows[0]), k = step.value - 1;
    root.hidden = !ours;
    if (!ours) return;
    const rivals = rows.filter((each) => each !== ours);
    const theirs = offer(other, rivals, rivals.find((each) => each.key === "ordinary") ?? rivals[0]);
    const weights = data.weights[state.ood] ?? [], sum = (of) => weights.reduce((total, weight, set) => total + (weight && of(weight, set)), 0);
    const accepted = ours.accepted[0], shares = accepted.map((each) => each / data.counts[0]);
    const errors = ours.wrong.map((each, at) => each / accepted[at]);
    const passed = accepted.map((_, at) => sum((weight, set) => (weight * ours.accepted[set][at]) / data.counts[set]));
    const through = sum((_, set) => ours.accepted[set][k]);
    rate("accepted", shares[k], `${count(accepted[k])} of ${count(data.counts[0])}`);
    rate("wrong", errors[k], `${count(ours.wrong[k])} of ${count(accepted[k])}`);
    rate("passed", passed[k], weights.filter(Boolean).length > 1 ? state.oodTitle : `${count(through)} of ${count(sum((_, set) => data.counts[set]))}`);
    root.querySelector(".limit").textContent = ours.thresholds[k];
    root.querySelector(".seed").textContent = `seed ${ours.seed}`;
    step.setAttribute("aria-valuetext", `${percent(shares[k])} accepted`);

    const line = (y, name, color) => ({ x: shares, y, name, mode: "lines", line: { color }, cliponaxis: false, hovertemplate: "%{y:.1%}" });
    const lines = [line(errors, "wrong, of the accepted", BLUE), ...(weights.length ? [line(passed, "OOD let through", ORANGE)] : [])];
    draw(root.querySelector(".chart"), lines, 220, {
      xaxis: { ...AXIS, title: { text: `ID ${data.noun}s accepted` }, tickformat: ".0%", range: [0, 1.01] },
      yaxis: { ...AXIS, tickformat: "~%", rangemode: "tozero" },
      shapes: [{ type: "line", x0: shares[k], x1: shares[k], y0: 0, y1: 1, yref: "paper", line: { color: "#8b949e", dash: "dot" } }],
      showlegend: true, legend: { x: 0.01, y: 1, bgcolor: "rgba(0,0,0,0)" }, hovermode: "x",
    });

    const acceptedBy = (answers) => new Set(answers.byScore.slice(0, answers.acceptedHere[k]));
    const taken = acceptedBy(ours), passes = [...taken].filter((at) => weights[data.samples[at].set]);
    const mistakes = ours.mistakes.filter((at) => taken.has(at));
    list("passes", passes, through, ours);
    list("mistakes", mistakes, ours.wrong[k], ours);
    root.querySelector("[data-list=only]").hidden = !theirs;
    if (!theirs) return;
    const alsoTaken = acceptedBy(theirs), isRight = (at) => theirs.answers[at] === data.samples[at].label;
    // The two kinds take turns, or the more common one would hide the other.
    const only = [passes, mistakes].flatMap((some) => some.filter((at) => !alsoTaken.has(at) || isRight(at)).map((at, turn) => [turn, at]));
    list("only", only.sort((a, b) => a[0] - b[0]).map(([, at]) => at), only.length ? undefined : 0, ours,
      (at) => `${theirs.label} ${alsoTaken.has(at) ? "gets it right" : "rejects it"}`);
  }

  root.addEventListener("input", ({ target }) => {
    target.dataset.chosen = target.value;
    update();
  });
  for (const part of all("[data-list]", root)) {
    part.querySelector("button").onclick = () => {
      limits[part.dataset.list] += 24;
      update();
    };
  }
  // In the tables of this pair, a row's name leads here.
  const keys = new Set(Object.values(data.selections).flat().map((each) => each.key));
  for (const line of all("tr[data-key]").filter((each) => keys.has(each.dataset.key) && pairOf(each) === pairOf(root))) {
    button(line.querySelector(".name"), `Show the ${data.noun}s that fool this row`, () => {
      row.dataset.chosen = line.dataset.key;
      root.closest("details").open = true;
      update();
      root.closest("section").scrollIntoView();
      row.focus({ preventScroll: true });
    });
  }
  return update;
};
