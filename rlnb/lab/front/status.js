// The dashboard's sentences: its status, notices about a population, and what a button has to say.

import { button, element, setText, whole } from "./dom.js";
import { icon } from "./icons.js";

const SILENT_AFTER_MS = 5000;

export function statusLine(kernel) {
  const line = element("div", { class: "rlnb-status" });

  function show() {
    const { facts, activity } = kernel.latest("status");
    setText(line, `${facts} · ${trueActivity(kernel, activity)}`);
  }

  kernel.follow(["status"], show);
  kernel.watch(show);
  return line;
}

// The kernel's last word on its speed is not repeated once it may no longer be true.
function trueActivity(kernel, activity) {
  if (kernel.isGone) return "stopped";
  const silence = Date.now() - kernel.lastHeard;
  if (!activity.endsWith("steps/s") || silence < SILENT_AFTER_MS) return activity;
  return `no word from the kernel for ${Math.round(silence / 1000)} s`;
}

export function pastLabel(kernel) {
  const label = element("span", { class: "rlnb-past", role: "status" });
  kernel.follow(["toolbar"], ({ past }) => {
    label.hidden = !past;
    setText(label, past ? `The past: ${past.name} at step ${whole(past.step)}` : "");
  });
  return label;
}

export function notices(kernel) {
  const holder = element("div", { class: "rlnb-notices" });
  kernel.follow(["status"], (status) => setText(holder, status.notices.join("\n")));
  return holder;
}

export function message(kernel) {
  const sign = element("span");
  const body = element("div", { role: "status" });
  const close = button("×", () => {
    frame.hidden = true; // at once, as the kernel may be busy
    kernel.send("dismiss");
  });
  close.setAttribute("aria-label", "Close the message");
  const frame = element("div", { class: "rlnb-message" }, sign, body, close);

  kernel.follow(["message"], (said) => {
    frame.hidden = !said;
    frame.dataset.kind = said?.kind;
    sign.replaceChildren(!said || said.kind === "remark" ? "" : icon(said.kind));
    body.innerHTML = said?.html ?? ""; // the kernel has escaped the user's text
  });
  return frame;
}
