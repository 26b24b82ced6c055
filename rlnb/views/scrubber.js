// Turns a playback's GIF into frames with a scrubber, and what the agent thought beside each.
// deno-lint-ignore no-unused-vars -- playback.py puts a call round it
function scrubber(name, data) {
  const add = (parent, tag, style = "", text = "") => {
    const element = parent.appendChild(document.createElement(tag));
    element.style.cssText = style;
    element.textContent = text;
    return element;
  };
  const finite = (data.scores || []).flat().filter(Number.isFinite);
  const isChance = data.scoresAre !== "Q";
  const low = isChance ? 0 : Math.min(...finite), high = isChance ? 1 : Math.max(...finite);

  for (const root of document.querySelectorAll(`.${name}:not(.rlnb-playback)`)) {
    root.classList.add("rlnb-playback");
    root.style.cssText = "display:flex;flex-wrap:wrap;gap:1.2em;align-items:center";
    const image = root.querySelector("img"), left = add(root, "div");
    left.appendChild(image);
    const controls = add(left, "div", "display:flex;gap:0.5em");
    const button = add(controls, "button", "width:4.5em"),
      slider = add(controls, "input", "flex:1");
    Object.assign(slider, {
      type: "range",
      max: data.frames.length - 1,
      value: 0,
      ariaLabel: "frame",
    });

    const side = add(root, "div", "font-variant-numeric:tabular-nums;width:22em");
    const status = add(side, "div", "white-space:pre-line;margin-bottom:0.5em");
    const rows = (data.names || []).map((label) => {
      const row = add(side, "div", "display:flex;gap:0.5em;align-items:center");
      add(row, "span", "width:7em;text-align:right", label);
      const bar = add(add(row, "div", "width:9em;background:#8882"), "div", "height:0.9em");
      return { bar, number: add(row, "span") };
    });
    // For each action, how its return is spread: a histogram of the quantiles, on a shared axis.
    const BINS = 24, returns = (data.quantiles || []).flat(2);
    const least = returns.reduce((a, b) => Math.min(a, b), Infinity);
    const most = returns.reduce((a, b) => Math.max(a, b), -Infinity);
    if (data.quantiles) add(side, "div", "margin:0.5em 0", "distribution of the return:");
    const histograms = (data.quantiles ? data.names : []).map((label) => {
      const row = add(side, "div", "display:flex;gap:0.5em;align-items:end;margin-bottom:2px");
      add(row, "span", "width:7em;text-align:right", label);
      const plot = add(
        row,
        "div",
        "display:flex;align-items:end;width:14em;height:2.6em;background:#8882",
      );
      plot.className = "rlnb-returns";
      return Array.from({ length: BINS }, () => add(plot, "div", "flex:1"));
    });
    if (data.quantiles) {
      const axis = add(
        side,
        "div",
        "display:flex;justify-content:space-between;margin-left:7.5em;width:14em",
      );
      for (const end of [least, most]) add(axis, "span", "", String(+end.toPrecision(3)));
    }
    if (data.states) add(side, "div", "margin-top:0.5em", "recurrent state");
    const strip = add(side, "div", "display:flex;flex-wrap:wrap;gap:1px");
    const units = (data.states?.[0] || []).map(() => add(strip, "div", "width:1.2em;height:1.2em"));

    const show = () => {
      const i = slider.valueAsNumber;
      image.src = `data:image/png;base64,${data.frames[i]}`;
      status.textContent = `step ${i * data.stride}, reward so far ${data.totals[i]}\n` +
        (Number.isNaN(data.values[i]) ? "" : `value ${data.values[i]}\n`) +
        (data.names && !Array.isArray(data.actions[i]) ? "" : `action ${data.actions[i]}\n`) +
        (data.names ? `${data.scoresAre} for each action:` : "");
      rows.forEach(({ bar, number }, a) => {
        const score = data.scores[i][a], allowed = Number.isFinite(score);
        bar.style.width = allowed ? `${2 + (98 * (score - low)) / (high - low || 1)}%` : "0";
        bar.style.background = data.scored[i].includes(a) ? "#ff7f0e" : "#1f77b4";
        number.textContent = allowed ? score.toFixed(3) : "masked";
      });
      histograms.forEach((bins, a) => {
        // Equal shares of the chance lie between neighbouring quantiles, so spread each over its bins.
        const binOf = (x) =>
          Math.min(BINS - 1, Math.floor((BINS * (x - least)) / (most - least || 1)));
        const places = data.quantiles[i][a].map(binOf).sort((x, y) => x - y),
          counts = bins.map(() => 0);
        places.forEach((to, j) => {
          const from = j ? Math.min(places[j - 1] + 1, to) : to;
          for (let k = from; k <= to; k++) counts[k] += 1 / (to - from + 1);
        });
        bins.forEach((bin, k) => {
          const allowed = Number.isFinite(data.scores[i][a]);
          bin.style.height = allowed ? `${(100 * counts[k]) / Math.max(...counts)}%` : "0";
          bin.style.background = rows[a].bar.style.background;
        });
      });
      units.forEach((unit, k) => {
        const h = data.states[i][k];
        unit.style.background = `rgba(${h > 0 ? "178,24,43" : "33,102,172"},${Math.abs(h)})`;
      });
    };
    let timer = null;
    const play = (on) => {
      clearInterval(timer);
      button.textContent = on ? "Pause" : "Play";
      timer = on && setInterval(() => {
        slider.value = (slider.valueAsNumber + 1) % data.frames.length;
        root.isConnected ? show() : play(false);
      }, data.milliseconds);
    };
    button.onclick = () => play(!timer);
    slider.oninput = () => (play(false), show());
    show();
    play(true);
  }
}
