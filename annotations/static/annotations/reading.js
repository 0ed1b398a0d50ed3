// Helps with long texts: the earlier messages, and the switch between responses where they are stacked.
const links = () => [...document.querySelectorAll(".side-switch a")];
const responseOf = (link) => document.querySelector(link.hash);

// For each link of the switch, how far from the top of the window its response was when last read.
const places = new WeakMap();
// Where the switch last left the page. A short response cannot reach the top, yet it is the one chosen.
let landed = null;

export function beginReading() {
  landed = null;
  fitHistory();
  trackSide();
}

// Offers to unfold the earlier messages only if some are out of sight.
export function fitHistory() {
  const history = document.querySelector(".history");
  if (!history || document.querySelector("#unfold").checked) return;
  const cut = history.scrollHeight > history.clientHeight;
  history.classList.toggle("cut", cut);
  document.querySelector(".unfold").hidden = !cut;
}

export function trackSide() {
  const [first, second] = links();
  if (!first || scrollY === landed) return;
  landed = null;
  const atEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 1;
  const link = atEnd || responseOf(second).getBoundingClientRect().top < innerHeight / 3 ? second : first;
  choose(link);
  places.set(link, responseOf(link).getBoundingClientRect().top);
}

export function switchSide(event) {
  event.preventDefault();
  const link = event.target.closest("a");
  const start = link.parentElement.offsetHeight;
  // A response that was only glimpsed lower down opens at its start.
  const place = Math.min(places.get(link) ?? start, start);
  scrollBy(0, responseOf(link).getBoundingClientRect().top - place);
  landed = scrollY;
  choose(link);
}

function choose(chosen) {
  for (const link of links()) link.ariaCurrent = link === chosen ? "true" : null;
}
