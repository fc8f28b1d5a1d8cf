// The list of clouds and its filters. The address holds all of their state, so Back, reloading and links agree.

const OUTCOMES = {
  fooled: gallery.fooled,
  wrong: "wrong after the attack, perhaps before it too",
  withstood: "withstood",
  "wrong already": "wrong without any attack",
};
const FILTERS = ["outcome", "label", "threat", "budget", "search"];
const viewer = new Viewer();
const fields = element("filters").elements;

/** @typedef {{cloud: Cloud, shown: Case}} Entry A cloud with the smallest of its attacks that the filters allow. */

const readState = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

/** The address of the present state with `changes`; "" removes a key. @param {Record<string, any>} changes */
function address(changes) {
  const merged = Object.entries({ ...Object.fromEntries(readState()), ...changes });
  const state = new URLSearchParams(merged.filter(([, value]) => value !== ""));
  return `#${String(state) || "clouds"}`;
}

/** @param {Case} shown */
const isFailure = ({ outcome }) => outcome === "fooled" || outcome === "wrong";

/** @param {URLSearchParams} state @returns {Entry[]} */
function matching(state) {
  const [outcome, label, threat, budget, search] = FILTERS.map((name) => state.get(name) ?? "");
  const fits = (/** @type {Case} */ each) => {
    const attack = gallery.attacks[each.attack];
    if (outcome && each.outcome !== outcome) return false;
    if (!outcome && (threat || budget) && attack.budget && !isFailure(each)) return false;
    return (!threat || attack.threat === threat) && (!budget || attack.within.includes(budget));
  };
  const order = Object.keys(OUTCOMES);
  return gallery.clouds
    .filter((cloud) => (!label || cloud.label === label) && cloud.name.toLowerCase().includes(search.toLowerCase()))
    .filter((cloud) => !outcome || threat || budget || cloud.cases[0].outcome === outcome)
    .map((cloud) => ({ cloud, shown: cloud.cases.find(fits) }))
    .filter((entry) => entry.shown)
    .sort((a, b) => order.indexOf(a.shown.outcome) - order.indexOf(b.shown.outcome));
}

/** @param {Entry} entry */
function listItem({ cloud, shown }) {
  const { outcome } = shown;
  // A detector's answer goes on with its IoU and score, which are for the captions.
  const [before, after] = SIDES.map((side) => (shown.boxes.length ? shown[side].split(",")[0] : shown[side]));
  const answers = { fooled: `${before} → ${after}`, wrong: `wrong: ${after}`, withstood: `withstood: ${after}` }[
    outcome
  ];
  const attack = make("small", {}, attackName(gallery.attacks[shown.attack]));
  attack.hidden = outcome === "withstood" || attack.textContent === "No attack";
  const link = make(
    "a",
    { href: address({ cloud: cloud.number, attack: "" }), tabIndex: -1 },
    make("small", {}, `${cloud.number} · ${cloud.name}`),
    answers ?? `wrong already: ${before}`,
    attack,
  );
  return make("li", {}, link);
}

/** @param {Entry[]} entries */
function countLine(entries) {
  const counts = Object.entries(OUTCOMES)
    .map(([outcome, name]) => [entries.filter(({ shown }) => shown.outcome === outcome).length, name])
    .filter(([count]) => count);
  const parts = counts.map((pair) => pair.join(" ")).join(", ");
  return entries.length ? `${entries.length} of ${gallery.clouds.length}: ${parts}.` : "Nothing matches these filters.";
}

/** @type {Entry[]} */
let entries = [];
let listedFor = "";

function render() {
  const state = readState();
  for (const name of FILTERS) fields[name].value = state.get(name) ?? "";
  const filters = JSON.stringify(FILTERS.map((name) => state.get(name)));
  const list = element("list");
  if (filters !== listedFor) {
    [entries, listedFor] = [matching(state), filters];
    list.replaceChildren(...entries.map(listItem));
    element("count").textContent = countLine(entries);
  }
  element("viewer").hidden = list.hidden = !entries.length;
  if (!entries.length) return;

  const place = Math.max(
    entries.findIndex(({ cloud }) => String(cloud.number) === state.get("cloud")),
    0,
  );
  const { cloud } = entries[place];
  const shown = cloud.cases.find((each) => String(each.attack) === state.get("attack")) ?? entries[place].shown;
  const [previous, link] = [list.querySelector("[aria-current]"), list.children[place].firstChild];
  if (previous) Object.assign(previous, { ariaCurrent: null, tabIndex: -1 });
  Object.assign(link, { ariaCurrent: "true", tabIndex: 0 });
  list.scrollTop = Math.min(
    Math.max(list.scrollTop, link.offsetTop + link.offsetHeight - list.clientHeight),
    link.offsetTop,
  );
  element("case").replaceChildren(
    ...cloud.cases.map(
      (each) =>
        new Option(
          `${attackName(gallery.attacks[each.attack])} (${OUTCOMES[each.outcome]})`,
          String(each.attack),
          false,
          each === shown,
        ),
    ),
  );
  element("case").dataset.cloud = cloud.number;
  viewer.show(cloud, shown);
}

/** @param {Record<string, any>} changes @param {boolean} step Whether Back should return to the present state. */
function go(changes, step = true) {
  history[step ? "pushState" : "replaceState"](null, "", address(changes));
  render();
}

/** Fill a filter, or hide it if it has nothing to choose between. @param {string} name @param {string[]} values */
function offer(name, values, text = (/** @type {string} */ value) => value) {
  const choices = [...new Set(values)].filter(Boolean);
  fields[name].append(new Option("all", ""), ...choices.map((value) => new Option(text(value), value)));
  fields[name].parentElement.hidden = choices.length < 2;
}

const allAttacks = Object.values(gallery.attacks);
const outcomes = new Set(gallery.clouds.flatMap((cloud) => cloud.cases.map((each) => each.outcome)));
offer(
  "outcome",
  Object.keys(OUTCOMES).filter((each) => outcomes.has(each)),
  (outcome) => OUTCOMES[outcome],
);
offer("label", gallery.clouds.map((cloud) => cloud.label).sort());
offer(
  "threat",
  allAttacks.map((attack) => attack.threat),
);
offer(
  "budget",
  allAttacks
    .map((attack) => attack.within)
    .sort((a, b) => b.length - a.length)
    .flat(),
);

element("filters").addEventListener("submit", (/** @type {Event} */ event) => event.preventDefault());
element("filters").addEventListener("input", (/** @type {any} */ { target }) =>
  go({ [target.name]: target.value, cloud: "", attack: "" }, target.name !== "search"),
);
element("case").addEventListener("change", (/** @type {any} */ { target }) =>
  go({ cloud: target.dataset.cloud, attack: target.value }),
);
element("list").addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  const place = [...element("list").children].indexOf(document.activeElement.parentElement);
  const next = { ArrowUp: place - 1, ArrowDown: place + 1, Home: 0, End: entries.length - 1 }[event.key];
  if (!entries[next]) return;
  event.preventDefault();
  go({ cloud: entries[next].cloud.number, attack: "" }, false);
  element("list").children[next].firstChild.focus({ preventScroll: true });
});
addEventListener("hashchange", render);
render();
