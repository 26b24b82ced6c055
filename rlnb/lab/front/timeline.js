// The timeline beneath the first curve: a slider that goes back in time, and a mark for each event.
// Events that are too close to tell apart share a mark, which lists them when it is pressed.

import { element, keyedList, setText, whole } from "./dom.js";
import { described, inWords } from "./events.js";
import { icon } from "./icons.js";

const MARK_PIXELS = 44; // the least room that a mark is given
const OVERHANG_PIXELS = 30; // beyond the last step
const ICON_PIXELS = 25;
const LETTER_PIXELS = 6.7;
const MOST_IN_A_TITLE = 12;
const SETTLES_MS = 400; // after the last press of an arrow key

// `draw` must be called whenever the events, the agents or the range of steps have changed.
export function timeline(kernel, zoom) {
  const scrubber = timeSlider(kernel, zoom);
  const unit = element("span");
  const marks = element("div", { class: "rlnb-marks", role: "group", "aria-label": "Events" });
  const show = keyedList(marks, (cluster) => cluster.events[0].id, () => mark(zoom));

  function draw() {
    const events = described(kernel.latest("events"), kernel.latest("agents").agents);
    show(captioned(clusters(events, zoom, marks.clientWidth)));
    scrubber.draw();
    setText(unit, kernel.latest("curves").unit);
  }

  const node = element("div", { class: "rlnb-timeline" }, unit, scrubber.node, marks);
  return { node, draw };
}

// Each has its place, and the room that it has before the next, in pixels.
function clusters(events, zoom, width) {
  const found = [];
  for (const event of events.filter(({ step }) => zoom.holds(step))) {
    const left = width * zoom.shareOf(event.step);
    const last = found.at(-1);
    if (last && left < last.left + MARK_PIXELS) {
      last.events.push(event);
      continue;
    }
    if (last) last.room = left - last.left;
    found.push({ events: [event], left, room: width + OVERHANG_PIXELS - left });
  }
  return found;
}

// Each gets the fullest caption that fits whole. One that has more room to its left turns that way.
function captioned(clusters) {
  let freeFrom = 0;
  return clusters.map((cluster) => {
    const toTheRight = caption(cluster.events, cluster.room);
    const toTheLeft = caption(cluster.events, cluster.left - freeFrom);
    const isFlipped = toTheLeft.length > toTheRight.length && cluster === clusters.at(-1);
    freeFrom = cluster.left + widthOf(toTheRight);
    return { ...cluster, isFlipped, caption: isFlipped ? toTheLeft : toTheRight };
  });
}

function caption(events, room) {
  const names = { fork: (event) => event.name, pause: () => "breakpoint" };
  const each = events.map((event) => names[event.kind]?.(event) ?? event.words);
  const [nameAlone] = each[0].split("=");
  const briefer = events.length > 1 ? [`${events.length} events`, `${events.length}`] : [nameAlone];
  return [each.join(", "), ...briefer].find((text) => widthOf(text) <= room) ?? "";
}

function widthOf(caption) {
  return ICON_PIXELS + LETTER_PIXELS * caption.length;
}

function mark(zoom) {
  const node = element("button", { type: "button", class: "rlnb-needs-no-kernel" });
  const words = element("span");
  let events = [];
  let drawnKind = "";
  node.onclick = () => zoom.pick([events[0].step, events.at(-1).step]);

  function update(cluster) {
    events = cluster.events;
    const [first] = events;
    const isOneAgents = events.every((event) => event.agent === first.agent);
    node.style.left = `${cluster.left}px`;
    node.classList.toggle("rlnb-flipped", cluster.isFlipped);
    node.style.setProperty("--line", isOneAgents ? first.line.colour : "var(--dim)");
    node.dataset.count = events.length;
    node.title = listing(events);
    node.setAttribute("aria-label", node.title);
    setText(words, cluster.caption);

    const kind = events.find((event) => event.kind !== "change")?.kind ?? "change";
    if (kind !== drawnKind) node.replaceChildren(icon(kind), words);
    drawnKind = kind;
  }
  return { node, update };
}

function listing(events) {
  const lines = events.slice(0, MOST_IN_A_TITLE).map((event) => {
    return `Step ${whole(event.step)}, ${event.name}: ${inWords(event)}`;
  });
  const others = events.length - lines.length;
  return [...lines, ...(others ? [`and ${whole(others)} more: press to list them`] : [])].join(
    "\n",
  );
}

function timeSlider(kernel, zoom) {
  const node = element("input", { type: "range", step: "any", "aria-label": "Go back to a step" });
  let isHeld = false;
  let timer;

  function draw() {
    if (isHeld) return;
    const { step } = kernel.latest("agents").shown;
    [node.min, node.max] = zoom.range;
    node.value = step;
    node.title = `Step ${whole(step)}. Drag to go back in time.`;
    node.setAttribute("aria-valuetext", `step ${whole(step)}`);
  }

  function go() {
    isHeld = false;
    kernel.send("rewind", { key: kernel.latest("agents").shown.key, step: Math.round(node.value) });
  }

  node.oninput = () => {
    isHeld = true;
    clearTimeout(timer);
  };
  node.onchange = () => (timer = setTimeout(go, SETTLES_MS));
  return { node, draw };
}
