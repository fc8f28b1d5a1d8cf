// Saving a changed cloud from the page.

/** NumPy's format: (points, channels) float32, bit for bit as the model saw them. @param {Change} change */
function npyFile({ points }) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${points[0].length}, ${points.length}), }`;
  const rows = Float32Array.from(upTo(points[0].length).flatMap((n) => points.map((column) => column[n])));
  return new Blob([new Uint8Array([0x93]), "NUMPY", new Uint8Array([1, 0, 118, 0]), `${header.padEnd(117)}\n`, rows]);
}

/** xyz in the source file's coordinates, and each point's shift. @param {Change} change @param {number[]|null} frame */
function plyFile({ points, shifts }, frame) {
  const matrix = frame ?? upTo(16).map((n) => Number(n % 5 === 0));
  const scale = Math.hypot(matrix[0], matrix[4], matrix[8]);
  const rows = shifts.flatMap((shift, n) => [
    ...[0, 4, 8].map((row) => upTo(3).reduce((sum, a) => sum + matrix[row + a] * points[a][n], matrix[row + 3])),
    shift * scale,
  ]);
  const properties = ["x", "y", "z", "shift"].map((name) => `property double ${name}\n`).join("");
  const header = `ply\nformat binary_little_endian 1.0\nelement vertex ${shifts.length}\n${properties}end_header\n`;
  return new Blob([header, Float64Array.from(rows)]);
}

/** @param {Blob} file @param {string} name */
function download(file, name) {
  const address = URL.createObjectURL(file);
  make("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
