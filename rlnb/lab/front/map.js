// A gridworld's values, with cells that can be painted by pointer or by keyboard.
// A small map has an element for each cell, and a large one comes as a picture with a pixel for each.

import { element, setOptions, setText } from "./dom.js";

const TITLE_PIXELS = 18;
const GAP_PIXELS = 8;
const LARGEST_CELL = 56;
const CELL_WITH_AN_ARROW = 9;
const CELL_WITH_A_VALUE = 30; // the least, in pixels, that has room for its number
const KEY = "A darker cell has a higher value, and an arrow is the greedy action. " +
  "“Off by” is the mean gap between the learned values and the exact ones.";
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export function gridMap(kernel) {
  const brush = element("select", { "aria-label": "Brush" });
  const tools = element(
    "label",
    { class: "rlnb-hint" },
    "A click on a cell makes or clears a ",
    brush,
  );
  const maps = element("div", { class: "rlnb-grids" });
  let shape = "";
  let grids = [];

  function paint(row, column) {
    const { letters, width } = kernel.latest("map");
    const letter = letters[row * width + column] === brush.value ? "." : brush.value;
    kernel.send("paint", { row, column, letter });
  }

  function draw() {
    const world = kernel.latest("map");
    if (!world) return;
    const drawn = Object.entries(world.grids);
    const newShape = `${world.width} ${world.height} ${drawn.length}`;
    if (newShape !== shape) {
      grids = drawn.map(() => grid(world, paint));
      maps.replaceChildren(...grids.map(({ node }) => node));
      setOptions(brush, Object.entries(world.brushes), brush.value || "#");
    }
    shape = newShape;
    const side = arrange(maps, world, drawn.length);
    drawn.forEach(([title, cells], i) => grids[i].update(title, cells, world.letters, side));
  }

  const resizing = new ResizeObserver(draw);
  resizing.observe(maps);
  kernel.onClose(() => resizing.disconnect());
  kernel.follow(["map"], draw);
  return element("div", { class: "rlnb-map" }, maps, tools);
}

// Puts the maps side by side or one above the other, whichever has larger cells. Returns their side.
function arrange(maps, { width, height }, count) {
  const fit = (across, down) => {
    const wide = (maps.clientWidth - GAP_PIXELS * (across - 1)) / across / width;
    const high = (maps.clientHeight / down - TITLE_PIXELS) / height;
    return Math.min(wide, high, LARGEST_CELL);
  };
  maps.style.flexDirection = fit(count, 1) >= fit(1, count) ? "row" : "column";
  return Math.max(fit(count, 1), fit(1, count), 0);
}

function grid({ width, height, isLarge }, paint) {
  const title = element("div", { class: "rlnb-grid-title", title: KEY });
  const cells = isLarge ? [] : Array.from({ length: width * height }, () => element("span"));
  const cursor = element("i");
  const board = element(
    "div",
    { class: "rlnb-grid", role: "application", tabindex: 0 },
    ...cells,
    cursor,
  );
  board.style.gridTemplate = `repeat(${height}, minmax(0, 1fr)) / repeat(${width}, minmax(0, 1fr))`;
  let [row, column] = [0, 0];

  function moveTo(newRow, newColumn) {
    row = Math.min(Math.max(Math.floor(newRow), 0), height - 1);
    column = Math.min(Math.max(Math.floor(newColumn), 0), width - 1);
    cursor.style.cssText = `left:${100 * column / width}%;top:${100 * row / height}%;` +
      `width:${100 / width}%;height:${100 / height}%`;
    board.setAttribute(
      "aria-label",
      `Map, at row ${row}, column ${column}. The arrows move, and Enter paints.`,
    );
  }

  board.onclick = ({ clientX, clientY }) => {
    const box = board.getBoundingClientRect();
    moveTo(height * (clientY - box.top) / box.height, width * (clientX - box.left) / box.width);
    paint(row, column);
  };
  board.onkeydown = (event) => {
    if (event.key in MOVES) moveTo(row + MOVES[event.key][0], column + MOVES[event.key][1]);
    else if (event.key === "Enter" || event.key === " ") paint(row, column);
    else return;
    event.preventDefault();
  };
  moveTo(0, 0);

  function update(words, values, letters, side) {
    setText(title, words);
    board.style.width = `${Math.max(side * width, GAP_PIXELS)}px`;
    board.style.height = `${Math.max(side * height, GAP_PIXELS)}px`;
    board.style.fontSize = `${side < CELL_WITH_A_VALUE ? 0.7 * side : 10}px`;
    board.classList.toggle("rlnb-fine", side < CELL_WITH_AN_ARROW);
    if (isLarge) board.style.backgroundImage = `url(data:image/png;base64,${values})`;
    cells.forEach((cell, i) => {
      const [arrow, value, colour] = values[i];
      const sign = (letters[i] === "." || letters[i] === "#" ? "" : letters[i]) + arrow;
      setText(cell, side >= CELL_WITH_A_VALUE && value ? `${sign}\n${value}` : sign);
      cell.title = `row ${Math.floor(i / width)}, column ${i % width}${value ? `: ${value}` : ""}`;
      cell.style.background = `rgb(${colour})`;
    });
  }
  return { node: element("div", {}, title, board), update };
}
