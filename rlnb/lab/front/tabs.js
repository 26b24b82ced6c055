// The tabs beneath the curves. The kernel knows which is open, and opens one when it has news there.

import { advice } from "./advice.js";
import { agentTable } from "./agents.js";
import { element } from "./dom.js";
import { enlarger } from "./enlarge.js";
import { episodes } from "./episodes.js";
import { eventList } from "./events.js";
import { code, log, step } from "./readouts.js";
import { agentSettings, taskSettings } from "./settings.js";

const TABS = {
  settings: ["Settings", agentSettings],
  task: ["Task", taskSettings],
  agents: ["Agents", agentTable],
  events: ["Events", eventList],
  advice: ["Advice", advice],
  episodes: ["Episodes", episodes],
  step: ["Step", step],
  code: ["Code", code],
  log: ["Log", log],
};
const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

export function tabs(kernel, zoom) {
  const list = element("div", { role: "tablist", class: "rlnb-needs-no-kernel" });
  const holder = element("div", { class: "rlnb-tabs" });
  holder.append(element("div", { class: "rlnb-tab-bar" }, list, enlarger(holder, "the tab")));
  const handles = {};
  const panels = {};

  function open(chosen) {
    for (const [name, handle] of Object.entries(handles)) {
      handle.setAttribute("aria-selected", name === chosen);
      handle.tabIndex = name === chosen ? 0 : -1;
    }
    for (const [name, panel] of Object.entries(panels)) panel.hidden = name !== chosen;
    panels[chosen] ??= makePanel(chosen); // only now, so that the dashboard appears sooner
  }

  function makePanel(name) {
    const [title, make] = TABS[name];
    const properties = { role: "tabpanel", "aria-label": title, class: `rlnb-${name}-tab` };
    const panel = holder.appendChild(element("div", properties, make(kernel, zoom)));
    panel.inert = kernel.isGone && (name === "settings" || name === "task");
    return panel;
  }

  function choose(name) {
    open(name); // at once, as the kernel may be busy
    kernel.send("tab", { name });
  }

  for (const [name, [title]] of Object.entries(TABS)) {
    handles[name] = element("button", { role: "tab", onclick: () => choose(name) }, title);
    list.append(handles[name]);
  }
  list.onkeydown = (event) => {
    if (!(event.key in MOVES)) return;
    const shown = [...list.children].filter((handle) => !handle.hidden);
    const next = shown.at((shown.indexOf(event.target) + MOVES[event.key]) % shown.length);
    next.focus();
    next.click();
  };
  kernel.follow(["tab"], open);
  kernel.follow(["log"], (lines) => (handles.log.hidden = !lines.length));

  let picked = null;
  zoom.onChange(() => {
    if (zoom.picked && zoom.picked !== picked) choose("events");
    picked = zoom.picked;
  });
  return holder;
}
