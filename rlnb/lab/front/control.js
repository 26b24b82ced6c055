// One setting's row by itself, which is how one of `board.controls` shows.

import { rootElement } from "./dom.js";
import { Kernel } from "./kernel.js";
import { keepKeys } from "./keyboard.js";
import { settingRows } from "./settings.js";
import { followTheme } from "./theme.js";

export function renderControl(holder, channel, name) {
  const kernel = new Kernel(channel);
  const root = rootElement("rlnb-control");
  holder.append(root);
  followTheme(root, kernel);
  root.append(settingRows(kernel, (dial) => dial.name === name));
  kernel.follow(["agents"], ({ shown }) => root.style.setProperty("--agent", shown.colour));
  kernel.watch(() => (root.inert = kernel.isGone));
  keepKeys(root, kernel);
  return () => kernel.close();
}
