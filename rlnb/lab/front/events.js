// The timeline's events as a list, in which each can be read however close they are.

import { badge, button, element, hint, keyedList, setText, whole } from "./dom.js";
import { icon } from "./icons.js";

const PAGE = 200; // rows
const NONE =
  "Every change of a setting or of the task, every fork and every breakpoint is listed here.";
export const KINDS = {
  change: "change",
  task: "edit of the task",
  fork: "fork",
  pause: "breakpoint",
};

// Each event gets its agent's name and first line, and an id that lasts.
export function described(events, agents) {
  const byKey = new Map(agents.map((agent) => [agent.key, agent]));
  const seen = new Map();
  return events.filter((event) => byKey.has(event.agent)).map((event) => {
    const { name, lines } = byKey.get(event.agent);
    const text = JSON.stringify(event);
    seen.set(text, (seen.get(text) ?? 0) + 1);
    return { ...event, name, line: lines[0], id: `${text} ${seen.get(text)}` };
  });
}

export function inWords({ words, was }) {
  return was ? `${words} (was ${was})` : words;
}

export function eventList(kernel, zoom) {
  const summary = hint("");
  const all = button("Show all", () => zoom.pick(null));
  const body = element("tbody");
  const more = button("Show earlier events", () => draw(most += PAGE), { repeats: true });
  const show = keyedList(body, (event) => event.id, (event) => ({ node: eventRow(kernel, event) }));
  let most = PAGE;
  all.className = more.className = "rlnb-needs-no-kernel";

  function draw() {
    const events = described(kernel.latest("events"), kernel.latest("agents").agents);
    const [first, last] = zoom.picked ?? [0, Infinity];
    const listed = events.filter(({ step }) => step >= first && step <= last);
    show(listed.toReversed().slice(0, most));
    const count = `${whole(listed.length)} of ${whole(events.length)} events, the latest first.`;
    setText(summary, events.length ? count : NONE);
    all.hidden = listed.length === events.length;
    more.hidden = listed.length <= most;
  }

  kernel.follow(["events", "agents"], draw);
  zoom.onChange(draw);
  const top = element("div", { class: "rlnb-group" }, summary, all);
  return element("div", { class: "rlnb-events" }, top, element("table", {}, body), more);
}

function eventRow(kernel, event) {
  const step = button(
    whole(event.step),
    () => kernel.send("rewind", { key: event.agent, step: event.step }),
  );
  step.title = "Go back to this step, just before the event";
  const kind = element("span", { title: KINDS[event.kind], role: "img" }, icon(event.kind));
  const name = element("span", { class: "rlnb-named" }, badge(event.line), event.name);
  const cells = [step, name, kind, inWords(event)];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}
