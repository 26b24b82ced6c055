// One panel's curves, drawn by uPlot. pointer.js lets the user read, zoom and click them.

import { element } from "./dom.js";
import { brief } from "./numbers.js";
import { drawRules, drawTags } from "./overlays.js";
import { nameOf, Pointer } from "./pointer.js";
import uPlot from "./uplot/uPlot.esm.js";

// curves.css gives the timeline the same margins, so that its marks lie under their steps.
const LEFT_PIXELS = 46;
const RIGHT_PIXELS = 22;
const FONT = "11px system-ui, sans-serif";
const GRID = "rgba(128, 128, 128, 0.2)";
const DASHES = [[], [6, 4], [2, 3], [8, 3, 2, 3]];
const POWERS_OF_TEN = Array.from({ length: 12 }, (_, power) => 10 ** power);
const WHOLE_STRIDES = POWERS_OF_TEN.flatMap((power) => [power, 2 * power, 5 * power]);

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
    const { lines, isLog, hasStepAxis, shown, title } = content;
    this.#content = content;
    const size = { width: this.#holder.clientWidth, height: this.#holder.clientHeight };
    const data = joined(lines, isLog);

    // uPlot is given its lines and their looks once, so it is made again when those change.
    const looks = lines.map((line) => [line.agent, line.colour, line.band.length, isADot(line)]);
    const shape = JSON.stringify([looks, isLog, hasStepAxis, shown.key, size, this.#theme.ink]);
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
    const { lines, isLog, isFirst, hasStepAxis, shown } = this.#content;
    const axis = {
      font: FONT,
      stroke: this.#theme.ink,
      grid: { stroke: GRID, width: 1 },
      ticks: { show: false },
      gap: 3,
      values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : brief(tick))),
    };
    const stepLabels = hasStepAxis ? {} : { values: () => [] };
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
        { ...axis, size: hasStepAxis ? 17 : 4, space: 60, incrs: WHOLE_STRIDES, ...stepLabels },
        { ...axis, size: LEFT_PIXELS, space: isFirst && !isLog ? 20 : 12 },
      ],
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        bind: { dblclick: () => null },
      },
      hooks: {
        drawAxes: [(plot) => drawRules(plot, this.#content, this.#zoom, this.#theme)],
        draw: [(plot) => drawTags(plot, this.#content, this.#theme)],
        setCursor: [() => this.#pointer.read()],
        setSelect: [() => this.#pointer.zoomIn()],
      },
    };
  }
}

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
  for (const line of lines) {
    const { agent, colour, pattern, band } = line;
    series.push({
      spanGaps: true,
      stroke: colour,
      width: agent === shown.key ? 2 : 1.2,
      dash: DASHES[pattern % DASHES.length],
      points: { show: isADot(line), fill: colour },
    });
    if (!band.length) continue;
    series.push({ ...plain, width: 0 }, { ...plain, width: 0 });
    bands.push({ series: [series.length - 1, series.length - 2], fill: `${colour}30` });
  }
  return { series, bands };
}

function isADot({ steps }) {
  return steps.length === 1;
}

function paddedRange(_, low, high) {
  if (low === null) return [0, 1];
  const size = Math.max(Math.abs(low), Math.abs(high));
  const isFlat = high - low <= 1e-6 * size; // or rounding errors would be drawn as mountains
  const margin = isFlat ? 0.1 * size || 1 : 0.06 * (high - low);
  return [low - margin, high + margin];
}

// For those who cannot see the curves.
function summary(lines) {
  const begun = lines.filter(({ steps }) => steps.length);
  const ending = (line) => `${nameOf(line)} ends at ${Number(line.values.at(-1).toPrecision(4))}.`;
  return begun.map(ending).join(" ");
}
