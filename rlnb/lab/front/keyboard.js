// Jupyter takes the arrow keys and Enter for itself, unless the element that has the focus says no.

export function keepKeys(root, kernel) {
  function claim({ target, ctrlKey, metaKey }) {
    if (!root.contains(target)) return;
    const isJupyters = ctrlKey || metaKey; // such as Ctrl+S, which saves the notebook
    target.toggleAttribute("data-lm-suppress-shortcuts", !isJupyters);
  }

  // Only a listener on the window comes before Jupyter's own.
  addEventListener("keydown", claim, { capture: true });
  kernel.onClose(() => removeEventListener("keydown", claim, { capture: true }));
}
