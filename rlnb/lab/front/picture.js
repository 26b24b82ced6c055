// The task's picture: a clip of the policy, or for a gridworld the map of its values.

import { button, element, setText } from "./dom.js";
import { enlarger } from "./enlarge.js";
import { gridMap } from "./map.js";

export function picture(kernel) {
  const image = element("img", { alt: "The policy, playing an episode" });
  const caption = element("p", { class: "rlnb-hint" });
  const clip = element("div", { class: "rlnb-clip" }, image, caption);
  const map = gridMap(kernel);
  const holder = element("div", { class: "rlnb-picture" });

  let wantsClip = false;
  const switcher = (label, choice) => {
    return button(label, () => {
      wantsClip = choice;
      showChoice();
    });
  };
  const values = switcher("Values", false);
  const policy = switcher("Policy", true);
  values.className = policy.className = "rlnb-quiet rlnb-needs-no-kernel";

  function showChoice() {
    const hasMap = kernel.latest("map") !== null;
    holder.classList.toggle("rlnb-has-map", hasMap);
    values.hidden = !hasMap;
    map.hidden = !hasMap || wantsClip;
    clip.hidden = !map.hidden;
    values.setAttribute("aria-pressed", clip.hidden);
    policy.setAttribute("aria-pressed", map.hidden);
  }

  kernel.follow(["map"], showChoice);
  kernel.follow(["clip"], ({ gif, caption: words }) => {
    image.hidden = !gif;
    if (gif) image.src = `data:image/gif;base64,${gif}`;
    setText(caption, words);
  });

  const whose = element("span", { class: "rlnb-hint" }, "of member 0");
  kernel.follow(["toolbar"], ({ isOneAgent }) => (whose.hidden = isOneAgent));
  const worst = button("Worst episodes", () => kernel.send("worst_episodes"));
  worst.title = "Play some episodes, and show the worst";
  const bar = element(
    "div",
    { class: "rlnb-tab-bar" },
    values,
    policy,
    whose,
    worst,
    enlarger(holder, "the picture"),
  );
  holder.append(bar, map, clip);
  return holder;
}
