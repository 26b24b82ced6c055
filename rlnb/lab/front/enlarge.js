// A button that lets one part of the dashboard take the room of the others.

import { button } from "./dom.js";
import { icon } from "./icons.js";

export function enlarger(part, name) {
  const toggle = button(icon("larger"), () => {
    toggle.setAttribute("aria-pressed", part.classList.toggle("rlnb-enlarged"));
  });
  toggle.className = "rlnb-quiet rlnb-needs-no-kernel";
  toggle.title = `Enlarge ${name}`;
  toggle.setAttribute("aria-label", toggle.title);
  toggle.setAttribute("aria-pressed", false);
  return toggle;
}
