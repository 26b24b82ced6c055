// The agents' names, which are both the curves' legend and the way to select one, and their table.

import { badge, element, hint, keyedList, setText, table, tableRow } from "./dom.js";

const MOST_BADGES = 6; // on one name, for a population's groups

export function agentChooser(kernel) {
  const holder = element("div", { class: "rlnb-agents", role: "group", "aria-label": "Agents" });
  const show = keyedList(holder, (agent) => agent.key, (agent) => agentName(kernel, agent));
  kernel.follow(["agents"], ({ agents, shown }) => {
    show(agents.map((agent) => ({ ...agent, isShown: agent.key === shown.key })));
  });
  return holder;
}

function agentName(kernel, { key, name, lines }) {
  const differences = element("span", { class: "rlnb-differs" });
  const node = element(
    "button",
    { type: "button", "aria-label": name, style: `--line:${lines[0].colour}` },
    ...lines.slice(0, MOST_BADGES).map(badge),
    name,
    differences,
  );
  node.onclick = () => kernel.send("select", { key });

  function update(agent) {
    node.setAttribute("aria-pressed", agent.isShown);
    node.title = agent.differences ? `${name}: ${agent.differences}` : name;
    setText(differences, agent.differences);
  }
  return { node, update };
}

export function agentTable(kernel) {
  const holder = element("div");
  kernel.follow(["differences"], (differences) => {
    if (!differences) return;
    const { settings, rows, verdicts } = differences;
    const drawn = rows.map((row) => {
      // A value stands out where it is not that of the first agent.
      const values = row.settings.map((value, i) => {
        return element(value === rows[0].settings[i] ? "span" : "strong", {}, value);
      });
      const name = element("span", { class: "rlnb-named" }, badge(row), row.name);
      return tableRow([name, row.steps, row.reward, ...values]);
    });
    holder.replaceChildren(
      table(["agent", "steps", "recent reward", ...settings], drawn),
      ...verdicts.map((verdict) => element("p", {}, verdict)),
      hint(advice(rows, settings)),
    );
  });
  return holder;
}

function advice(rows, settings) {
  if (settings.length) return "A value is in bold where it differs from the first agent's.";
  if (rows.length > 1) return "Any setting in which they come to differ gets a column here.";
  return "Press Fork and change a setting. This table then shows how the agents differ.";
}
