// The dashboard's curves. instruments.py sends Plotly, and what to draw.
const GAP = 0.06, DOUBLE_CLICK_MS = 350, HOLD_STILL_MS = 700;

function figure({ panels, titles, runs, cursor }, ink) {
  const traces = [], shapes = [], annotations = [];
  const layout = {
    height: 270, margin: { l: 45, r: 10, t: 25, b: 35 }, font: { size: 11, color: ink },
    paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)", shapes, annotations,
    hovermode: "closest", hoverdistance: -1, uirevision: panels.join(), // which keeps the zoom
    showlegend: runs.length > 1, legend: { orientation: "h", y: -0.25, yanchor: "top" },
  };
  const unit = (1 - GAP * (panels.length - 1)) / (panels.length + 0.7); // the first is wider
  let left = 0;
  panels.forEach((_, i) => {
    const n = i ? i + 1 : "", axes = { xaxis: `x${n}`, yaxis: `y${n}` };
    const right = Math.min(1, left + unit * (i ? 1 : 1.7));
    const look = { gridcolor: "rgba(128,128,128,0.2)", zeroline: false, showline: true };
    layout[`xaxis${n}`] = {
      ...look, domain: [left, right], anchor: `y${n}`, matches: i ? "x" : undefined,
      rangemode: "nonnegative", title: { text: "steps", standoff: 4, font: { size: 11 } },
    };
    layout[`yaxis${n}`] = { ...look, anchor: `x${n}`, exponentformat: "e" };
    left = right + GAP;
    const inPanel = { xref: `x${n} domain`, yref: `y${n} domain`, showarrow: false };
    annotations.push({ ...inPanel, text: titles[i], x: 0, y: 1, xanchor: "left", yanchor: "bottom" });
    const rule = (x, color, dash) => shapes.push({
      type: "line", xref: `x${n}`, yref: `y${n} domain`, x0: x, x1: x, y0: 0, y1: 1,
      line: { color, dash, width: 1 },
    });
    if (cursor !== null) rule(cursor, ink, "solid");

    let row = 0;
    runs.forEach(({ key, name, colour, curves, marks }, number) => {
      const [x, y, low, high] = curves[i];
      const shared = { ...axes, mode: "lines", legendgroup: `${number}`, showlegend: false };
      if (low) traces.push({
        ...shared, x: [...x, ...[...x].reverse()], y: [...low, ...[...high].reverse()],
        fill: "toself", fillcolor: `${colour}33`, line: { width: 0 }, hoverinfo: "skip",
      });
      traces.push({
        ...shared, x, y, name, meta: key, line: { color: colour, width: 1.6 },
        showlegend: !i && name !== "",
        hovertemplate: "%{y:.5g} at step %{x:,d}<br>%{fullData.name}<extra></extra>",
      });
      for (const [step, text] of marks) {
        rule(step, colour, "dot");
        if (!i) annotations.push({
          ...inPanel, xref: "x", x: step, y: 0.09 * (row++ % 9), text, yanchor: "bottom",
          xanchor: step < x.at(-1) / 2 ? "left" : "right", font: { color: colour, size: 10 },
        });
      }
    });
  });
  return [traces, layout];
}

function chooser(channel, holder, { panels, choices }) {
  holder.replaceChildren(...choices.map((name) => {
    const label = document.createElement("label"), box = document.createElement("input");
    Object.assign(box, { type: "checkbox", checked: panels.includes(name) });
    box.disabled = box.checked && panels.length === 1;
    box.onchange = () => channel.send({
      panels: box.checked ? [...panels, name] : panels.filter((other) => other !== name),
    });
    label.style.cssText = "margin-right:1em;white-space:nowrap;display:inline-block";
    label.append(box, name);
    return label;
  }));
}

// Plotly takes seconds to load on a busy machine, so the dashboards of a page share one copy.
async function loadPlotly(source) {
  if (window.rlnbPlotly?.source !== source) {
    const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    window.rlnbPlotly = { source, loading: import(url).finally(() => URL.revokeObjectURL(url)) };
  }
  try {
    return (await window.rlnbPlotly.loading).default;
  } catch (error) {
    window.rlnbPlotly = undefined; // so that the next dashboard tries again
    throw error;
  }
}

async function render({ channel, el, follow, failed }) {
  el.innerHTML = `<div style="height:270px">Loading the curves…</div><details style="font-size:85%">
    <summary>
    Choose the curves. On a curve: click to go back there, drag to zoom, double-click to zoom out.
    </summary><div></div></details>`;
  const [plot, boxes] = el.querySelectorAll("div");
  const Plotly = await loadPlotly(channel.get("library"));
  plot.replaceChildren();
  let shown, chosen, timer, clicked, pressed = false, movedAt = 0;

  function drawSoon(delay = 0) {
    clearTimeout(timer);
    timer = setTimeout(() => draw().catch(failed), delay);
  }

  async function draw() {
    // Drawing again would end a drag, and hide what the pointer is reading.
    if (pressed || Date.now() < movedAt + HOLD_STILL_MS) return drawSoon(100);
    if (!shown || !plot.clientWidth) return;
    const choice = JSON.stringify([shown.panels, shown.choices]);
    if (choice !== chosen) chooser(channel, boxes, shown);
    chosen = choice;
    const [traces, layout] = figure(shown, getComputedStyle(el).color), first = !plot.on;
    const config = { displayModeBar: false, typesetMath: false, doubleClick: "autosize", showTips: false };
    await Plotly.react(plot, traces, { ...layout, width: plot.clientWidth }, config);
    if (!first) return;
    plot.on("plotly_doubleclick", () => setTimeout(() => clearTimeout(clicked)));
    plot.on("plotly_click", ({ points: [point] }) => {
      clearTimeout(clicked);
      const moment = { key: point.data.meta, step: Math.round(point.x) };
      clicked = setTimeout(() => channel.send(moment), DOUBLE_CLICK_MS);
    });
  }

  const listening = new AbortController(), resizing = new ResizeObserver(() => drawSoon());
  plot.onpointerdown = () => (pressed = true);
  plot.onpointermove = () => (movedAt = Date.now());
  for (const release of ["pointerup", "pointercancel"]) { // a finger that scrolls is cancelled
    window.addEventListener(release, () => (pressed = false), { capture: true, signal: listening.signal });
  }
  resizing.observe(plot);
  follow((latest) => {
    shown = latest;
    drawSoon();
  });
  return () => {
    clearTimeout(timer);
    listening.abort();
    resizing.disconnect();
    Plotly.purge(plot);
  };
}
