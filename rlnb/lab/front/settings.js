// The settings' rows. Every value travels as text, so nothing is rounded on the way.

import { button, element, explain, hint, keyedList, setOptions, setText } from "./dom.js";

const RESTS_AFTER_MS = 200; // a slider that is being dragged sends its value once it rests
const HOLD_MS = 700; // for which it then stays put, while the kernel's answer is on its way
const USUAL_HELP =
  "Move a slider, or type any value and press Enter. Point at a setting to read about it.";

export function agentSettings(kernel) {
  const more = element(
    "details",
    {},
    element("summary", {}, "More settings"),
    settingRows(kernel, (dial) => dial.group === "more"),
  );
  return withHelp(kernel, settingRows(kernel, (dial) => dial.group === "main"), more);
}

export function taskSettings(kernel) {
  const none = hint("This task has no parameters to move, and its reward has no terms to weigh.");
  const clear = button("Clear memory", () => kernel.send("clear_memory"));
  kernel.follow(["dials", "toolbar"], (dials, { hasMemory, past }) => {
    none.hidden = dials.some((dial) => dial.group === "task");
    clear.hidden = !hasMemory;
    const whyOff = past ? "The past cannot be changed. Press Branch from here first." : "";
    explain(clear, "Forget the stored steps, and keep what has been learned", whyOff);
  });
  return withHelp(kernel, settingRows(kernel, (dial) => dial.group === "task"), none, clear);
}

// Beneath the rows is the sentence of the one that has the pointer or the focus.
function withHelp(kernel, ...contents) {
  const help = element("p", { class: "rlnb-help" });
  const list = element("div", { class: "rlnb-scrolls" }, ...contents);
  let row = null;
  const show = () => setText(help, row?.dataset.help ?? USUAL_HELP);
  for (const type of ["pointerover", "focusin"]) {
    list.addEventListener(type, ({ target }) => {
      row = target.closest(".rlnb-setting") ?? row;
      show();
    });
  }
  kernel.follow(["values"], show);
  return element("div", { class: "rlnb-settings" }, list, help);
}

export function settingRows(kernel, isWanted) {
  const holder = element("div");
  const show = keyedList(
    holder,
    (dial) => JSON.stringify(dial.layout),
    ({ layout }) => row(kernel, layout),
  );
  kernel.follow(["dials", "values"], (dials, values) => {
    const wanted = dials.filter((dial) => isWanted(dial) && dial.name in values);
    show(wanted.map((layout) => ({ layout, reading: values[layout.name] })));
  });
  return holder;
}

function row(kernel, { name, notches, typed }) {
  const send = (value) => kernel.send("set", { name, value });
  const box = valueBox(name, send);
  const picker = notches.length ? slider(name, notches, send, box.preview) : menu(name, send);
  const refusal = element("div", { class: "rlnb-refusal", role: "alert" });
  const node = element(
    "div",
    { class: "rlnb-setting", "data-setting": name },
    element("span", { title: name }, name),
    picker.node,
    typed ? box.node : "",
    refusal,
  );

  function update({ reading }) {
    node.hidden = !reading.inUse;
    node.dataset.help = `${name}: ${reading.help}`;
    for (const control of [box, picker]) {
      control.node.setAttribute("aria-description", reading.help);
      control.update(reading);
    }
    if (refusal.textContent !== reading.refusal) {
      refusal.textContent = reading.refusal;
      if (node.contains(document.activeElement)) node.scrollIntoView({ block: "nearest" });
    }
  }
  return { node, update };
}

// It shows the agent's value, except while the user is typing in it or dragging its slider.
function valueBox(name, send) {
  const node = element("input", { type: "text", spellcheck: "false", "aria-label": name });
  let latest = "";
  let isEdited = false;
  let previewed = null;

  function show() {
    const text = previewed ?? latest;
    if (isEdited || node.value === text) return;
    node.value = text;
    if (document.activeElement === node) node.select();
  }

  function finish(keep) {
    if (isEdited && keep && node.value.trim()) send(node.value);
    isEdited = false;
    show();
  }

  node.onfocus = () => node.select();
  node.oninput = () => (isEdited = true);
  node.onblur = () => document.hasFocus() && finish(true); // going to another window is no answer
  node.onkeydown = ({ key }) => {
    if (key === "Enter" || key === "Escape") finish(key === "Enter");
  };
  return {
    node,
    update(reading) {
      latest = reading.text;
      show();
    },
    preview(text) {
      previewed = text;
      show();
    },
  };
}

// It holds the position of a notch, and the kernel has said what number each stands for.
function slider(name, notches, send, preview) {
  const node = element("input", { type: "range", max: notches.length - 1, "aria-label": name });
  let latest;
  let unsent = null;
  let isPressed = false;
  let isHeld = false;
  let timer;

  function show() {
    if (isHeld || isPressed) return;
    node.value = latest.position ?? 0;
    node.setAttribute("aria-valuetext", latest.text);
    preview(null);
  }

  function release() {
    isHeld = false;
    show();
  }

  function sendNow() {
    if (unsent !== null) send(unsent);
    unsent = null;
    clearTimeout(timer);
    timer = setTimeout(release, HOLD_MS);
  }

  node.oninput = () => {
    unsent = notches[node.value];
    isHeld = true;
    preview(unsent);
    clearTimeout(timer);
    timer = setTimeout(sendNow, RESTS_AFTER_MS);
  };
  node.onpointerdown = () => (isPressed = true);
  // Before anything else can be pressed, so that the value goes to the agent that it was meant for.
  node.onpointerup = node.onpointercancel = node.onblur = () => {
    isPressed = false;
    sendNow();
  };
  return {
    node,
    update(reading) {
      latest = reading;
      show();
    },
  };
}

function menu(name, send) {
  const node = element("select", { "aria-label": name, onchange: () => send(node.value) });
  return {
    node,
    update(reading) {
      node.hidden = !reading.menu.length;
      setOptions(node, reading.menu.map((text) => [text, text]), reading.text);
    },
  };
}
