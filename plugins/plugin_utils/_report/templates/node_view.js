// Draws the node that the URL names, as in report.html#node=gpu07. Text from nodes is only ever added as text.
const nodeView = document.getElementById("node");
const clusterView = document.getElementById("cluster");
const clusterTitle = document.title;
let nodeData, openedFrom;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function drawRow(node, columns, row) {
  const [tone, ...cells] = nodeData.rows[row].map((position) => nodeData.texts[position]);
  const fine = ["pass", "not_applicable"].includes(tone) ? { "data-fine": "" } : {};
  const drawn = cells.map((text, at) =>
    at === 0 && tone
      ? element("td", {}, element("span", { class: `badge ${tone}` }, text))
      : element("td", at && text ? { "data-label": columns[at] } : {}, text),
  );
  return element("tr", { "data-nodes": node.name, ...fine }, ...drawn);
}

function drawNode(node) {
  const badge = element("span", { class: `badge ${node.status}` }, node.heading);
  const archive = node.archive ? [element("p", {}, element("a", { class: "archive", href: node.archive }, "Evidence archive"))] : [];
  const tables = nodeData.tables.flatMap(([title, columns], at) => {
    const head = element("thead", {}, element("tr", {}, ...columns.map((name) => element("th", {}, name))));
    const body = element("tbody", {}, ...node.tables[at].map((row) => drawRow(node, columns, row)));
    const table = element("table", { class: columns[0] === "Result" ? "list results" : "list" }, head, body);
    return node.tables[at].length ? [element("div", { "data-group": "" }, element("h3", {}, title), table)] : [];
  });
  return [element("h2", { tabindex: -1 }, `${node.name} `, badge), element("p", {}, node.about), ...archive, ...tables];
}

function showView() {
  const name = new URLSearchParams(location.hash.slice(1)).get("node");
  const wasOpen = !nodeView.hidden;
  nodeView.hidden = name === null;
  clusterView.hidden = name !== null;
  document.title = name === null ? clusterTitle : `${name} in ${clusterTitle}`;
  if (name !== null) {
    nodeData ??= JSON.parse(document.getElementById("node-data").textContent);
    const node = nodeData.nodes.find((it) => it.name === name);
    const content = node ? drawNode(node) : [element("h2", { tabindex: -1 }, `This report has no node named ${name}.`)];
    if (!wasOpen) openedFrom = { link: document.activeElement, words: form.elements.words.value, trouble: form.elements.trouble.checked };
    nodeView.replaceChildren(element("p", { class: "back" }, element("a", { href: "#" }, "\u2190 All nodes")), ...content);
    form.reset();
    applyFilter();
    scrollTo(0, 0);
    nodeView.querySelector("h2").focus({ preventScroll: true });
  } else if (wasOpen) {
    const section = document.getElementById(location.hash.slice(1));
    form.elements.words.value = section ? "" : openedFrom.words;
    form.elements.trouble.checked = !section && openedFrom.trouble;
    applyFilter();
    section ? section.scrollIntoView() : openedFrom.link.focus();
  }
}

addEventListener("hashchange", showView);
showView();
