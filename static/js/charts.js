// Draws each element with data-chart, whose value is JSON:
//   {zone, unit, max, now, times: [POSIX seconds], series: [{label, values, dashed, filled, stepped}]}
// A null value is a gap. Only zone, times, and each series' label and values are needed.
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { _, formatNumber, locale } from "./i18n.js";

const COLOURS = ["#868e96", "#2f80d9"];
const WHOLE_STEPS = [1, 10, 100, 1000].flatMap((unit) => [unit, 2 * unit, 5 * unit]);

// Draws one chart, and returns a function that erases it.
function draw(element) {
  const { zone, unit = "", max, now, times, series } = JSON.parse(element.dataset.chart);
  const textColour = () => getComputedStyle(element).getPropertyValue("--muted");
  const axis = { stroke: textColour, grid: { stroke: "#80808026", width: 1 }, ticks: { show: false } };
  const formatter = (options) => new Intl.DateTimeFormat(locale, { timeZone: zone, ...options });
  const [clock, day] = [formatter({ timeStyle: "short" }), formatter({ day: "numeric", month: "short" })];
  const tick = (at, step) => (step >= 86400 || /^0+:00$/.test(clock.format(at)) ? day : clock).format(at);
  const size = () => ({ width: element.clientWidth, height: Number(element.dataset.height ?? 240) });
  const line = ({ label, dashed, filled, stepped }, index) => {
    const stroke = COLOURS[index % COLOURS.length];
    return {
      label,
      stroke,
      width: 1.5,
      dash: dashed ? [6, 4] : undefined,
      fill: filled ? `${stroke}33` : undefined,
      paths: stepped ? uPlot.paths.stepped({ align: 1 }) : undefined,
      points: { show: false },
      value: (_plot, value) => (value == null ? "" : `${formatNumber(value, 1)}${unit}`),
    };
  };
  const markNow = (plot) => {
    const { ctx, bbox } = plot;
    const x = plot.valToPos(now, "x", true);
    if (!(x > bbox.left && x < bbox.left + bbox.width)) return;
    ctx.save();
    ctx.fillStyle = textColour();
    ctx.fillRect(x, bbox.top, devicePixelRatio, bbox.height);
    Object.assign(ctx, { textAlign: "center", textBaseline: "bottom" });
    ctx.fillText(_("Now"), x, bbox.top - 2);
    ctx.restore();
  };
  const chart = new uPlot(
    {
      ...size(),
      hooks: { draw: now ? [markNow] : [] },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), zone),
      scales: { y: { range: (_plot, _least, most) => [0, max ?? Math.max(1, most) * 1.1] } },
      axes: [
        { ...axis, size: 30, space: 70, values: (_plot, ticks, _axis, _space, step) => ticks.map((at) => tick(at * 1000, step)) },
        { ...axis, incrs: WHOLE_STEPS, size: 45, space: 24, values: (_plot, ticks) => ticks.map((value) => `${value}${unit}`) },
      ],
      series: [
        { label: _("Time"), value: (_plot, at) => (at == null ? "" : `${day.format(at * 1000)}, ${clock.format(at * 1000)}`) },
        ...series.map(line),
      ],
    },
    [times, ...series.map(({ values }) => values)],
    element,
  );
  const observer = new ResizeObserver(() => chart.setSize(size()));
  observer.observe(element);
  return () => {
    observer.disconnect();
    chart.destroy();
  };
}

// Maps each chart's element to the data that it shows, and to the function that erases it.
const drawn = new Map();

function drawAll() {
  for (const [element, { data, erase }] of drawn) {
    if (element.isConnected && element.dataset.chart === data) continue;
    erase();
    drawn.delete(element);
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (!drawn.has(element)) drawn.set(element, { data: element.dataset.chart, erase: draw(element) });
  }
}

document.addEventListener("refreshed", drawAll);
drawAll();
