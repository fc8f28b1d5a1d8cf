const examples = JSON.parse(document.getElementById("examples").textContent);
const element = (id) => document.getElementById(id);
const SIDES = ["before", "after"];
const colour = (label) => `hsl(${(label * 137.5) % 360}, 65%, ${label % 2 ? 38 : 55}%)`;

function points(xyz, marker) {
  return { type: "scatter3d", mode: "markers", hoverinfo: "skip", x: xyz[0], y: xyz[1], z: xyz[2], marker };
}

function show(example) {
  // Plotly's scenes are z up; cycling the axes keeps the handedness.
  const order = { x: [1, 2, 0], y: [2, 0, 1], z: [0, 1, 2] }[example.up];
  const clouds = SIDES.map((side) => order.map((axis) => example[side].xyz[axis]));
  const spans = [0, 1, 2].map((axis) => clouds[0][axis].concat(clouds[1][axis])).map((all) => [Math.min(...all), Math.max(...all)]);
  const half = 0.53 * Math.max(...spans.map(([low, high]) => high - low));
  const [xaxis, yaxis, zaxis] = spans.map(([low, high]) => ({ visible: false, range: [(low + high) / 2 - half, (low + high) / 2 + half] }));
  SIDES.forEach((side, n) => {
    const { changed, labels, caption } = example[side];
    const most = changed.length > clouds[n][0].length / 2;
    const base = labels ? labels.map(colour) : most && side === "after" ? "#d55e00" : "#0072b2";
    const traces = [points(clouds[n], { size: 2, color: base })];
    if (!most) {
      const marked = clouds[n].map((values) => changed.map((index) => values[index]));
      traces.push(points(marked, { size: changed.length > 30 ? 3.5 : 6, color: labels ? "#000000" : "#d55e00" }));
    }
    const scene = { xaxis: { ...xaxis }, yaxis: { ...yaxis }, zaxis: { ...zaxis }, aspectmode: "cube", camera: { eye: { x: 1.0, y: 0.85, z: 0.6 } } };
    Plotly.react(side, traces, { scene, showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 } }, { displayModeBar: false, responsive: true });
    element(`${side}-caption`).textContent = caption;
  });
  element("size").textContent =
    `Points changed, and marked: ${example.changed}. Largest shift ${example.max_shift.toPrecision(2)}, L2 size ${example.l2.toPrecision(2)}.`;
  element("legend").replaceChildren(
    ...example.legend.map(([label, name]) => {
      const entry = document.createElement("span");
      entry.textContent = name;
      entry.style.borderColor = colour(label);
      return entry;
    }),
  );
}

show(examples[0]);
element("choice").addEventListener("change", (event) => show(examples[event.target.selectedIndex]));
SIDES.forEach((side, n) =>
  element(side).on("plotly_relayouting", (change) => {
    if (change["scene.camera"]) Plotly.relayout(SIDES[1 - n], { "scene.camera": change["scene.camera"] });
  }),
);
