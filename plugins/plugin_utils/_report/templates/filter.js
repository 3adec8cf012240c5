"use strict";
// An item is an element with data-nodes. It stays if each word is in its nodes' names, its topics or its text.
// Only the style for screens hides what is `filtered`, so that paper has everything.
const form = document.getElementById("filter");
const texts = new WeakMap();

function textOf(item) {
  if (!texts.has(item)) {
    const topics = [];
    for (let it = item; (it = it.closest("[data-topic]")); it = it.parentElement) topics.push(it.dataset.topic);
    const cells = item.cells ? Array.from(item.cells, (cell) => cell.textContent) : [item.textContent];
    texts.set(item, [item.dataset.nodes, ...topics, ...cells].join(" ").toLowerCase());
  }
  return texts.get(item);
}

function applyFilter() {
  const words = form.elements.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const troubleOnly = form.elements.trouble.checked;
  const view = document.querySelector("#node:not([hidden]), #cluster:not([hidden])");
  const shown = "[data-nodes]:not(.filtered)";
  for (const item of view.querySelectorAll("[data-nodes]")) {
    const isLeftOut = (troubleOnly && "fine" in item.dataset) || !words.every((word) => textOf(item).includes(word));
    item.classList.toggle("filtered", isLeftOut);
  }
  for (const group of view.querySelectorAll("[data-group]")) group.classList.toggle("filtered", !group.querySelector(shown));
  for (const rest of view.querySelectorAll("details.rest")) {
    rest.open = words.length > 0 && rest.querySelectorAll(shown).length <= 200;
  }
  document.getElementById("nothing").hidden = Boolean(view.querySelector(shown)) || !(words.length || troubleOnly);
}

form.hidden = false;
form.addEventListener("input", applyFilter);
form.addEventListener("submit", (event) => event.preventDefault());
// A link to a section must arrive, also where the filter has hidden it.
document.addEventListener("click", (event) => {
  const link = event.target.closest("nav a, header a[href^='#']");
  if (link && document.querySelector(link.hash).classList.contains("filtered")) {
    form.reset();
    applyFilter();
  }
});

let foldedBeforePrinting = [];
addEventListener("beforeprint", () => {
  foldedBeforePrinting = Array.from(document.querySelectorAll("details.printed:not([open])"));
  foldedBeforePrinting.forEach((it) => (it.open = true));
});
addEventListener("afterprint", () => foldedBeforePrinting.forEach((it) => (it.open = false)));
