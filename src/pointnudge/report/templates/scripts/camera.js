// The one camera of both scenes. Mouse, touch and keys move it, and the scenes only follow.

// Distances of the eye, in widths of the cloud: to see all of it, and for an object in the middle of a scene.
const WHOLE_VIEW = 1.3;
const CLOSE_UP = 0.8;

class Camera {
  /** @param {() => void} changed */
  constructor(changed) {
    this.changed = changed;
    this.home = { azimuth: 0.7, elevation: 0.42, distance: WHOLE_VIEW, centre: [0, 0, 0] };
    this.view = { ...this.home };
  }

  /** @param {Partial<Camera["view"]>} changes */
  set(changes) {
    this.view = { ...this.view, ...changes };
    this.changed();
  }

  reset() {
    this.set(this.home);
  }

  /** In radians. @param {number} right @param {number} down */
  turn(right, down) {
    const { azimuth, elevation } = this.view;
    this.set({ azimuth: azimuth - right, elevation: Math.max(-1.55, Math.min(1.55, elevation + down)) });
  }

  /** @param {number} factor */
  zoom(factor) {
    this.set({ distance: Math.max(0.05, Math.min(6, this.view.distance / factor)) });
  }

  /** Move the cloud across the screen, in shares of the view. @param {number} right @param {number} down */
  slide(right, down) {
    const { azimuth: a, elevation: e, distance, centre } = this.view;
    const across = [-Math.sin(a), Math.cos(a), 0];
    const up = [-Math.sin(e) * Math.cos(a), -Math.sin(e) * Math.sin(a), Math.cos(e)];
    this.set({ centre: centre.map((value, n) => value + 0.83 * distance * (down * up[n] - right * across[n])) });
  }

  /** As Plotly takes it. */
  get layout() {
    const { azimuth: a, elevation: e, distance, centre } = this.view;
    const towards = [Math.cos(e) * Math.cos(a), Math.cos(e) * Math.sin(a), Math.sin(e)];
    const vector = (/** @type {number[]} */ [x, y, z]) => ({ x, y, z });
    return {
      eye: vector(centre.map((c, n) => c + distance * towards[n])),
      center: vector(centre),
      up: vector([0, 0, 1]),
    };
  }
}

/** Let drags, pinches and Ctrl + wheel on `area` move `camera`. @param {HTMLElement} area @param {Camera} camera */
function followPointers(area, camera) {
  /** @type {Map<number, PointerEvent>} */
  const pointers = new Map();
  const apart = (/** @type {PointerEvent} */ a, /** @type {PointerEvent} */ b) =>
    Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;

  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pointers.set(event.pointerId, event);
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  area.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    pointers.set(event.pointerId, event);
    const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY].map(
      (n) => n / area.clientHeight,
    );
    const other = [...pointers.values()].find((each) => each !== event);
    if (other) {
      camera.zoom(apart(event, other) / apart(last, other));
      camera.slide(right / 2, down / 2);
    } else if (event.shiftKey) camera.slide(right, down);
    else camera.turn(3 * right, 3 * down);
  });
  // Two fingers are for the view, even if they move up or down.
  area.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), { passive: false });
  area.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // a trackpad's pinch also arrives with Ctrl
      event.preventDefault();
      camera.zoom(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100));
    },
    { passive: false },
  );
}

/** @param {HTMLElement} area @param {Camera} camera @param {Record<string, () => void>} more Other keys' actions. */
function followKeys(area, camera, more) {
  area.addEventListener("keydown", (event) => {
    const move = (/** @type {number} */ right, /** @type {number} */ down) => () =>
      event.shiftKey ? camera.slide(0.05 * right, 0.05 * down) : camera.turn(0.15 * right, 0.15 * down);
    const action = {
      arrowleft: move(-1, 0),
      arrowright: move(1, 0),
      arrowup: move(0, -1),
      arrowdown: move(0, 1),
      "+": () => camera.zoom(1.25),
      "=": () => camera.zoom(1.25),
      "-": () => camera.zoom(0.8),
      0: () => camera.reset(),
      ...more,
    }[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
