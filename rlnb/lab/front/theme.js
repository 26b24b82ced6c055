// Style sheets follow the notebook's theme by themselves. A canvas and a native menu must be told.

// Returns the colours of the text and the background, and an `onChange` to set.
export function followTheme(root, kernel) {
  const theme = { ink: "", paper: "", onChange() {} };

  function look() {
    const { color, backgroundColor } = getComputedStyle(root);
    if (!color || color === theme.ink) return;
    theme.ink = color;
    theme.paper = backgroundColor;
    const red = Number(color.match(/\d+/)[0]);
    root.style.colorScheme = red > 128 ? "dark" : "light";
    theme.onChange();
  }

  look();
  kernel.watch(look);
  return theme;
}
