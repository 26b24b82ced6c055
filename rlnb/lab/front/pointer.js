// What the pointer and the keyboard do on a chart: read a point, zoom, and go back to a step.

import { badge, element, whole } from "./dom.js";
import { nearestIndex } from "./numbers.js";

const DOUBLE_CLICK_MS = 350;
const DRAG_PIXELS = 4;
const KEY_PIXELS = 6;
const HELP = "Click to go back there, drag to zoom in, and double-click to zoom out. " +
  "By keyboard: the arrows, Enter, + and −.";

export class Pointer {
  #zoom;
  #readout = element("div", { class: "rlnb-readout", role: "status", hidden: "" });
  #dot = element("div", { class: "rlnb-point", hidden: "" });
  #plot;
  #content;
  #point = null; // the nearest to the cursor
  #followed = null; // the index of the line to which the keyboard keeps
  #pressedAt = 0;
  #timer;

  constructor(holder, zoom, onPick) {
    this.#zoom = zoom;
    holder.tabIndex = 0;
    holder.setAttribute("role", "figure");
    holder.setAttribute("aria-description", HELP);
    holder.append(this.#readout);

    const pick = (point) => point && onPick(point.line.agent, point.stepUnderCursor);
    holder.onpointermove = () => (this.#followed = null);
    holder.onpointerdown = (event) => (this.#pressedAt = event.clientX);
    holder.onclick = (event) => {
      clearTimeout(this.#timer);
      if (event.detail > 1) zoom.out();
      else if (Math.abs(event.clientX - this.#pressedAt) < DRAG_PIXELS) {
        this.#timer = setTimeout(pick, DOUBLE_CLICK_MS, this.#point);
      }
    };
    holder.onkeydown = (event) => {
      if (event.key === "Enter") pick(this.#point);
      else if (this.#moveOrZoom(event.key)) event.preventDefault();
    };
    holder.onblur = () => {
      this.#followed = null;
      this.#plot?.setCursor({ left: -10, top: -10 });
    };
  }

  follow(plot, content) {
    this.#plot = plot;
    this.#content = content;
    if (this.#dot.parentNode !== plot.over) plot.over.append(this.#dot);
  }

  // Shows the numbers of the point that is nearest to the cursor.
  read() {
    if (!this.#plot) return;
    const point = this.#point = this.#nearest();
    this.#readout.hidden = this.#dot.hidden = !point;
    if (!point) return;
    const { line, step, value, left, top } = point;
    const where = this.#content.unit === "updates" ? "update" : "step";
    const numbers = `${Number(value.toPrecision(5))} at ${where} ${whole(step)}`;
    this.#readout.replaceChildren(line.tag ? badge(line) : "", `${nameOf(line)}: ${numbers}`);
    this.#dot.style.cssText = `left:${left}px;top:${top}px;background:${line.colour}`;
  }

  // To the range that has been dragged over.
  zoomIn() {
    const { left, width } = this.#plot.select;
    this.#plot.setSelect({ width: 0, height: 0 }, false);
    if (width < DRAG_PIXELS) return;
    this.#zoom.to(this.#plot.posToVal(left, "x"), this.#plot.posToVal(left + width, "x"));
  }

  #nearest() {
    const plot = this.#plot;
    const { cursor } = plot;
    if (!(cursor.left >= 0)) return null;
    const stepUnderCursor = Math.max(0, Math.round(plot.posToVal(cursor.left, "x")));
    let best = null;
    const { lines } = this.#content;
    const candidates = this.#followed === null
      ? lines
      : lines.slice(this.#followed, this.#followed + 1);
    for (const line of candidates.filter(({ steps }) => steps.length)) {
      const index = nearestIndex(line.steps, stepUnderCursor);
      const [step, value] = [line.steps[index], line.values[index]];
      const [left, top] = [plot.valToPos(step, "x"), plot.valToPos(value, "y")];
      // Where forks share their past, the agent on the screen is the one that is meant.
      const favour = line.agent === this.#content.shown.key ? DRAG_PIXELS : 0;
      const distance = Math.hypot(left - cursor.left, top - cursor.top) - favour;
      if (!best || distance < best.distance) {
        best = { line, step, value, left, top, distance, stepUnderCursor };
      }
    }
    return best;
  }

  // True if the key is one of those that do so.
  #moveOrZoom(key) {
    const plot = this.#plot;
    const { lines, shown } = this.#content;
    const width = plot.over.clientWidth;
    const left = plot.cursor.left >= 0 ? plot.cursor.left : width;
    const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    const factors = { "+": 0.5, "=": 0.5, "-": 2 };

    if (key in moves) {
      const [across, down] = moves[key];
      const line = this.#followed ?? lines.findIndex(({ agent }) => agent === shown.key);
      this.#followed = within(line + down, lines.length - 1);
      plot.setCursor({ left: within(left + across * KEY_PIXELS, width), top: 0 });
    } else if (key in factors) {
      const centre = plot.posToVal(left, "x");
      this.#zoom.to(...this.#zoom.range.map((end) => centre + factors[key] * (end - centre)));
    }
    return key in moves || key in factors;
  }
}

// A line's agent, and its group if it is one of a population's.
export function nameOf({ name, label }) {
  return label ? `${name}, ${label}` : name;
}

function within(number, most) {
  return Math.min(Math.max(number, 0), most);
}
