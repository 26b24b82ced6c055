// The row of buttons. Each acts on what is on the screen, or is off and says why.

import { askForAdvice } from "./advice.js";
import { button, element, explain, setOptions, setText } from "./dom.js";
import { icon } from "./icons.js";

const NOT_IN_THE_PAST = "This is off while the past is shown. Press Back to now.";

export function toolbar(kernel) {
  const state = () => kernel.latest("toolbar");
  const send = (now, inThePast = now) => kernel.send(state().past ? inThePast : now);

  const start = button("", () => isBusy(state()) ? send("pause") : send("start", "now"));
  const step = button("", () => send("step", "step_there"), { repeats: true });
  const fork = button("", () => send("fork", "branch"));
  const reset = button("Reset", () => send("reset"));
  const shownKey = () => kernel.latest("agents").shown.key;
  const drop = button("Drop", () => kernel.send("drop", { key: shownKey() }));
  const undo = button("Undo", () => send("undo"), { repeats: true });
  const advise = button("Advise", () => askForAdvice(kernel));
  const save = button("Save", () => send("save"));
  start.classList.add("rlnb-primary");

  const speed = element("select", { "aria-label": "Speed" });
  speed.onchange = () => kernel.send("speed", { speed: Number(speed.value) || null });
  const breakpoint = element("select", { "aria-label": "Breakpoint" });
  breakpoint.onchange = () => kernel.send("breakpoint", { name: breakpoint.value });

  kernel.follow(["toolbar"], (now) => {
    const { past } = now;
    const off = past ? NOT_IN_THE_PAST : "";
    showStart(start, now);
    setText(step, past ? "Step from here" : "Step");
    setText(fork, past ? "Branch from here" : "Fork");
    explain(step, "Do one iteration, and show its numbers");
    explain(fork, "Copy this agent, and train both");
    explain(reset, "Start again untrained, with the settings as they are now", off);
    explain(drop, "Take this agent off the dashboard", off || whyNoDrop(now));
    explain(undo, `Take back ${now.undoable}`, off || whyNoUndo(now));
    explain(advise, "Find out by experiment which change would help", whyNoAdvice(now));
    explain(save, "Write this agent to a new file");

    setOptions(speed, now.speeds, now.speed);
    setOptions(breakpoint, now.breakpoints, now.breakpoint);
    speed.hidden = Boolean(past);
    breakpoint.hidden = Boolean(past) || !now.isOneAgent;
  });

  const group = (...controls) => element("div", { class: "rlnb-group" }, ...controls);
  return element(
    "div",
    { class: "rlnb-toolbar" },
    group(start, step),
    group(fork, reset, drop, undo),
    group(advise, save),
    group(speed, breakpoint),
  );
}

function isBusy({ running, advising }) {
  return running || advising;
}

function showStart(start, state) {
  let [label, sign] = ["Start", icon("start")];
  if (isBusy(state)) [label, sign] = ["Pause", icon("pause")];
  else if (state.past) [label, sign] = ["Back to now", ""];
  if (start.textContent !== label) start.replaceChildren(sign, label);
}

function whyNoDrop({ canDrop }) {
  return canDrop ? "" : "The last agent cannot be dropped.";
}

function whyNoUndo({ undoable }) {
  return undoable ? "" : "There is no reset or drop to undo.";
}

function whyNoAdvice({ isOneAgent, advising }) {
  if (!isOneAgent) return "Advice is for one agent: make a dashboard of population[0].";
  return advising ? "It is finding advice now." : "";
}
