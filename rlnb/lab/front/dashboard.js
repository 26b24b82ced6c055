// The whole dashboard: puts its parts together. layout.css says where each goes.

import { agentChooser } from "./agents.js";
import { keepTime } from "./clock.js";
import { curves } from "./curves.js";
import { element, rootElement } from "./dom.js";
import { Kernel } from "./kernel.js";
import { keepKeys } from "./keyboard.js";
import { picture } from "./picture.js";
import { message, notices, pastLabel, statusLine } from "./status.js";
import { tabs } from "./tabs.js";
import { followTheme } from "./theme.js";
import { toolbar } from "./toolbar.js";
import { Zoom } from "./zoom.js";

export function renderDashboard(holder, channel) {
  const kernel = new Kernel(channel);
  const root = rootElement("rlnb-dashboard");
  const alert = element("div", { class: "rlnb-alert", role: "alert" });
  kernel.onError = (error) => (alert.textContent = `This could not be drawn. ${error}`);
  holder.append(element("div", { class: "rlnb-frame" }, root));

  const theme = followTheme(root, kernel);
  const zoom = new Zoom();
  const who = element("div", { class: "rlnb-group" }, agentChooser(kernel), pastLabel(kernel));
  root.append(
    toolbar(kernel),
    element("div", { class: "rlnb-head" }, alert, who, notices(kernel)),
    curves(kernel, zoom, theme),
    tabs(kernel, zoom),
    picture(kernel),
    element("div", { class: "rlnb-foot" }, message(kernel), statusLine(kernel)),
  );
  kernel.follow(["agents"], ({ shown }) => {
    root.style.setProperty("--agent", shown.colour);
    root.classList.toggle("rlnb-in-the-past", shown.isPast);
  });
  kernel.watch(() => kernel.isGone && switchOff(root, alert));
  keepTime(kernel);
  keepKeys(root, kernel);
  return () => kernel.close();
}

// What is on the screen can still be read, but nothing on it moves or can be pressed.
function switchOff(root, alert) {
  if (root.classList.contains("rlnb-gone")) return;
  root.classList.add("rlnb-gone");
  alert.textContent = "The kernel has restarted or stopped, so nothing is training. " +
    "Run the cells again to get a live dashboard.";
  for (const control of root.querySelectorAll("button, input, select")) {
    control.disabled = !control.closest(".rlnb-needs-no-kernel");
  }
}
