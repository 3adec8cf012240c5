// A thousand small tiles are one stop of the Tab key, and the arrow keys move among them.
const smallTiles = document.querySelector(".tiles.small");

function stopAt(tile) {
  smallTiles.querySelectorAll(".tile:not([tabindex='-1'])").forEach((it) => (it.tabIndex = -1));
  if (tile) tile.tabIndex = 0;
}

function moveAmongTiles(event) {
  const tiles = Array.from(smallTiles.querySelectorAll(".tile:not(.filtered)"));
  const inRow = tiles.filter((it) => it.offsetTop === tiles[0].offsetTop).length;
  const step = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: inRow, ArrowUp: -inRow }[event.key];
  const next = step && tiles[tiles.indexOf(event.target) + step];
  if (next) {
    event.preventDefault();
    stopAt(next);
    next.focus();
  }
}

if (smallTiles) {
  const stopAtFirst = () => stopAt(smallTiles.querySelector(".tile:not(.filtered)"));
  smallTiles.addEventListener("keydown", moveAmongTiles);
  form.addEventListener("input", stopAtFirst);
  stopAtFirst();
}
