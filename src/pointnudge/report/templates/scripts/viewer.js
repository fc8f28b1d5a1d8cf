// The two scenes, their controls, and the text around them.

const SIDES = /** @type {const} */ (["before", "after"]);

/** @type {Promise<any>} */
const plotlyLoaded = inflated(element("plotly").textContent)
  .text()
  .then((source) => {
    document.head.append(make("script", { text: source }));
    return window["Plotly"];
  });

/** @param {Attack} attack */
const attackName = ({ threat, budget }) => (budget ? `${threat} · ${budget}` : threat);

class Viewer {
  /** @type {{cloud: Cloud, shown: Case, drawing: Drawing | null} | null} */
  current = null;
  /** The scenes whose traces are out of date. @type {Set<"before"|"after">} */
  stale = new Set();
  camera = new Camera(() => this.redraw());
  waiting = false;
  drawn = Promise.resolve();

  constructor() {
    const on = (/** @type {string} */ id, /** @type {string} */ type, /** @type {() => void} */ action) =>
      element(id).addEventListener(type, action);
    const flip = () => {
      element("blend").value = Number(element("blend").value < 0.5);
      this.redraw("after");
    };
    followPointers(element("panes"), this.camera);
    followKeys(element("panes"), this.camera, { b: flip });
    on("zoom-in", "click", () => this.camera.zoom(1.25));
    on("zoom-out", "click", () => this.camera.zoom(0.8));
    on("reset", "click", () => this.camera.reset());
    on("blend", "input", () => this.redraw("after"));
    on("lines", "change", () => this.redraw("after"));
    on("colouring", "change", () => this.redraw(...SIDES));
    on("save-npy", "click", () => download(npyFile(this.current.drawing.change), `${this.fileName}.npy`));
    on("save-ply", "click", () =>
      download(plyFile(this.current.drawing.change, this.current.cloud.frame), `${this.fileName}.ply`),
    );
    new ResizeObserver(() => this.redraw(...SIDES)).observe(element("before"));
    addEventListener("beforeprint", () => this.keepStills());
  }

  get fileName() {
    return `cloud-${this.current.cloud.number}-${this.current.shown.attack}`;
  }

  /** @param {Cloud} cloud @param {Case} shown */
  async show(cloud, shown) {
    if (this.current?.shown === shown) return;
    const sameCloud = this.current?.cloud === cloud;
    const current = (this.current = { cloud, shown, drawing: null });
    const partly = shown.boxes.length ? "The view shows the scan near the object." : "The view may show fewer points.";
    const command = `${gallery.command} --index ${cloud.number}`;
    element("cloud-name").textContent = cloud.label ? `${cloud.name}, labelled ${cloud.label}` : cloud.name;
    element("change").textContent = shown.change + (shown.shape?.whole === false ? ` ${partly}` : "");
    element("show-command").textContent = command;
    element("save-command").textContent =
      `${command}${gallery.attacks[shown.attack].option} --out ${this.fileName}.ply`;
    for (const side of SIDES) element(`${side}-caption`).textContent = shown[side];
    element("drawn").hidden = !shown.shape;
    element("undrawn").hidden = Boolean(shown.shape);
    element("saving").hidden = !gallery.attacks[shown.attack].budget; // without an attack, nothing changed
    element("downloads").hidden = true;
    element("colouring-label").hidden = !shown.shape?.labels;
    element("panes").ariaBusy = String(Boolean(shown.shape));
    if (!shown.shape) return;
    current.drawing = new Drawing(await unpacked(shown.shape), cloud.up, shown.boxes);
    if (this.current !== current) return;
    element("downloads").hidden = !shown.shape.whole;
    this.camera.home.distance = shown.boxes.length ? CLOSE_UP : WHOLE_VIEW;
    if (!sameCloud) this.camera.set({ centre: this.camera.home.centre, distance: this.camera.home.distance });
    this.redraw(...SIDES);
  }

  /** Draw once for however many changes come before the next frame. @param {("before"|"after")[]} sides */
  redraw(...sides) {
    for (const side of sides) this.stale.add(side);
    element("panes").ariaBusy = "true";
    if (this.waiting) return;
    this.waiting = true;
    this.drawn = this.drawn.then(() => this.draw()).catch(reportError);
  }

  async draw() {
    const plotly = await plotlyLoaded;
    await new Promise(requestAnimationFrame);
    this.waiting = false;
    const drawing = this.current?.drawing;
    const size = element("before").clientWidth;
    if (!drawing || !size) return; // it is still being unpacked, or is not shown
    const stale = this.stale;
    this.stale = new Set();
    /** @type {Look} */
    const look = {
      blend: Number(element("blend").value),
      lines: element("lines").checked,
      colouring: drawing.change.labels.truth ? element("colouring").value : "shift",
      dot: Math.max(1.2, Math.min(4, (0.18 * size) / Math.sqrt(drawing.change.clean[0].length))),
    };
    for (const side of SIDES) {
      const camera = this.camera.layout;
      if (!stale.has(side)) {
        await plotly.relayout(side, { "scene.camera": camera });
        continue;
      }
      const [xaxis, yaxis, zaxis] = drawing.ranges.map((range) => ({ range, visible: false }));
      const scene = { xaxis, yaxis, zaxis, camera, aspectmode: "cube", dragmode: false, hovermode: false };
      const layout = {
        scene,
        width: size,
        height: size,
        margin: { l: 0, r: 0, t: 0, b: 0 },
        showlegend: false,
        paper_bgcolor: "rgba(0,0,0,0)",
      };
      await plotly.react(
        side,
        drawing[side](look).filter((trace) => trace.x.length),
        layout,
        { displayModeBar: false },
      );
    }
    element("legend").replaceChildren(...legendOf(drawing, look));
    if (!this.waiting && drawing === this.current.drawing) element("panes").ariaBusy = "false";
  }

  /** Printing lays the page out anew, which empties a WebGL canvas. Plain copies take the scenes' places. */
  keepStills() {
    for (const side of SIDES) {
      const scene = element(side).querySelector("canvas");
      if (!scene) continue;
      element(side)._fullLayout.scene._scene.glplot.redraw(); // a canvas can be read only just after it is drawn
      const still = Object.assign(element(`${side}-still`), { width: scene.width, height: scene.height });
      still.getContext("2d").drawImage(scene, 0, 0);
    }
  }
}
