// Filters and keys. The page is complete without this script, which never writes markup.
"use strict";
const byId = (id) => document.getElementById(id);
const cases = [...document.querySelectorAll(".case")];
const choices = [...document.querySelectorAll("#filters select")];
const search = byId("search");
const texts = new Map();

function textOf(item) {
  if (!texts.has(item)) texts.set(item, item.textContent.toLowerCase());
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

function reveal(hash) {
  const item = byId(hash.slice(1));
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
byId("grid")?.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));

byId("filters").hidden = byId("theme").hidden = false;
filter();
reveal(location.hash);
