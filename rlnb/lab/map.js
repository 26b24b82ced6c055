// A gridworld whose cells can be painted. Cells are kept between updates, so no click is lost.
// A small map has a button for each cell, and a large one comes as a picture with a pixel for each.
function element(tag, style, parent) {
  const made = parent.appendChild(document.createElement(tag));
  made.style.cssText = style;
  return made;
}

function render({ channel, el, follow }) {
  let brush = "#", shape, titles, painters;

  function paint(row, column, letter) {
    channel.send({ row, column, letter: letter === brush ? "." : brush });
  }

  // Each of these two fills the holder, and returns the function that brings it up to date.
  function buttons(holder, width, height) {
    const side = Math.max(8, Math.min(56, 420 / width, 300 / height));
    const board = element("div", `display:grid;grid-template-columns:repeat(${width},${side}px)`, holder);
    const cells = Array.from({ length: width * height }, (_, i) => {
      const row = Math.floor(i / width), column = i % width;
      const cell = element("button", `height:${side}px;padding:0;border:1px solid white;
        color:black;cursor:pointer;white-space:pre;font-size:${side < 32 ? 0.55 * side : 11}px`, board);
      cell.setAttribute("aria-label", `row ${row}, column ${column}`);
      cell.onclick = () => paint(row, column, cell.value);
      return cell;
    });
    return (grid) => grid.forEach(([letter, arrow, value, colour], i) => {
      const sign = (letter === "." || letter === "#" ? "" : letter) + arrow;
      cells[i].textContent = side >= 32 && value ? `${sign}\n${value}` : sign;
      Object.assign(cells[i], { value: letter, title: value });
      cells[i].style.background = `rgb(${colour})`;
    });
  }

  function picture(holder, width, height) {
    const side = 420 / Math.max(width, height);
    const image = element("img", `width:${Math.max(8, side * width)}px;cursor:crosshair;
      height:${Math.max(8, side * height)}px;image-rendering:${side < 1 ? "auto" : "pixelated"}`, holder);
    image.alt = "The value of each cell";
    let letters;
    image.onclick = ({ offsetX, offsetY }) => {
      const row = Math.min(height - 1, Math.floor((height * offsetY) / image.clientHeight));
      const column = Math.min(width - 1, Math.floor((width * offsetX) / image.clientWidth));
      paint(row, column, letters[row * width + column]);
    };
    return (png, shown) => {
      image.src = `data:image/png;base64,${png}`;
      letters = shown.letters;
    };
  }

  function build({ width, height, grids, brushes, letters }) {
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
    const holders = Object.keys(grids).map(() => element("div", "", both));
    titles = holders.map((holder) => element("div", "font-size:90%", holder));
    painters = holders.map((holder) => (letters ? picture : buttons)(holder, width, height));
  }

  follow((shown) => {
    const grids = Object.entries(shown.grids);
    const newShape = `${shown.width} ${shown.height} ${grids.length}`;
    if (newShape !== shape) build(shown);
    shape = newShape;
    grids.forEach(([title, grid], i) => {
      titles[i].textContent = title;
      painters[i](grid, shown);
    });
  });
}
