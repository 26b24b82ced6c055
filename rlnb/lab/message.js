// What a button has to say. The HTML comes from the kernel, which has escaped the user's text.
function render({ channel, el, follow }) {
  el.innerHTML = `<div hidden style="position:relative;border:1px solid #8886;border-radius:4px">
    <div style="max-height:min(22em,45vh);overflow:auto;padding:0.4em 2.5em 0.4em 0.7em"></div>
    <button aria-label="Close" style="position:absolute;top:4px;right:18px">×</button></div>`;
  const frame = el.firstElementChild, [body, close] = frame.children;
  let alertsSeen = JSON.parse(channel.get("shown"))?.alerts ?? 0;

  function bringIntoView() {
    // Someone who is working in another cell is not pulled away from it.
    const { top, bottom } = el.closest(".rlnb-dashboard").getBoundingClientRect();
    if (bottom > 0 && top < innerHeight) frame.scrollIntoView({ block: "nearest" });
  }

  close.onclick = () => {
    frame.hidden = true; // at once, as the kernel may be busy
    channel.send({});
  };
  follow(({ html, alerts }) => {
    body.innerHTML = html;
    frame.hidden = !html;
    if (alerts > alertsSeen) bringIntoView();
    alertsSeen = alerts;
  });
}
