// The numbers of a curve: reading them, smoothing them, and writing them briefly.

// The kernel sends them as 64-bit floats, in base64.
export function unpacked(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return Array.from(new Float64Array(bytes.buffer));
}

// A moving average, in which each value counts `weight` times as much as the one after it.
export function smoothed(values, weight) {
  let sum = 0;
  let count = 0;
  return values.map((value) => {
    sum = weight * sum + value;
    count = weight * count + 1;
    return sum / count;
  });
}

// The index of the step that is nearest to this one. The steps rise.
export function nearestIndex(steps, step) {
  const after = steps.findIndex((each) => each >= step);
  if (after === -1) return steps.length - 1;
  return after > 0 && step - steps[after - 1] < steps[after] - step ? after - 1 : after;
}

const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 7,
});

// For an axis: 0.25, 12.5k, 3e-5.
export function brief(number) {
  const size = Math.abs(number);
  if (size && (size < 0.001 || size >= 1e9)) {
    return Number(number.toPrecision(3)).toExponential().replace("+", "");
  }
  return COMPACT.format(number).replace("K", "k").replace("-", "−");
}
