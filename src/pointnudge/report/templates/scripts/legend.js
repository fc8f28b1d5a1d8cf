// The view's colours, all of which read on white and on black, and their legend.

const COLOURS = {
  still: "#7f93ad",
  path: "#999999",
  added: "#00a878",
  removed: "#e0218a",
  wrong: "#e8432e",
  labelled: "#8a8a8a",
  detected: "#e0a100",
};
const SHIFT_SCALE = ["#3d8fe0", "#a858d8", "#f2600c"];
const CLASS_COLOURS = [
  "#3b82d6",
  "#b5835a",
  "#2fb36b",
  "#f08a24",
  "#9a6ae0",
  "#19c2d4",
  "#e23b3b",
  "#e0c000",
  "#ee6fb8",
  "#1f7a72",
  "#8f2f5f",
  "#a3c94a",
  "#8d8d8d",
];

/** @param {number} label */
const classColour = (label) => (label < 0 ? COLOURS.still : CLASS_COLOURS[label % CLASS_COLOURS.length]);

/** @param {Drawing} drawing @param {Look} look */
function legendOf(drawing, { colouring, lines }) {
  const { labels, moved, added, removed } = drawing.change;
  const entry = (/** @type {string} */ sign, /** @type {string} */ colour, /** @type {string} */ text) =>
    make("span", {}, make("i", { style: `color: ${colour}` }, sign), text);
  const scale = make("span", { className: "scale", style: `background: linear-gradient(to right, ${SHIFT_SCALE})` });
  const entries = {
    shift: () => [
      entry("●", COLOURS.still, "unchanged"),
      moved.length && make("span", {}, "moved by 0", scale, drawing.reach.toPrecision(2)),
    ],
    errors: () => [entry("●", COLOURS.still, "right"), entry("●", COLOURS.wrong, "wrong")],
    class: () =>
      [...new Set([...(labels.before ?? labels.truth), ...labels.after])]
        .sort((a, b) => a - b)
        .map((label) =>
          entry("●", classColour(label), gallery.classes[label] ?? (label < 0 ? "no class" : `class ${label}`)),
        ),
  }[colouring]();
  return [
    ...entries,
    moved.length && lines && entry("—", drawing.isFew ? SHIFT_SCALE[2] : COLOURS.path, "from origin to destination"),
    added.length && entry("◆", COLOURS.added, "added"),
    removed.length && entry("○", COLOURS.removed, "removed"),
    drawing.boxes.length && entry("▭", COLOURS.labelled, "the object"),
    drawing.boxes.length && entry("▭", COLOURS.detected, "detections"),
  ].filter(Boolean);
}
