"""The board's style sheet. Words keep the theme's own colour, to be read in a light or dark one."""

STYLE = """<style>
.rlnb-board.rlnb-board { flex-flow: row wrap; gap: 0.6em 1.4em; align-items: flex-start; }
.rlnb-board .widget-html, .rlnb-board .widget-html > .widget-html-content {
  margin: 0; line-height: 1.5; min-width: 0; overflow-wrap: anywhere;
}
.rlnb-board .rlnb-surface { flex: 0 1 360px; gap: 0.3em; }
.rlnb-board .rlnb-side { flex: 1 1 24em; max-width: 36em; gap: 0.4em; }
.rlnb-board .rlnb-row { flex-flow: row wrap; align-items: center; }
.rlnb-board .rlnb-row > * { width: auto; }
.rlnb-board .rlnb-row .widget-label { width: auto; margin-left: 0.6em; }
.rlnb-board .rlnb-row select { width: auto; flex: none; min-width: 4em; }
.rlnb-board .rlnb-row > .widget-checkbox { margin-left: 0.6em; }
.rlnb-board .widget-checkbox .widget-label { margin: 0; }
.rlnb-board .rlnb-note { border-left: 5px solid; padding: 0.2em 0.7em; }
.rlnb-board .rlnb-moves { max-height: 18em; overflow: auto; }
.rlnb-board .rlnb-moves table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
.rlnb-board .rlnb-moves th { border-bottom: 1px solid #888; }
.rlnb-board button:focus-visible { outline: 2px solid #2b8fd6 !important; }

/* The picture, the marks and the places to click lie one on another. */
.rlnb-board .rlnb-stack { margin: 0; align-self: flex-start; border-radius: 8px; overflow: hidden; }
.rlnb-board .rlnb-stack > img { margin: 0; max-width: 100%; }
.rlnb-board .rlnb-stack > .rlnb-place.rlnb-place {
  width: auto; height: auto; margin: 0; padding: 0; border-radius: 8px; z-index: 1;
  background: none; color: transparent; box-shadow: none !important; outline-offset: -5px;
}
.rlnb-board .rlnb-stack > .rlnb-place:enabled:hover { background: #2b8fd633; }
.rlnb-board .rlnb-stack > .rlnb-place:focus-visible { outline: 4px solid #d81b60 !important; }
.rlnb-board .rlnb-waiting { cursor: progress; }
.rlnb-board .rlnb-waiting button { pointer-events: none; }
.rlnb-board .rlnb-marks { position: relative; }
.rlnb-board .rlnb-marks [aria-hidden] { display: grid; position: absolute; inset: 0; }
.rlnb-board .rlnb-reply {
  place-self: end center; width: 50%; height: 4px; border-radius: 2px; background: #ff5c8d;
}
.rlnb-board .rlnb-label {
  align-self: start; width: 100%; aspect-ratio: 1; max-height: 100%;
  display: grid; place-items: center;
}
.rlnb-board .rlnb-label > div {
  padding: 0 2px; border-radius: 4px; font-size: 11px; font-weight: 600; white-space: nowrap;
  color: #111; background: #f4f4f4;
}
.rlnb-board .rlnb-choice > div { color: white; background: #1d6b3f; }
</style>"""
