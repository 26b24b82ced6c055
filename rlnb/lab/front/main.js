// Where anywidget starts. It draws the whole dashboard, or the row of one setting.

import { renderControl } from "./control.js";
import { renderDashboard } from "./dashboard.js";

export async function render({ model, el }) {
  try {
    const channel = await model.widget_manager.get_model(model.get("channel_id"));
    const setting = model.get("setting");
    return setting ? renderControl(el, channel, setting) : renderDashboard(el, channel);
  } catch (error) {
    el.textContent = `This could not be drawn. ${error}`;
  }
}
