// The tabs that are only to be read: a step's numbers, the run's code, and what training has printed.

import { button, element, hint, setText } from "./dom.js";

const NO_STEP = "Press Step to do one iteration, and see each of its numbers here.";

export function step(kernel) {
  const holder = element("div", { class: "rlnb-scrolls", tabindex: 0 });
  kernel.follow(["step"], (html) => {
    if (html) holder.innerHTML = html; // the kernel has escaped the user's text
    else holder.replaceChildren(hint(NO_STEP));
  });
  return holder;
}

export function code(kernel) {
  const text = element("pre", { class: "rlnb-scrolls", tabindex: 0 });
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      setText(copy, "Copied");
    } catch { // a page that is not served securely has no clipboard
      getSelection().selectAllChildren(text);
      setText(copy, "Press Ctrl+C");
    }
  });
  copy.className = "rlnb-needs-no-kernel";
  kernel.follow(["code"], (program) => {
    setText(text, program ?? "# The kernel has yet to write the code.");
    setText(copy, "Copy");
    copy.hidden = !program;
  });
  return element("div", { class: "rlnb-code" }, text, copy);
}

export function log(kernel) {
  const text = element("pre", { class: "rlnb-scrolls", tabindex: 0 });
  kernel.follow(["log"], (lines) => setText(text, lines.toReversed().join("\n"))); // newest first
  return text;
}
