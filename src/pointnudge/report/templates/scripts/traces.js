// From a change to Plotly's traces.

const BOX_EDGES = [0, 1, 2, 3, 0, 4, 5, 6, 7, 4, null, 1, 5, null, 2, 6, null, 3, 7, null];

/** @typedef {{blend: number, lines: boolean, colouring: string, dot: number}} Look `dot` is a plain point's size. */

/** @param {number[]} values */
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

class Drawing {
  /** @param {Change} change @param {string} up @param {Box[]} boxes */
  constructor(change, up, boxes) {
    this.change = change;
    this.boxes = boxes;
    this.axes = { x: [1, 2, 0], y: [2, 0, 1], z: [0, 1, 2] }[up]; // Plotly has z up; cycling keeps the handedness
    this.isFew = change.moved.length + change.added.length + change.removed.length <= 64;
    this.reach = largest([0, ...change.moved.map((n) => change.shifts[n])]);
    this.ranges = this.bounds();
  }

  /** A cube that holds all that is drawn, centred on the object if there is one, as the ranges of Plotly's x, y and z. */
  bounds() {
    const places = [
      ...upTo(this.change.clean[0].length).map((n) => this.origin(n)),
      ...upTo(this.change.sources.length).map((n) => this.place(n, 1)),
      ...this.boxes.flatMap((box) => box.corners),
    ];
    const subject = this.boxes.find((box) => box.kind === "labelled")?.corners ?? places;
    const spans = this.axes.map((a) => [
      -largest(subject.map((place) => -place[a])),
      largest(subject.map((place) => place[a])),
    ]);
    const centre = spans.map(([low, high]) => (low + high) / 2);
    const half =
      1.01 * largest(places.map((place) => Math.hypot(...this.axes.map((a, n) => place[a] - centre[n])))) || 1;
    return centre.map((middle) => [middle - half, middle + half]);
  }

  /** @param {string} name @param {(number[]|null)[]} places A null breaks a line. @param {object} style */
  trace(name, places, style) {
    const [x, y, z] = this.axes.map((a) => places.map((place) => place && place[a]));
    return {
      type: "scatter3d",
      mode: "line" in style ? "lines" : "markers",
      hoverinfo: "skip",
      name,
      x,
      y,
      z,
      ...style,
    };
  }

  /** @param {number} n A place in `clean`. */
  origin(n) {
    return upTo(3).map((a) => this.change.clean[a][n]);
  }

  /** A point of `points`, `blend` of the way from its origin. @param {number} n @param {number} blend */
  place(n, blend) {
    return this.origin(this.change.sources[n]).map((from, a) => from + blend * (this.change.points[a][n] - from));
  }

  /** A segmenter's colour for a point. @param {Look} look @param {number} label @param {number} source */
  labelColour({ colouring }, label, source) {
    if (colouring === "class") return classColour(label);
    const truth = this.change.labels.truth[source];
    return label === truth || truth < 0 ? COLOURS.still : COLOURS.wrong;
  }

  /** @param {"before"|"after"} side */
  boxTraces(side) {
    return ["labelled", "detected"].map((kind) => {
      const boxes = this.boxes.filter((box) => box.kind === kind && [side, "both"].includes(box.side));
      const path = boxes.flatMap((box) => BOX_EDGES.map((corner) => (corner === null ? null : box.corners[corner])));
      return this.trace(kind, path, { line: { color: COLOURS[kind], width: kind === "detected" ? 5 : 3 } });
    });
  }

  /** The clean cloud, with rings on the few points that will move or go. @param {Look} look */
  before(look) {
    const { clean, labels, sources, moved, removed } = this.change;
    const all = upTo(clean[0].length);
    const color =
      look.colouring === "shift"
        ? COLOURS.still
        : all.map((n) => this.labelColour(look, (labels.before ?? labels.truth)[n], n));
    const ring = (/** @type {string} */ color) => ({ marker: { size: 3 * look.dot, symbol: "circle-open", color } });
    return [
      this.trace(
        "clean",
        all.map((n) => this.origin(n)),
        { marker: { size: look.dot, color } },
      ),
      this.trace("origins", this.isFew ? moved.map((n) => this.origin(sources[n])) : [], ring(SHIFT_SCALE[2])),
      this.trace(
        "removed",
        removed.map((n) => this.origin(n)),
        { marker: { size: 2 * look.dot, color: COLOURS.removed } },
      ),
      ...this.boxTraces("before"),
    ];
  }

  /** The cloud part of the way to the changed one. @param {Look} look */
  after(look) {
    const { labels, sources, shifts, stayed, moved, added, removed } = this.change;
    const { blend, dot } = look;
    const places = (/** @type {number[]} */ points) => points.map((n) => this.place(n, blend));
    const label = (/** @type {number} */ n) =>
      blend < 0.5 ? (labels.before ?? labels.truth)[sources[n]] : labels.after[n];
    const byLabel = (/** @type {number[]} */ points) => ({
      color: points.map((n) => this.labelColour(look, label(n), sources[n])),
    });
    const byShift = {
      color: moved.map((n) => blend * shifts[n]),
      cmin: 0,
      cmax: this.reach,
      colorscale: SHIFT_SCALE.map((colour, n) => [n / 2, colour]),
    };
    const plain = look.colouring === "shift";
    const paths = look.lines ? moved.flatMap((n) => [this.origin(sources[n]), this.place(n, blend), null]) : [];
    const gone = blend > 0 ? { symbol: "circle-open", size: (this.isFew ? 3 : 2) * dot } : { size: 2 * dot };
    return [
      this.trace("stayed", places(stayed), {
        marker: { size: dot, ...(plain ? { color: COLOURS.still } : byLabel(stayed)) },
      }),
      this.trace("moved", places(moved), {
        marker: { size: (this.isFew ? 3 : 1) * dot, ...(plain ? byShift : byLabel(moved)) },
      }),
      this.trace("paths", paths, {
        line: this.isFew ? { color: SHIFT_SCALE[2], width: 4 } : { color: COLOURS.path, width: 1 },
        opacity: this.isFew ? 1 : 0.6,
      }),
      this.trace("added", blend > 0 ? places(added) : [], {
        marker: { size: Math.max(2.5, 1.2 * dot), symbol: "diamond", color: COLOURS.added },
      }),
      this.trace(
        "removed",
        removed.map((n) => this.origin(n)),
        { marker: { ...gone, color: COLOURS.removed } },
      ),
      ...this.boxTraces(blend < 0.5 ? "before" : "after"),
    ];
  }
}
