// The tab of episodes: a table from the worst to the best, and one of them played again.

import { button, element, hint, table, tableRow } from "./dom.js";

const INTRODUCTION =
  "This plays some episodes with the agent on the screen, and shows you the worst.";
const MANY = 100;

export function episodes(kernel) {
  const holder = element("div");
  const play = element(
    "p",
    { class: "rlnb-group" },
    button("Play episodes", () => kernel.send("worst_episodes")),
    button(`Play ${MANY}`, () => kernel.send("worst_episodes", { episodes: MANY })),
  );
  kernel.follow(["episodes"], (played) => {
    const hadFocus = holder.contains(document.activeElement);
    holder.replaceChildren(
      hint(played?.title ?? INTRODUCTION),
      ...(played?.rows ? listing(kernel, played) : []),
    );
    if (hadFocus) holder.querySelector("[aria-pressed=true]")?.focus();
  });
  return element("div", {}, holder, play);
}

function listing(kernel, { columns, rows, numbers, shown, gif, plot }) {
  const drawn = rows.map(([number, ...cells], i) => {
    const watch = button(number, () => kernel.send("episode", { episode: numbers[i] }));
    watch.setAttribute("aria-label", `Watch episode ${number}`);
    watch.setAttribute("aria-pressed", numbers[i] === shown);
    return tableRow([watch, ...cells]);
  });
  const image = (type, data, alt) =>
    element("img", { src: `data:image/${type};base64,${data}`, alt });
  const curves = image("png", plot, `The numbers of episode ${shown}, step by step`);
  const list = element("div", { class: "rlnb-scrolls" }, table(columns, drawn));
  const beside = gif ? image("gif", gif, `Episode ${shown}`) : curves;
  const top = element("div", { class: "rlnb-episodes" }, list, beside);
  return [top, gif ? curves : ""];
}
