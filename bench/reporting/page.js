// Users' text reaches the page only as text nodes, and Plotly only through `plain`.
const BLUE = "#2b8cce", ORANGE = "#e8711a";
const AXIS = { automargin: true, fixedrange: true, zeroline: false, gridcolor: "rgba(139,148,158,0.2)" };
const WIDGETS = {};
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const pairOf = (node) => node.closest("[data-pair]")?.dataset.pair;
const plain = (text) => text.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function button(parent, title, onclick) {
  parent.replaceChildren(element("button", { type: "button", title, onclick }, ...parent.childNodes));
}

function draw(chart, traces, height, layout) {
  const clear = "rgba(0,0,0,0)", font = { family: getComputedStyle(chart).fontFamily, size: 12 };
  const shared = { height, font, paper_bgcolor: clear, plot_bgcolor: clear, margin: { t: 6, r: 12, b: 6, l: 6 }, showlegend: false };
  chart.style.height = `${height}px`;
  Plotly.react(chart, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true });
}

// A wide table stands in several parts, which keep one order.
function arrange(figure, rank) {
  all("[aria-sort]", figure).forEach((each) => each.removeAttribute("aria-sort"));
  all("tr.heading", figure).forEach((each) => each.remove());
  for (const body of all("tbody", figure)) body.append(...[...body.rows].sort((a, b) => rank(a) - rank(b)));
}

function sortBy(heading) {
  const was = heading.getAttribute("aria-sort"), column = heading.cellIndex;
  const rises = was ? was === "descending" : column === 0 || heading.textContent.includes("↓");
  const lines = all("tr[data-key]", heading.closest("table")), text = (line) => line.cells[column].textContent;
  const value = (line) => parseFloat(text(line).replace("−", "-").replaceAll(",", ""));
  const compare = column ? (a, b) => value(a) - value(b) : (a, b) => text(a).localeCompare(text(b));
  const known = lines.filter((line) => !column || !Number.isNaN(value(line)));
  const order = known.sort((a, b) => (rises ? compare(a, b) : compare(b, a))).map((line) => line.dataset.key);
  arrange(heading.closest("figure"), (line) => (order.includes(line.dataset.key) ? order.indexOf(line.dataset.key) : order.length));
  heading.setAttribute("aria-sort", rises ? "ascending" : "descending");
}

addEventListener("DOMContentLoaded", () => {
  document.body.classList.add("scripted");
  all("th.sortable").forEach((heading) => button(heading, heading.title || "Sort by this column", () => sortBy(heading)));
  const controls = document.getElementById("controls");
  const widgets = all("[data-widget]").map((root) => {
    return [pairOf(root), WIDGETS[root.dataset.widget](root, JSON.parse(root.querySelector("script").textContent))];
  });

  function update(event) {
    const pair = controls.querySelector("[name=pair]").value, words = controls.querySelector("[name=filter]").value;
    const own = all("[data-pair]", controls).find((each) => each.dataset.pair === pair);
    const [selection, ood, metric] = ["selection", "ood", "metric"].map((name) => own.querySelector(`[name=${name}]`));
    const wanted = words.toLowerCase().split(",").map((word) => word.trim()).filter(Boolean);
    const state = {
      pair, selection: selection.value, ood: ood.value, oodTitle: ood.selectedOptions[0]?.text, metric: metric.value,
      changed: event?.target.name,
      matches: (...names) => !wanted.length || wanted.some((word) => names.some((name) => name.toLowerCase().includes(word))),
    };
    for (const part of all("[data-pair]")) {
      part.hidden = part.dataset.pair !== pair || ![undefined, state.selection].includes(part.dataset.selection);
    }
    for (const line of all("tr[data-key]")) line.hidden = !state.matches(line.cells[0].textContent, line.dataset.key);
    for (const [itsPair, show] of widgets) if (itsPair === pair) show(state);
  }

  controls.addEventListener("input", update);
  // A chart that was drawn while its section was closed has no width.
  document.addEventListener("toggle", ({ target }) => target.open && target.querySelector(".chart") && dispatchEvent(new Event("resize")), true);
  update();
});
