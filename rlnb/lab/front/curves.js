// The panels of curves, each with a menu for its title. The first is the largest, over the timeline.

import { Chart } from "./chart.js";
import { button, element, keyedList, setOptions } from "./dom.js";
import { smoothed, unpacked } from "./numbers.js";
import { timeline } from "./timeline.js";

export function curves(kernel, zoom, theme) {
  const main = element("div", { class: "rlnb-main-curve" });
  const side = element("div", { class: "rlnb-side-curves" });
  const line = timeline(kernel, zoom);
  const tools = curveTools(kernel, zoom, drawSoon);
  const holder = element("div", { class: "rlnb-curves" }, main, line.node, side, tools.node);

  const make = () => panel(kernel, zoom, theme, drawSoon);
  const showMain = keyedList(main, ({ name }) => name, make);
  const showSide = keyedList(side, ({ name }) => name, make);
  let frame = null;

  // However many messages come meanwhile, they are drawn once.
  function drawSoon() {
    frame ??= requestAnimationFrame(() => {
      frame = null;
      try {
        if (holder.clientWidth) draw();
      } catch (error) {
        kernel.onError(error);
      }
    });
  }

  function draw() {
    const { panels, lines, lastStep } = kernel.latest("curves");
    zoom.lastStep = lastStep;
    if (zoom.range[0] > lastStep) zoom.out();
    const [first, ...others] = panels.map((name, i) => ({
      name,
      isFirst: i === 0,
      hasStepAxis: i === 0 || i === panels.length - 1, // the small ones share the lowest
      lines: lines.map((each) => lineOf(each, i, tools.smoothing())),
    }));
    showMain([first]);
    showSide(others);
    line.draw();
    tools.draw();
  }

  const resizing = new ResizeObserver(drawSoon);
  resizing.observe(holder);
  kernel.onClose(() => {
    resizing.disconnect();
    cancelAnimationFrame(frame);
    showMain([]);
    showSide([]);
  });
  kernel.follow(["curves", "agents", "events"], drawSoon);
  zoom.onChange(drawSoon);
  theme.onChange = drawSoon;
  return holder;
}

function lineOf({ curves, ...about }, index, smoothing) {
  const [steps, ...values] = curves[index].map(unpacked);
  const [middle, ...band] = values.map((row) => smoothed(row, smoothing));
  return { ...about, steps, values: middle, band };
}

function panel(kernel, zoom, theme, redraw) {
  const title = element("select", { class: "rlnb-title", "aria-label": "Curve" });
  const area = element("div", { class: "rlnb-plot" });
  const chart = new Chart(area, zoom, theme, (key, step) => kernel.send("rewind", { key, step }));
  const panels = () => kernel.latest("curves").panels;
  let name;
  let isLog = false;

  title.onchange = () => {
    const swapped = (each) => each === name ? title.value : each === title.value ? name : each;
    kernel.send("panels", { names: panels().map(swapped) });
  };
  const log = button("log", () => {
    isLog = !isLog;
    redraw();
  }, { repeats: true });
  log.className = "rlnb-quiet rlnb-needs-no-kernel";
  log.title = "Draw this curve on a logarithmic axis";
  const remove = button("×", () => {
    kernel.send("panels", { names: panels().filter((each) => each !== name) });
  });
  remove.className = "rlnb-quiet";

  function update(shown) {
    name = shown.name;
    const { titles, unit } = kernel.latest("curves");
    const values = shown.lines.flatMap((line) => line.values);
    const isPositive = values.some((value) => value > 0) && values.every((value) => value >= 0);
    setOptions(title, Object.entries(titles), name);
    remove.hidden = shown.isFirst;
    remove.setAttribute("aria-label", `Take away the curve ${titles[name]}`);
    log.hidden = !isPositive;
    log.setAttribute("aria-pressed", isLog);
    chart.draw({
      title: titles[name],
      unit,
      lines: shown.lines,
      isFirst: shown.isFirst,
      hasStepAxis: shown.hasStepAxis,
      isLog: isLog && isPositive,
      shown: kernel.latest("agents").shown,
      events: kernel.latest("events"),
    });
  }

  const head = element("div", { class: "rlnb-panel-head" }, title, log, remove);
  const node = element("div", { class: "rlnb-panel" }, head, area);
  return { node, update, dispose: () => chart.destroy() };
}

function curveTools(kernel, zoom, redraw) {
  const add = element("select", { "aria-label": "Add a curve" });
  add.onchange = () =>
    kernel.send("panels", { names: [...kernel.latest("curves").panels, add.value] });
  const smoothing = element("input", {
    type: "range",
    max: 0.95,
    step: 0.05,
    value: 0,
    oninput: redraw,
  });
  const out = button("Zoom out", () => zoom.out());
  out.className = smoothing.className = "rlnb-needs-no-kernel";

  function draw() {
    const { titles, panels } = kernel.latest("curves");
    const others = Object.entries(titles).filter(([name]) => !panels.includes(name));
    setOptions(add, [["", "Add a curve"], ...others], "");
    out.hidden = !zoom.isZoomed;
  }

  const label = element("label", {}, "Smooth", smoothing);
  const node = element("div", { class: "rlnb-curve-tools" }, out, label, add);
  return { node, draw, smoothing: () => smoothing.valueAsNumber };
}
