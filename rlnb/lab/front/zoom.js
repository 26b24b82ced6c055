// The range of steps that the curves, the timeline and the list of events all show.

const NARROWEST = 10; // steps

export class Zoom {
  #chosen = null;
  #listeners = [];
  lastStep = 0;
  picked = null; // the first and last step of the timeline's mark that was pressed

  get isZoomed() {
    return this.#chosen !== null;
  }

  get range() {
    return this.#chosen ?? [0, Math.max(this.lastStep, NARROWEST)];
  }

  // How far along the range a step is, from 0 to 1.
  shareOf(step) {
    const [first, last] = this.range;
    return (step - first) / (last - first);
  }

  holds(step) {
    const share = this.shareOf(step);
    return share >= 0 && share <= 1;
  }

  to(first, last) {
    const start = Math.max(0, Math.floor(first));
    const end = Math.max(start + NARROWEST, Math.min(Math.ceil(last), this.lastStep));
    this.#chosen = start === 0 && end >= this.lastStep ? null : [start, end];
    this.#tell();
  }

  out() {
    this.to(0, this.lastStep);
  }

  pick(steps) {
    this.picked = steps;
    this.#tell();
  }

  onChange(listener) {
    this.#listeners.push(listener);
  }

  #tell() {
    this.#listeners.forEach((listener) => listener());
  }
}
