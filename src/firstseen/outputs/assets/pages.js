// Draws every element that has a data-chart, and works the copy buttons.
const charts = new Map();
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const si = (value) => (value == null ? "" : short.format(value).replace("B", "G").replace("K", "k"));

const LEGEND_HEIGHT = 32;
const plotSize = (element) => ({ width: element.clientWidth, height: element.clientHeight - LEGEND_HEIGHT });
const sizes = new ResizeObserver((changes) => changes.forEach(({ target }) => charts.get(target)?.plot.setSize(plotSize(target))));

// A canvas cannot read light-dark(), so the browser resolves the colour first.
function colour(element, name, opacity = 1) {
  element.style.color = `var(--${name})`;
  const [red, green, blue] = getComputedStyle(element).color.match(/[\d.]+/g);
  element.style.color = "";
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

// A chart that `selects` tells its page of the stretch that was dragged over, and shades the one chosen.
function allowSelection(element, options, chosen) {
  const tell = (plot) => {
    const { left, width } = plot.select;
    const detail = [left, left + width].map((at) => plot.posToVal(at, "x"));
    if (width > 2) element.dispatchEvent(new CustomEvent("stretch", { bubbles: true, detail }));
  };
  const shade = (plot) => {
    const [left, right] = chosen.map((time) => Math.min(Math.max(plot.valToPos(time, "x"), 0), plot.over.clientWidth));
    plot.setSelect({ left, width: right - left, top: 0, height: plot.over.clientHeight }, false);
  };
  options.cursor.drag = { x: true, setScale: false };
  options.hooks = { setSelect: [tell], draw: chosen ? [shade] : [] };
}

function chartOptions(element, { kind, data, selects, chosen }) {
  const axis = { stroke: colour(element, "faint"), font: "12px Inter, system-ui, sans-serif", ticks: { show: false } };
  const grid = { stroke: colour(element, "line"), width: 1 };
  const amounts = { ...axis, grid, size: 46, values: (_, ticks) => ticks.map(si) };
  const series = (label, name, more) => ({
    label, stroke: colour(element, name), points: { show: false }, value: (_, value) => si(value), ...more,
  });
  const fromZero = { range: (_, low, high) => [0, Math.max(high * 1.1, 1)] };
  const clock = uPlot.fmtDate("{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}");
  const inUtc = (seconds) => uPlot.tzDate(new Date(seconds * 1e3), "Etc/UTC");
  const day = "{MMM} {D}";
  const labels = [[365 * 86400, "{YYYY}"], [28 * 86400, "{MMM} {YYYY}"], [86400, day], [60, "{HH}:{mm}"], [0, "{HH}:{mm}:{ss}"]];
  const times = (plot, ticks, _, space, step) => {
    const format = labels.find(([least]) => step >= least)[1];
    return ticks.map((tick) => uPlot.fmtDate(step >= 3600 && step < 86400 && tick % 86400 === 0 ? day : format)(inUtc(tick)));
  };
  const options = {
    ...plotSize(element), tzDate: inUtc, cursor: { y: false, drag: { x: false } },
    scales: { y: fromZero, bits: fromZero },
    axes: [{ ...axis, grid: { show: false }, size: 28, space: (_, axis, low, high, width) => Math.max(80, width / (high - low)), values: times }, amounts],
    series: [{ label: " ", value: (_, seconds) => (seconds == null ? "" : `${clock(inUtc(seconds))} UTC`) }],
  };
  if (kind === "rates") {
    options.series.push(
      series("packets/s", "accent", { width: 2, points: { show: data[1].filter((value) => value != null).length < 10 && !data[1].includes(0) }, fill: colour(element, "accent", 0.12) }),
      series("bit/s", "second", { width: 1.5, dash: [5, 4], scale: "bits" }),
    );
    if (data.length > 3) {
      options.series.push(series("usual packets/s", "faint", { width: 1, fill: colour(element, "faint", 0.16) }));
    }
    if (selects) allowSelection(element, options, chosen);
    options.axes.push({ ...amounts, scale: "bits", side: 1, grid: { show: false }, stroke: colour(element, "second") });
    options.axes[1].stroke = colour(element, "accent");
    return options;
  }
  const step = data[0][1] - data[0][0];
  if (kind === "days") {
    const bars = { paths: uPlot.paths.bars({ size: [0.7, 40] }), width: 0, fill: colour(element, "accent", 0.7) };
    options.series.push(series("packets/s", "accent", bars));
    options.scales.x = { range: (_, first, last) => [first - step / 2, last + step / 2] };
    options.axes[0].space = 50;
    return options;
  }
  const paths = uPlot.paths.bars({ size: [0.8, 40], align: 1 });
  options.scales.x = { range: (_, first, last) => [first, last + step] };
  // Bars are stacked by drawing running totals, the tallest first.
  const own = (plot, value, at, index) => (index == null ? "" : si(value - (plot.data[at + 1]?.[index] ?? 0)));
  options.series.push(...["high", "medium", "low"].map((name) =>
    series(name, `${name}-bar`, { paths, width: 0, fill: colour(element, `${name}-bar`), value: own })));
  options.axes[1].incrs = [1, 2, 5].flatMap((n) => [0, 1, 2, 3, 4, 5, 6].map((power) => n * 10 ** power)).sort((a, b) => a - b);
  return options;
}

function drawCharts(again = false) {
  for (const [element, drawn] of charts) {
    if (again || !element.isConnected || drawn.source !== element.dataset.chart) {
      drawn.plot.destroy();
      charts.delete(element);
      sizes.unobserve(element);
    }
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (charts.has(element)) continue;
    const chart = JSON.parse(element.dataset.chart);
    const plot = new uPlot(chartOptions(element, chart), chart.data, element);
    charts.set(element, { plot, source: element.dataset.chart });
    sizes.observe(element);
  }
}

async function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  // Browsers offer the clipboard only to HTTPS, localhost and files. Elsewhere the text stays selected.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(`${button.previousElementSibling.textContent}\n`);
  getSelection().removeAllRanges();
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

addEventListener("DOMContentLoaded", () => drawCharts());
addEventListener("click", (event) => event.target.matches("[data-copy]") && copy(event.target));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(true));
