// Opens a picture over the page, to be zoomed by click, touch or keys. Without this, its link opens it alone.
const STEP = 1.5;
const CLICK_ZOOM = 2.5;
const MOST_ZOOM = 16;
const KEYS = { "+": "in", "=": "in", "-": "out", n: "next", p: "previous" };

const find = (selector) => document.querySelector(`#zoom ${selector}`);
const pictures = () => [...document.querySelectorAll("a.picture")];
let index = 0;
// 1 fits the window.
let zoom = 1;
let spread = null;

// The part of the picture under the point stays there. By default that is the middle of the window.
function zoomTo(wanted, { x = innerWidth / 2, y = innerHeight / 2 } = {}) {
  const [stage, image] = [find(".stage"), find("img")];
  const before = image.getBoundingClientRect();
  const fitted = Math.min(stage.offsetWidth, (stage.offsetHeight * image.naturalWidth) / image.naturalHeight);
  zoom = Math.min(Math.max(wanted, 1), MOST_ZOOM);
  image.style.width = `${Math.floor(fitted * zoom)}px`;
  stage.classList.toggle("zoomed", zoom > 1);
  const after = image.getBoundingClientRect();
  stage.scrollBy(
    after.x + ((x - before.x) * after.width) / before.width - x,
    after.y + ((y - before.y) * after.height) / before.height - y,
  );
  find("output").textContent = `${Math.round(zoom * 100)}%`;
}

// The zoom is kept from one picture to the next, so that the same detail can be compared.
function show(wanted) {
  index = (wanted + pictures().length) % pictures().length;
  const link = pictures()[index];
  const title = `${link.closest("section").ariaLabel}: picture ${index + 1} of ${pictures().length}`;
  find("h2").textContent = title;
  Object.assign(find("img"), { src: link.href, alt: title, onload: () => zoomTo(zoom) });
}

function open(wanted) {
  zoom = 1;
  find(".browse").hidden = pictures().length < 2;
  document.querySelector("#zoom").showModal();
  show(wanted);
}

const ACTIONS = {
  open: () => open(Math.max(pictures().findIndex(isInView), 0)),
  close: () => document.querySelector("#zoom").close(),
  in: () => zoomTo(zoom * STEP),
  out: () => zoomTo(zoom / STEP),
  next: () => show(index + 1),
  previous: () => show(index - 1),
};

function isInView(link) {
  const { top, bottom } = link.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a.picture");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    open(pictures().indexOf(link));
  }
  if (event.target.matches("#zoom img")) zoomTo(zoom > 1 ? 1 : CLICK_ZOOM, event);
  ACTIONS[event.target.closest("[data-zoom]")?.dataset.zoom]?.();
});

document.addEventListener("keydown", (event) => {
  if (!document.querySelector("#zoom[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  ACTIONS[KEYS[event.key.toLowerCase()]]?.();
});

// Two fingers zoom. One scrolls, as the arrow keys do.
document.addEventListener("touchstart", () => (spread = null));
document.addEventListener("touchmove", ({ target, touches: [one, other] }) => {
  if (!other || !target.closest("#zoom")) return;
  const now = Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
  if (spread) zoomTo((zoom * now) / spread, { x: (one.clientX + other.clientX) / 2, y: (one.clientY + other.clientY) / 2 });
  spread = now;
});

addEventListener("resize", () => document.querySelector("#zoom[open]") && zoomTo(zoom));
