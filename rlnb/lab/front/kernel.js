// The page's end of the channel: it follows what the kernel shows, and sends it commands.

const WATCH_MS = 500;
const ENDED = ["dead", "restarting", "autorestarting"];

export class Kernel {
  #channel;
  #parsed = new Map();
  #cleanUps = [];
  #watchers = [];

  constructor(channel) {
    this.#channel = channel;
    this.lastHeard = Date.now();
    this.onError = (error) => console.error(error);
    this.#listen("change", () => (this.lastHeard = Date.now()));
    const timer = setInterval(() => this.#watchers.forEach((look) => look()), WATCH_MS);
    this.onClose(() => clearInterval(timer));
  }

  // Whether it has been restarted, has died, or has closed this dashboard.
  get isGone() {
    const { comm, comm_live, widget_manager } = this.#channel;
    if (!comm_live || comm?.jsServicesComm?.isDisposed) return true;
    return ENDED.includes(widget_manager.kernel?.status);
  }

  latest(part) {
    const text = this.#channel.get(part);
    if (this.#parsed.get(part)?.text !== text) {
      this.#parsed.set(part, { text, content: JSON.parse(text) });
    }
    return this.#parsed.get(part).content;
  }

  // Calls `draw` with these parts of the screen, now and whenever one of them changes.
  follow(parts, draw) {
    const update = () => {
      try {
        draw(...parts.map((part) => this.latest(part)));
      } catch (error) {
        this.onError(error);
      }
    };
    for (const part of parts) this.#listen(`change:${part}`, update);
    update();
  }

  send(command, details = {}) {
    if (!this.isGone) this.#channel.send({ command, ...details });
  }

  onReply(act) {
    this.#listen("msg:custom", act);
  }

  // Calls `look` twice a second, for what sends no event.
  watch(look) {
    this.#watchers.push(look);
  }

  onClose(cleanUp) {
    this.#cleanUps.push(cleanUp);
  }

  close() {
    this.#cleanUps.forEach((cleanUp) => cleanUp());
  }

  #listen(event, act) {
    this.#channel.on(event, act);
    this.onClose(() => this.#channel.off(event, act));
  }
}
