// Small pictures in the colour of the text, each a path in a square of 12 by 12.

const PATHS = {
  start: "M2 1 11 6 2 11z",
  pause: "M2 1h3v10H2zM7 1h3v10H7z",
  error: "M6 0l6 11H0zM5.2 4v3.8h1.6V4zm0 4.6V10h1.6V8.6z",
  change: "M6 1 11 6 6 11 1 6z",
  task: "M1 1h4v4H1zM7 1h4v4H7zM1 7h4v4H1zM7 7h4v4H7z",
  fork: "M5 12V7L1 2l1.5-1L6 5l3.5-4L11 2 7 7v5z",
  larger: "M7 1h4v4L9.6 3.6 7.5 5.7 6.3 4.5 8.4 2.4zM5 11H1V7l1.4 1.4 2.1-2.1 1.2 1.2-2.1 2.1z",
};

export function icon(name) {
  const holder = document.createElement("span");
  holder.className = "rlnb-icon";
  holder.innerHTML = `<svg viewBox="0 0 12 12" aria-hidden="true"><path d="${PATHS[name]}"/></svg>`;
  return holder;
}
