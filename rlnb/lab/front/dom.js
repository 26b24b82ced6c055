// Makes elements and keeps them up to date. Text that is given as a child always stays text.

// A property is an attribute, unless it is a listener such as `onclick`.
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

// The element in which the dashboard, or one of its controls, is drawn.
export function rootElement(className) {
  return element("div", {
    class: `rlnb-lab ${className} tex2jax_ignore mathjax_ignore`, // a $ starts no formula
  });
}

// Leaves the text alone if it is the same, as the user may be selecting it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// A button that can be off, and then says why. It keeps the keyboard's focus meanwhile.
// Unless it `repeats`, a double click counts as one.
export function button(label, act, { repeats = false } = {}) {
  const made = element("button", { type: "button" }, label);
  made.onclick = (event) => {
    const isOff = made.getAttribute("aria-disabled") === "true";
    if (!isOff && (repeats || event.detail < 2)) act();
  };
  return made;
}

export function explain(control, help, whyOff = "") {
  control.title = whyOff || help;
  control.setAttribute("aria-disabled", Boolean(whyOff));
}

// `options` are pairs of a value and its text. An open menu is not disturbed if they are the same.
export function setOptions(menu, options, chosen) {
  const signature = JSON.stringify(options);
  if (menu.dataset.options !== signature) {
    menu.dataset.options = signature;
    menu.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  }
  menu.value = chosen;
}

// Returns a function that gives the holder one child for each item. An item with the same key keeps
// its child, so that neither a click nor the focus is lost. `make` returns the `node`,
// and may add an `update` that gets the item each time, and a `dispose`.
export function keyedList(holder, keyOf, make) {
  let rows = new Map();
  return (items) => {
    const old = rows;
    rows = new Map(items.map((item) => [keyOf(item), old.get(keyOf(item)) ?? make(item)]));
    for (const [key, { node, dispose }] of old) {
      if (rows.has(key)) continue;
      dispose?.();
      node.remove();
    }
    items.forEach((item, i) => {
      const { node } = rows.get(keyOf(item));
      if (holder.children[i] !== node) holder.insertBefore(node, holder.children[i] ?? null);
    });
    for (const item of items) rows.get(keyOf(item)).update?.(item); // now that each has its size
  };
}

// Each cell is text or an element.
export function tableRow(cells, tag = "td") {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

export function table(headings, rows) {
  const head = element("thead", {}, tableRow(headings, "th"));
  return element("table", {}, head, element("tbody", {}, ...rows));
}

export function hint(text) {
  return element("p", { class: "rlnb-hint" }, text);
}

// A line's tag in a ring of its colour.
export function badge({ tag, colour, pattern }) {
  const style = `--line:${colour};border-style:${pattern ? "dashed" : "solid"}`;
  return element("span", { class: "rlnb-badge", style }, tag);
}

export function whole(number) {
  return Math.round(number).toLocaleString("en-US");
}
