// Filters and keys. The page is complete without this script, which never writes markup.
"use strict";
const byId = (id) => document.getElementById(id);
const cases = [...document.querySelectorAll(".case")];
const choices = [...document.querySelectorAll("#filters select")];
const search = byId("search");
const texts = new Map();

// What the case and its agent said, and not the page's own labels, which every case has.
const SEARCHED = `.name, summary > .tag, .why, dd, .tool > b, .entries b, [data-role="service"] > b, .unmet b,
  .unmet .finding, pre:not(.command, .finding), .body > .notice`;

function textOf(item) {
  if (!texts.has(item)) {
    const parts = [...item.querySelectorAll(SEARCHED)].map((part) => part.textContent);
    texts.set(item, parts.join("\n").toLowerCase());
  }
  return texts.get(item);
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const item of cases) {
    const wanted =
      choices.every((choice) => !choice.value || item.dataset[choice.id] === choice.value) &&
      words.every((word) => textOf(item).includes(word));
    if (item.hidden === wanted) item.hidden = !wanted;
    shown += wanted;
  }
  byId("shown").textContent = `${shown} of ${cases.length} shown`;
}

function clear() {
  for (const control of [search, ...choices]) control.value = "";
  filter();
}

function step(by) {
  const shown = cases.filter((item) => !item.hidden);
  const here = shown.indexOf(document.activeElement.closest(".case"));
  shown[here < 0 ? 0 : here + by]?.firstElementChild.focus();
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function reveal(hash) {
  const name = hash.slice(1);
  const item = byId(name) ?? cases.find((one) => decoded(one.id) === decoded(name));
  if (!cases.includes(item)) return;
  if (item.hidden) clear();
  item.open = true;
  item.scrollIntoView();
  item.firstElementChild.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches("input, select");
  if (event.key === "Escape") clear();
  else if (event.key === "Enter" && event.target === search) step(1);
  else if (event.key === "/" && !typing) search.focus();
  else if (event.key === "j" && !typing) step(1);
  else if (event.key === "k" && !typing) step(-1);
  else return;
  event.preventDefault();
});
byId("filters").addEventListener("input", filter);
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});
// A link to the case that the address already names changes no hash.
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));

// After Back, the browser fills in the controls only once this script has run, and tells nobody.
addEventListener("pageshow", () => setTimeout(filter));

function keepClearOfFilters() {
  const bar = byId("filters");
  const height = getComputedStyle(bar).position === "sticky" ? bar.offsetHeight : 0;
  document.documentElement.style.scrollPaddingTop = `${height + 8}px`;
}

byId("filters").hidden = byId("theme").hidden = false;
new ResizeObserver(keepClearOfFilters).observe(byId("filters"));
filter();
keepClearOfFilters();
reveal(location.hash);
// The browser's own jump to the address comes later, and takes the focus away.
addEventListener("load", () =>
  setTimeout(() => document.querySelector(".case:target > summary")?.focus({ preventScroll: true })),
);
