// Adds plots, sample subpages and the page's age. Verdicts and tables work without it.
const decompressElement = (id) => decompressText(getElement(id).textContent);

let library;
async function loadLibrary() {
  const src = getElement("library").dataset.src || URL.createObjectURL(
    new Blob([await decompressElement("library").arrayBuffer()], { type: "text/javascript" }));
  await new Promise((onload, onerror) => document.head.append(createElement("script", { src, onload, onerror })));
}

const STYLE = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: "#1c2733" },
  paper_bgcolor: "#fff",
  plot_bgcolor: "#fff",
  hovermode: "closest",
  hoverlabel: { bgcolor: "#fff", bordercolor: "#8795a3", font: { color: "#1c2733" }, align: "left" },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
};
// The buttons are named, since plotly's own set has one that uploads the data.
const CONFIG = {
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

const figuresByPlot = new WeakMap();
function drawPlot(plot) {
  if (!figuresByPlot.has(plot) || !plot.clientWidth) return;
  const choice = plot.parentNode.querySelector("select")?.selectedIndex ?? 0;
  const state = `${choice} ${plot.clientWidth} ${plot.clientHeight}`;
  if (plot.dataset.drawn === state) return;
  plot.dataset.drawn = state;
  const { data, layout } = structuredClone(figuresByPlot.get(plot)[choice]);
  markWellCurve(plot, data, layout);
  const legend = { ...STYLE.legend, ...layout.legend };
  const size = { width: plot.clientWidth, height: plot.clientHeight };
  const toImageButtonOptions = { filename: plot.getAttribute("aria-label"), scale: 2 };
  Plotly.newPlot(plot, data, { ...STYLE, ...layout, ...size, legend }, { ...CONFIG, toImageButtonOptions });
  linkPlateToCurves(plot, layout);
}

const visiblePlots = new Set();
const visibilityObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) visiblePlots[isIntersecting ? "add" : "delete"](target);
  visiblePlots.forEach(drawPlot);
}, { rootMargin: "300px" });

async function showPlots(root, figures) {
  const plots = [...root.querySelectorAll(".plot")];
  if (!plots.length) return;
  try {
    [figures] = await Promise.all([figures(), library ??= loadLibrary()]);
  } catch {
    const shared = getElement("library").dataset.src;
    for (const plot of plots) {
      plot.style.flexBasis = "3em";
      plot.textContent = shared
        ? `The plots need the file ${shared}. Open this page in its workspace.`
        : "This browser cannot draw the plots. Use a current Edge, Chrome, Firefox or Safari.";
    }
    if (isInWorkspace && !getElement("detached")) {
      document.querySelector("nav").after(createElement("p", {
        id: "detached",
        className: "notice is-warn",
        textContent: "This copy is outside its workspace, so it cannot tell whether it is superseded.",
      }));
    }
    return;
  }
  plots.forEach((plot, i) => {
    figuresByPlot.set(plot, figures[i]);
    plot.parentNode.querySelector("select")?.addEventListener("change", () => drawPlot(plot));
    visibilityObserver.observe(plot);
  });
}

let subpagesPromise;
async function findLinkedSubpage() {
  const index = /^#sample-(\d+)$/.exec(location.hash)?.[1];
  const name = new URLSearchParams(location.hash.slice(1)).get("sample");
  if (!index && !name) return undefined;
  const subpages = await (subpagesPromise ??= decompressElement("subpages").json());
  return index ? subpages[index] : subpages.find((subpage) => subpage[2] === name);
}

async function showLinkedSubpage() {
  const subpage = await findLinkedSubpage();
  document.body.classList.toggle("shows-subpage", Boolean(subpage));
  setTitle(subpage ? subpage[2] : title);
  if (!subpage) return;
  getElement("subpage").querySelectorAll("[data-drawn]").forEach((plot) => Plotly.purge(plot));
  getElement("subpage").innerHTML = subpage[0];  // rendered and escaped like the page itself
  scrollTo(0, 0);
  await showPlots(getElement("subpage"), () => subpage[1]);
}

// The title is also printed in the margin of each sheet of paper.
function setTitle(text) {
  document.title = text;
  document.documentElement.style.setProperty("--page-title", `"${CSS.escape(text)}"`);
}

// The marker script adds a banner. It does not exist while this revision is the latest.
function loadSupersededMarker() {
  return new Promise((resolve) => {
    const script = createElement("script", { src: `${document.body.dataset.marker}?${Date.now()}` });
    script.onload = script.onerror = () => resolve(script.remove());
    document.head.append(script);
  });
}

function showAge() {
  const { written, stale } = getElement("age").dataset;
  const seconds = Math.max(0, (Date.now() - Date.parse(written)) / 1000);
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, s]) => seconds >= s) ?? [];
  const age = unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / length), unit) : "just now";
  getElement("age").textContent = `Updated ${age}`;
  if (stale) getElement("stale").hidden = seconds <= Number(stale);
}

const title = document.title;
const isInWorkspace = Boolean(document.body.dataset.marker);
if (isInWorkspace) addEventListener("focus", loadSupersededMarker);  // a tab can stay open for days
document.querySelectorAll(":not(.lookup) > .rows").forEach(enhanceTable);
document.querySelectorAll(".lookup").forEach(enhanceLookup);
Object.assign(getElement("print"), { hidden: false, onclick: () => print() });

if (getElement("age")) {
  showAge();
  // Reload to show the watcher's updates, but only after a minute without user input.
  let lastInteraction = Date.now();
  for (const eventName of ["pointermove", "keydown", "wheel"]) addEventListener(eventName, () => lastInteraction = Date.now());
  setInterval(() => getElement("stale") && Date.now() - lastInteraction > 60000 ? location.reload() : showAge(), 5000);
}

addEventListener("resize", () => visiblePlots.forEach(drawPlot));
addEventListener("hashchange", showLinkedSubpage);
addEventListener("beforeprint", () => {
  document.body.classList.add("printing");
  document.querySelectorAll(".plot").forEach(drawPlot);
});
addEventListener("afterprint", () => {
  document.body.classList.remove("printing");
  visiblePlots.forEach(drawPlot);
});
Promise.all([
  isInWorkspace && loadSupersededMarker(),
  showPlots(getElement("page"), () => decompressElement("figures").json()),
  showLinkedSubpage(),
]).then(() => document.body.classList.add("ready"));
