"use strict";
// An item is an element with data-nodes. It stays if each word is in its nodes' names or in its text.
const form = document.getElementById("filter");
const items = Array.from(document.querySelectorAll("[data-nodes]"), (element) => ({
  element,
  text: `${element.dataset.nodes} ${element.closest("[data-topic]")?.dataset.topic ?? ""} ${element.textContent}`.toLowerCase(),
}));

function applyFilter() {
  const words = form.elements.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const troubleOnly = form.elements.trouble.checked;
  for (const { element, text } of items) {
    element.hidden = (troubleOnly && "fine" in element.dataset) || !words.every((word) => text.includes(word));
  }
  for (const group of document.querySelectorAll("[data-group]")) {
    group.hidden = !group.querySelector("[data-nodes]:not([hidden])");
  }
  for (const rest of document.querySelectorAll("details.rest")) {
    rest.open = words.length > 0 && rest.querySelectorAll("[data-nodes]:not([hidden])").length <= 100;
  }
  document.getElementById("nothing").hidden = items.some(({ element }) => !element.hidden);
}

form.hidden = false;
form.addEventListener("input", applyFilter);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => {
  const name = event.target.closest(".tile")?.dataset.nodes;
  if (name) {
    form.elements.words.value = form.elements.words.value === name ? "" : name;
    applyFilter();
  }
});
addEventListener("beforeprint", () => document.querySelectorAll("details.printed").forEach((it) => (it.open = true)));
