// A kernel with no thread works only when the page asks it to. Each tick waits for the last to end.

const LOST_AFTER_MS = 5000;

export function keepTime(kernel) {
  let sentAt = null;

  function tickIfWanted() {
    const { ticks, running, advising } = kernel.latest("toolbar");
    const isAwaited = sentAt !== null && Date.now() < sentAt + LOST_AFTER_MS;
    if (!ticks || !(running || advising) || isAwaited) return;
    sentAt = Date.now();
    kernel.send("tick");
  }

  kernel.onReply(() => {
    sentAt = null;
    tickIfWanted();
  });
  kernel.follow(["toolbar"], tickIfWanted);
  kernel.watch(tickIfWanted);
}
