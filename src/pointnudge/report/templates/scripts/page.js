// What every page has: the theme, sorting, copying, and opening folded parts for print.

/** @param {string} id @returns {any} */
const element = (id) => document.getElementById(id);

/**
 * An element whose strings stay text.
 * @param {string} tag @param {object} properties @param {(Node|string)[]} children
 */
function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

/**
 * Copy `text`, or where the browser forbids that, offer it selected.
 * @param {HTMLElement} button @param {string} text
 */
async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(text);
    const label = (button.dataset.label ??= button.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1200);
  } catch {
    const area = element("by-hand").querySelector("textarea");
    area.value = text;
    element("by-hand").showModal();
    area.select();
  }
}

/**
 * Sort all parts of a table by the column under `heading`. Cells without a figure come last either way.
 * @param {HTMLTableCellElement} heading
 */
function sortBy(heading) {
  const section = heading.closest("section");
  const isFigure = heading.classList.contains("number");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : isFigure;
  for (const each of section.querySelectorAll("thead th")) each.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  const rows = [...heading.closest("table").tBodies[0].rows].sort((...pair) => {
    const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
    const missing = Number(!a.dataset.value) - Number(!b.dataset.value);
    const order = Number(a.dataset.value) - Number(b.dataset.value);
    const byText = a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    return missing || (descending ? -1 : 1) * (Number.isNaN(order) ? byText : order);
  });
  const places = rows.map((row) => row.sectionRowIndex);
  for (const body of section.querySelectorAll("tbody")) body.append(...places.map((place) => body.rows[place]));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
element("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));

document.addEventListener("click", (event) => {
  const button = /** @type {HTMLElement} */ (event.target).closest("button");
  if (button?.matches(".sortable th *")) sortBy(button.closest("th"));
  if (button?.matches(".command *")) copy(button, button.previousElementSibling.textContent);
  if (button?.dataset.format) {
    const section = button.closest("section");
    const versions = JSON.parse(section.querySelector("script").textContent)[button.dataset.format];
    copy(button, versions[Number(section.querySelector("input").checked)]);
  }
});

addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details")].filter((each) => !each.open);
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});
