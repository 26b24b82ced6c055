// The tab of advice: the changes that were tried, in their order, each with its gain's interval.

import { button, element, explain, hint, setOptions, table, tableRow, whole } from "./dom.js";

const DURATIONS = [[20, "20 s"], [60, "1 minute"], [180, "3 minutes"], [600, "10 minutes"]];
const LENGTHS = [
  ["", "as long as this run"],
  ...[2000, 10_000, 50_000, 200_000].map((steps) => [steps, `of ${whole(steps)} steps`]),
];
const INTRODUCTION = "Advise trains copies of the agent with one setting changed in each, " +
  "and measures which change helps. Training pauses meanwhile.";
const asked = { seconds: 60, steps: null };

export function askForAdvice(kernel) {
  kernel.send("advise", asked);
}

export function advice(kernel) {
  const report = element("div");
  kernel.follow(["advice"], (found) => {
    if (!found) report.replaceChildren(hint(INTRODUCTION));
    else if (found.progress) report.replaceChildren(...progress(found));
    else report.replaceChildren(...result(kernel, found));
  });
  return element("div", {}, report, options());
}

function options() {
  const seconds = element("select", { "aria-label": "Time for advice" });
  setOptions(seconds, DURATIONS, asked.seconds);
  seconds.onchange = () => (asked.seconds = Number(seconds.value));
  const steps = element("select", { "aria-label": "Length of a trial" });
  setOptions(steps, LENGTHS, asked.steps ?? "");
  steps.onchange = () => (asked.steps = Number(steps.value) || null);
  return element("p", {}, "Advise takes ", seconds, ", with trials ", steps);
}

function progress({ title, progress: { percent, stopping } }) {
  return [
    element("p", {}, element("strong", {}, title)),
    element("progress", { max: 100, value: percent, "aria-label": "Progress" }),
    hint(
      stopping
        ? "Stopping…"
        : "Trying changes on copies. Pause stops early, with what has been found.",
    ),
  ];
}

function result(kernel, { title, verdict, plan, columns, rows, untried, secondsNeeded }) {
  const ends = rows.flatMap((row) => row.interval).filter((end) => end !== null);
  const scale = [Math.min(0, ...ends), Math.max(0, ...ends)];
  const drawn = rows.map(({ cells: [change, ...cells], interval, start }, row) => {
    const tryIt = button("Try", () => kernel.send("try_advice", { row }));
    const from = start ? `from step ${whole(start)}` : "untrained";
    explain(tryIt, `Add a fork with ${change}, which starts ${from}`);
    tryIt.setAttribute("aria-label", `Try ${change}`);
    return tableRow([change, tryIt, whisker(interval, scale), ...cells]);
  });
  const longer = button(`Give it ${whole(secondsNeeded)} s`, () => {
    kernel.send("advise", { ...asked, seconds: secondsNeeded });
  });
  const [first, ...others] = columns;
  return [
    element("p", {}, element("strong", {}, `${title}. `), verdict),
    secondsNeeded ? longer : "",
    rows.length ? table([first, "", "worse | better", ...others], drawn) : "",
    hint([plan, untried ? `It did not get to ${untried} other changes.` : ""].join(" ")),
  ];
}

// A dot for the gain, on a line for its interval, beside a rule for no gain.
function whisker([low, gain, high], [least, most]) {
  const share = (value) => (100 * (value - least)) / (most - least || 1);
  const part = (name, from, to = from) => {
    return element("span", {
      class: name,
      style: `left:${share(from)}%;right:${100 - share(to)}%`,
    });
  };
  return element(
    "span",
    { class: "rlnb-whisker", "aria-hidden": "true" },
    part("rlnb-zero", 0),
    low === null || high === null ? "" : part("rlnb-span", low, high),
    gain === null ? "" : part("rlnb-dot", gain),
  );
}
