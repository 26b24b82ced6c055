// The agents' names, which are both the curves' legend and the way to select one, and their table.

import { badge, element, hint, keyedList, setText, table, tableRow } from "./dom.js";

const MOST_BADGES = 6; // on one name, for a population's groups
const MOST_IN_FULL = 4; // with more agents, only the one on the screen has words beside its badge

export function agentChooser(kernel) {
  const holder = element("div", { class: "rlnb-agents", role: "group", "aria-label": "Agents" });
  const show = keyedList(holder, (agent) => agent.key, (agent) => agentName(kernel, agent));
  kernel.follow(["agents"], ({ agents, shown }) => {
    holder.classList.toggle("rlnb-crowded", agents.length > MOST_IN_FULL);
    show(agents.map((agent) => ({ ...agent, isShown: agent.key === shown.key })));
  });
  return holder;
}

function agentName(kernel, { key, name, lines }) {
  const differences = element("span", { class: "rlnb-differs" });
  const badges = lines.slice(0, MOST_BADGES).map(badge);
  const node = element(
    "button",
    { type: "button", "aria-label": name, style: `--line:${lines[0].colour}` },
    ...badges,
    element("span", { class: "rlnb-name" }, name),
    differences,
  );
  node.onclick = () => kernel.send("select", { key });

  function update(agent) {
    node.setAttribute("aria-pressed", agent.isShown);
    node.title = agent.differences ? `${name}: ${agent.differences}` : name;
    setText(differences, agent.differences);
    badges.forEach((each, i) => (each.title = agent.lines[i].label || node.title));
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
      return tableRow([name, ...values, row.reward, row.steps]);
    });
    holder.replaceChildren(
      table(["agent", ...settings, "reward", "steps"], drawn),
      ...verdicts.map((verdict) => element("p", {}, verdict)),
      hint(advice(rows, settings)),
    );
  });
  return holder;
}

function advice(rows, settings) {
  if (settings.length) {
    return "Bold values differ from the first row's. The reward is a recent mean.";
  }
  if (rows.length > 1) return "Any setting in which they come to differ gets a column here.";
  return "Press Fork and change a setting. This table then shows how the agents differ.";
}
