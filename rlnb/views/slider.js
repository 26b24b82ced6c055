// Puts a slider above a picture, and shows the frame of whichever value it is moved to.
// deno-lint-ignore no-unused-vars -- slider.py puts a call round it
function slider(name, data) {
  for (const root of document.querySelectorAll(`.${name}:not(.rlnb-slider)`)) {
    root.classList.add("rlnb-slider");
    const image = root.querySelector("img");
    const input = document.createElement("input");
    const caption = document.createElement("output");
    Object.assign(input, { type: "range", max: data.frames.length - 1, ariaLabel: data.label });
    input.value = data.start;
    input.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes the arrow keys
    input.style.cssText = "width:20em;max-width:60%;margin:0.5em 1em 0.5em 0;vertical-align:middle";
    caption.style.fontWeight = "600";

    input.oninput = () => {
      const i = input.valueAsNumber;
      image.src = `data:image/png;base64,${data.frames[i]}`;
      image.alt = input.ariaValueText = caption.textContent = data.captions[i];
    };
    root.firstElementChild.replaceChildren(input, caption);
    root.firstElementChild.style.color = "";
    input.oninput();
  }
}
