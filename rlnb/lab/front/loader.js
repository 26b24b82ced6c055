// anywidget runs this script, which loads the others. They come through the channel, as text.

const IMPORT = /from "\.\/([\w./]+)"/g;

// A module that is made from text has no folder. So each file that it imports gets an address too.
function addressOf(name, files, addresses) {
  if (!addresses.has(name)) {
    const source = files[name].replace(IMPORT, (_, other) => {
      return `from "${addressOf(other, files, addresses)}"`;
    });
    addresses.set(name, URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  }
  return addresses.get(name);
}

async function load(name, files) {
  const addresses = new Map();
  try {
    return await import(addressOf(name, files, addresses));
  } finally {
    addresses.forEach((address) => URL.revokeObjectURL(address));
  }
}

async function render({ model, el }) {
  try {
    const channel = await model.widget_manager.get_model(model.get("channel_id"));
    const files = channel.get("files");
    const script = await load(model.get("script"), files);

    const style = document.createElement("style");
    const sheets = Object.keys(files).filter((name) => name.endsWith(".css"));
    style.textContent = sheets.map((name) => files[name]).join("\n");
    el.append(style);
    return script.render(el, channel, model.get("argument"));
  } catch (error) {
    el.textContent = `This could not be drawn. ${error}`;
  }
}

export default { render };
