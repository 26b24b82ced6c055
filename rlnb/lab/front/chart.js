// One panel's curves, drawn by uPlot. pointer.js lets the user read, zoom and click them.

import { element } from "./dom.js";
import { brief } from "./numbers.js";
import { Pointer } from "./pointer.js";
import uPlot from "./uplot/uPlot.esm.js";

// curves.css gives the timeline the same margins, so that its marks lie under their steps.
const LEFT_PIXELS = 46;
const RIGHT_PIXELS = 22;
const FONT = "11px system-ui, sans-serif";
const GRID = "rgba(128, 128, 128, 0.2)";
const TAG_RADIUS = 7;

export class Chart {
  #holder;
  #zoom;
  #theme;
  #pointer;
  #empty = element("span", { class: "rlnb-nothing" }, "nothing yet");
  #plot = null;
  #shape = "";
  #content;

  // `onPick` gets an agent's key and a step, when a curve is clicked.
  constructor(holder, zoom, theme, onPick) {
    this.#holder = holder;
    this.#zoom = zoom;
    this.#theme = theme;
    this.#pointer = new Pointer(holder, zoom, onPick);
    holder.append(this.#empty);
  }

  draw(content) {
    const { lines, isLog, shown, title } = content;
    this.#content = content;
    const size = { width: this.#holder.clientWidth, height: this.#holder.clientHeight };
    const data = joined(lines, isLog);

    // uPlot is given its lines and their looks once, so it is made again when those change.
    const looks = lines.map(({ agent, colour, band }) => [agent, colour, band.length]);
    const shape = JSON.stringify([looks, isLog, shown.key, size, this.#theme.ink]);
    if (shape === this.#shape) {
      this.#plot.setData(data);
    } else {
      this.destroy();
      this.#plot = new uPlot({ ...size, ...this.#options() }, data, this.#holder);
    }
    this.#shape = shape;
    this.#pointer.follow(this.#plot, content);
    this.#empty.hidden = lines.some((line) => line.steps.length);
    this.#holder.setAttribute("aria-label", `${title}. ${summary(lines)}`);
  }

  destroy() {
    this.#plot?.destroy();
  }

  #options() {
    const { lines, isLog, shown } = this.#content;
    const axis = {
      font: FONT,
      stroke: this.#theme.ink,
      grid: { stroke: GRID, width: 1 },
      ticks: { show: false },
      gap: 3,
      values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : brief(tick))),
    };
    const { series, bands } = looksOf(lines, shown);
    return {
      series,
      bands,
      padding: [8, RIGHT_PIXELS, 0, 0],
      legend: { show: false },
      scales: {
        x: { time: false, range: () => this.#zoom.range },
        y: isLog ? { distr: 3 } : { range: paddedRange },
      },
      axes: [
        { ...axis, size: 17, space: 60, incrs: WHOLE_STRIDES },
        { ...axis, size: LEFT_PIXELS, space: isLog ? 14 : 22 },
      ],
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        bind: { dblclick: () => null },
      },
      hooks: {
        drawAxes: [(plot) => this.#drawRules(plot)],
        draw: [(plot) => this.#drawTags(plot)],
        setCursor: [() => this.#pointer.read()],
        setSelect: [() => this.#pointer.zoomIn()],
      },
    };
  }

  // A faint rule for each event of the agent on the screen, and a firm one for a step in the past.
  #drawRules(plot) {
    const { events, shown } = this.#content;
    const { ctx, bbox } = plot;
    const rule = (step) => {
      if (this.#zoom.holds(step)) {
        ctx.fillRect(plot.valToPos(step, "x", true), bbox.top, uPlot.pxRatio, bbox.height);
      }
    };
    ctx.save();
    ctx.fillStyle = `${shown.colour}55`;
    new Set(events.filter(({ agent }) => agent === shown.key).map(({ step }) => step)).forEach(
      rule,
    );
    ctx.fillStyle = this.#theme.ink;
    if (shown.isPast) rule(shown.step);
    ctx.restore();
  }

  // Each line ends in its tag, so that it can be told without its colour.
  #drawTags(plot) {
    const { lines, shown, isLog } = this.#content;
    const tagged = lines.filter(({ tag, steps }) => tag && steps.length);
    if (lines.length < 2) return;
    const { ctx, bbox } = plot;
    const radius = TAG_RADIUS * uPlot.pxRatio;
    ctx.save();
    ctx.font = `${9 * uPlot.pxRatio}px system-ui, sans-serif`;
    ctx.textAlign = "center";
    ctx.textBaseline = "middle";
    ctx.lineWidth = 1.5 * uPlot.pxRatio;

    const taken = [];
    for (
      const line of tagged.toSorted((a, b) => (b.agent === shown.key) - (a.agent === shown.key))
    ) {
      const places = line.steps
        .map((step, i) => [step, line.values[i]])
        .filter(([step, value]) => this.#zoom.holds(step) && (!isLog || value > 0))
        .map(([step, value]) => [plot.valToPos(step, "x", true), plot.valToPos(value, "y", true)]);
      // The last place on the line that no other tag has taken.
      const place = places.findLast(([x, y]) =>
        taken.every((other) => Math.hypot(x - other[0], y - other[1]) > 2 * radius)
      );
      if (!place || place[1] < 0 || place[1] > bbox.top + bbox.height) continue;
      taken.push(place);
      ctx.beginPath();
      ctx.arc(...place, radius, 0, 2 * Math.PI);
      ctx.fillStyle = this.#theme.paper;
      ctx.strokeStyle = line.colour;
      ctx.fill();
      ctx.stroke();
      ctx.fillStyle = this.#theme.ink;
      ctx.fillText(line.tag, ...place);
    }
    ctx.restore();
  }
}

const WHOLE_STRIDES = Array.from(
  { length: 12 },
  (_, power) => [1, 2, 5].map((n) => n * 10 ** power),
).flat();

// uPlot wants one row of steps for all the lines. Where a line has no value, it is left out.
function joined(lines, isLog) {
  const drawable = (row) => (isLog ? row.map((value) => (value > 0 ? value : undefined)) : row);
  return uPlot.join(
    lines.map(({ steps, values, band }) => [steps, ...[values, ...band].map(drawable)]),
  );
}

function looksOf(lines, shown) {
  const series = [{}]; // the steps
  const bands = [];
  const plain = { spanGaps: true, points: { show: false } };
  for (const { agent, colour, band } of lines) {
    series.push({ ...plain, stroke: colour, width: agent === shown.key ? 2 : 1.2 });
    if (!band.length) continue;
    series.push({ ...plain, width: 0 }, { ...plain, width: 0 });
    bands.push({ series: [series.length - 1, series.length - 2], fill: `${colour}30` });
  }
  return { series, bands };
}

function paddedRange(_, low, high) {
  if (low === null) return [0, 1];
  const margin = 0.06 * (high - low) || 0.1 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

// For those who cannot see the curves.
function summary(lines) {
  const begun = lines.filter(({ steps }) => steps.length);
  return begun.map(({ name, label, values }) => {
    return `${[name, label].filter(Boolean).join(", ")} ends at ${
      Number(values.at(-1).toPrecision(4))
    }.`;
  }).join(" ");
}
