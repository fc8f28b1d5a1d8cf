// Reading the clouds that entries.py, gallery.py and packing.py put into the page. The first types mirror theirs.

/**
 * @typedef {{channels: number, added: number, whole: boolean, clean: number, points: number, sources: number,
 *   labels?: Record<string, number>}} Shape
 * @typedef {{side: "before"|"after"|"both", kind: "labelled"|"detected", corners: number[][]}} Box
 * @typedef {{attack: number, outcome: string, before: string, after: string, change: string, shape?: Shape,
 *   boxes: Box[]}} Case
 * @typedef {{number: number, name: string, label: string, up: string, frame: number[]|null, cases: Case[]}} Cloud
 * @typedef {{threat: string, budget: string, within: string[], option: string}} Attack
 * @typedef {{clouds: Cloud[], attacks: Record<number, Attack>, classes: string[], arrays: Record<number, string>,
 *   command: string, fooled: string}} Gallery
 *
 * @typedef {object} Change A cloud before and after.
 * @property {Float32Array[]} clean One array per channel, xyz first.
 * @property {Float32Array[]} points
 * @property {Int32Array} sources For each of `points`, its place in `clean`.
 * @property {number[]} shifts For each of `points`, its distance from there.
 * @property {number[]} stayed Places in `points`.
 * @property {number[]} moved Places in `points`.
 * @property {number[]} added Places in `points`.
 * @property {number[]} removed Places in `clean`.
 * @property {Record<string, Int32Array>} labels For a segmenter: `truth` and `before` by `clean`, `after` by `points`.
 */

/** @type {Gallery} */
const gallery = JSON.parse(element("gallery").textContent);

/** @param {number} count */
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

/** @param {string} text Deflated bytes in base 64. */
function inflated(text) {
  const binary = atob(text.trim());
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/** One of the gallery's arrays, as its columns. @param {number} number @param {number} count */
async function columnsOf(number, count = 1) {
  const planes = new Uint8Array(await inflated(gallery.arrays[number]).arrayBuffer());
  const size = planes.length / 4;
  const words = new Int32Array(size).map(
    (_, n) => planes[n] | (planes[size + n] << 8) | (planes[2 * size + n] << 16) | (planes[3 * size + n] << 24),
  );
  return upTo(count).map((column) => words.slice((column * size) / count, ((column + 1) * size) / count));
}

/** @param {Shape} shape @returns {Promise<Change>} */
async function unpacked(shape) {
  const cleanBits = await columnsOf(shape.clean, shape.channels);
  const sources = (await columnsOf(shape.sources))[0].map((offset, n) => offset + n);
  const pointBits = (await columnsOf(shape.points, shape.channels)).map((column, channel) =>
    column.map((zigzag, n) => cleanBits[channel][sources[n]] + ((zigzag >>> 1) ^ -(zigzag & 1))),
  );
  const [clean, points] = [cleanBits, pointBits].map((columns) => columns.map((bits) => new Float32Array(bits.buffer)));
  /** @type {Record<string, Int32Array>} */
  const labels = {};
  for (const [name, number] of Object.entries(shape.labels ?? {})) [labels[name]] = await columnsOf(number);

  const shifts = Array.from(sources, (source, n) => Math.hypot(...upTo(3).map((a) => points[a][n] - clean[a][source])));
  const old = upTo(sources.length - shape.added);
  // By position, because a cloud may hold a point twice.
  const position = (/** @type {number} */ n) => `${clean[0][n]} ${clean[1][n]} ${clean[2][n]}`;
  const survivors = new Set(old.map((n) => position(sources[n])));
  return {
    clean,
    points,
    sources,
    shifts,
    labels,
    stayed: old.filter((n) => shifts[n] === 0),
    moved: old.filter((n) => shifts[n] > 0),
    added: upTo(sources.length).slice(old.length),
    removed: upTo(clean[0].length).filter((n) => !survivors.has(position(n))),
  };
}
