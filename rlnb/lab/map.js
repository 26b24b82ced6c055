// A gridworld whose cells can be painted. Cells are kept between updates, so no click is lost.
function element(tag, style, parent) {
  const made = parent.appendChild(document.createElement(tag));
  made.style.cssText = style;
  return made;
}

function render({ model, el }) {
  let brush = "#", shape, titles, cells;

  function build({ width, grids, brushes }) {
    el.replaceChildren();
    const tools = element("form", "margin:0.3em 0;font-size:90%", el);
    tools.append("Click a cell to make it, or again to clear it:");
    for (const [letter, name] of Object.entries(brushes)) {
      const label = element("label", "margin-left:0.8em", tools), radio = element("input", "", label);
      Object.assign(radio, { type: "radio", name: "brush", checked: letter === brush });
      radio.onchange = () => (brush = letter);
      label.append(name);
    }
    const both = element("div", "display:flex;flex-wrap:wrap;gap:0 2em", el);
    [titles, cells] = [[], []];
    for (const grid of Object.values(grids)) {
      const side = Math.max(8, Math.min(56, 420 / width, (300 * width) / grid.length));
      const holder = element("div", "", both);
      titles.push(element("div", "font-size:90%", holder));
      const board = element("div", `display:grid;grid-template-columns:repeat(${width},${side}px)`, holder);
      cells.push(grid.map((_, i) => {
        const [row, column] = [Math.floor(i / width), i % width];
        const cell = element("button", `height:${side}px;padding:0;border:1px solid white;
          color:black;cursor:pointer;white-space:pre;font-size:${side < 32 ? 0.55 * side : 11}px`, board);
        cell.setAttribute("aria-label", `row ${row}, column ${column}`);
        cell.onclick = () => model.send({ row, column, letter: cell.value === brush ? "." : brush });
        return cell;
      }));
    }
  }

  function draw() {
    const shown = JSON.parse(model.get("shown"));
    if (!shown) return;
    const grids = Object.entries(shown.grids);
    if (shape !== (shape = `${shown.width} ${grids[0][1].length}`)) build(shown);
    grids.forEach(([title, grid], g) => {
      titles[g].textContent = title;
      grid.forEach(([letter, arrow, value, colour], i) => {
        const cell = cells[g][i], roomy = parseFloat(cell.style.height) >= 32;
        const sign = (letter === "." || letter === "#" ? "" : letter) + arrow;
        cell.textContent = roomy && value ? `${sign}\n${value}` : sign;
        Object.assign(cell, { value: letter, title: value });
        cell.style.background = `rgb(${colour})`;
      });
    });
  }

  model.on("change:shown", draw);
  draw();
}

export default { render };
