// Starts a widget. The script in front of this defines `render({ channel, el, follow, failed })`.
// All talk with the kernel goes through the channel: `Channel` in instruments.py says why.
async function start({ model, el }) {
  const body = document.createElement("div"), notice = document.createElement("div");
  notice.setAttribute("role", "alert");
  el.append(notice, body);
  const failed = (error) => (notice.textContent = `This could not be drawn. ${error}`);

  try {
    const channel = await model.widget_manager.get_model(model.get("channel_id"));
    const owner = {}; // of this view's listeners

    // Calls `draw` with what is to be shown, now and whenever that changes.
    function follow(draw) {
      function update() {
        try {
          const shown = JSON.parse(channel.get("shown"));
          notice.textContent = "";
          if (shown) draw(shown);
        } catch (error) {
          failed(error);
        }
      }
      channel.on("change:shown", update, owner);
      update();
    }

    const stop = await render({ channel, el: body, follow, failed });
    return () => {
      channel.off(null, null, owner);
      stop?.();
    };
  } catch (error) {
    body.replaceChildren();
    failed(error);
  }
}

export default { render: start };
