// What a chart has beside its curves: rules at the events, and a tag at the end of each line.
// They are drawn on uPlot's canvas, whose pixels are those of the screen.

const TAG_RADIUS = 7;
const FURTHEST_BACK = 60; // pixels from the end of its line, to which a tag may give way
const MOST_ON_A_SMALL_CHART = 3;

// A faint rule for each event of the agent on the screen, and a firm one for a step in the past.
export function drawRules(plot, { events, shown }, zoom, theme) {
  const { ctx, bbox } = plot;
  const own = events.filter(({ agent }) => agent === shown.key);

  function rule(step, colour) {
    if (!zoom.holds(step)) return;
    ctx.fillStyle = colour;
    ctx.fillRect(plot.valToPos(step, "x", true), bbox.top, devicePixelRatio, bbox.height);
  }

  ctx.save();
  for (const step of new Set(own.map(({ step }) => step))) rule(step, `${shown.colour}55`);
  if (shown.isPast) rule(shown.step, theme.ink);
  ctx.restore();
}

// So that a line can be told without its colour. The agent on the screen has the first choice.
export function drawTags(plot, { lines, shown, isFirst }, theme) {
  if (lines.length < 2 || (!isFirst && lines.length > MOST_ON_A_SMALL_CHART)) return;
  const own = lines.filter(({ agent }) => agent === shown.key);
  const others = lines.filter(({ agent }) => agent !== shown.key);
  const taken = [];
  for (const line of [...own, ...others].filter(({ tag }) => tag)) {
    const place = lastFreePlace(plot, line, taken);
    if (!place) continue;
    taken.push(place);
    drawTag(plot.ctx, line, place, theme);
  }
}

// The last point of the line that is in view, and that no other tag would overlap.
function lastFreePlace(plot, { steps, values, ownFrom }, taken) {
  const { left, top, width, height } = plot.bbox;
  const diameter = 2 * TAG_RADIUS * devicePixelRatio;
  const end = Math.min(plot.valToPos(steps.at(-1), "x", true), left + width);
  for (let i = steps.length - 1; i >= 0; i--) {
    const x = plot.valToPos(steps[i], "x", true);
    const isItsOwn = steps[i] >= ownFrom || i === steps.length - 1;
    if (!isItsOwn || x < end - FURTHEST_BACK * devicePixelRatio) break;
    const y = plot.valToPos(values[i], "y", true);
    const isInView = x >= left && x <= left + width + 1 && y >= top && y <= top + height;
    const isFree = taken.every((other) => Math.hypot(x - other.x, y - other.y) > diameter);
    if (isInView && isFree) return { x, y };
  }
  return null;
}

function drawTag(ctx, { tag, colour }, { x, y }, theme) {
  ctx.save();
  ctx.beginPath();
  ctx.arc(x, y, TAG_RADIUS * devicePixelRatio, 0, 2 * Math.PI);
  ctx.fillStyle = theme.paper;
  ctx.fill();
  ctx.strokeStyle = colour;
  ctx.lineWidth = 1.5 * devicePixelRatio;
  ctx.stroke();

  ctx.font = `${9 * devicePixelRatio}px system-ui, sans-serif`;
  ctx.textAlign = "center";
  ctx.textBaseline = "middle";
  ctx.fillStyle = theme.ink;
  ctx.fillText(tag, x, y);
  ctx.restore();
}
