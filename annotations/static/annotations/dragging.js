// Drags a response's letter to a rank on the board, by mouse, pen or touch.
const HANDLES = ".chip, .response:has(.ranks) .letter";
// A shorter move is a click.
const SLACK_PX = 6;
// A drop this near the board still lands on it.
const REACH_PX = 28;
// The share of a taken rank, at either side, where a drop goes beside it and not into a tie.
const EDGE = 0.27;
const SHIFTS = { before: -0.5, on: 0, after: 0.5 };

function targetAt(letter, { clientX: x, clientY: y }) {
  const slots = [...document.querySelectorAll(".slot")];
  const slot = slots.find((one) => x <= one.getBoundingClientRect().right) ?? slots.at(-1);
  const { left, width, top, bottom } = slot.getBoundingClientRect();
  if (y < top - REACH_PX || y > bottom + REACH_PX) return null;
  const others = [...slot.querySelectorAll(".chip")].map((chip) => chip.dataset.letter).filter((one) => one !== letter);
  if (!others.length) return { slot, where: "on", words: `rank ${slot.dataset.rank}` };
  const across = (x - left) / width;
  const where = across < EDGE ? "before" : across > 1 - EDGE ? "after" : "on";
  return { slot, where, words: `${where === "on" ? "ties with" : where} ${others.join(", ")}` };
}

// `drop` gets the letter and its new rank, which is a half where it goes between two.
export function enableDragging(drop) {
  document.addEventListener("pointerdown", (start) => {
    const handle = start.target.closest(HANDLES);
    if (!handle || !start.isPrimary || start.button) return;
    const letter = handle.dataset.letter ?? handle.textContent;
    const ghost = Object.assign(document.createElement("div"), { className: `ghost side-${letter.toLowerCase()}`, ariaHidden: "true" });
    const dragging = new AbortController();
    const listen = (name, listener) => document.addEventListener(name, listener, { signal: dragging.signal });
    const unmark = () => document.querySelector("[data-drop]")?.removeAttribute("data-drop");
    const end = () => {
      dragging.abort();
      ghost.remove();
      unmark();
    };
    listen("pointermove", (event) => {
      if (!event.isPrimary) return;
      if (!ghost.isConnected && Math.hypot(event.x - start.x, event.y - start.y) < SLACK_PX) return;
      const target = targetAt(letter, event);
      unmark();
      target?.slot.setAttribute("data-drop", target.where);
      ghost.textContent = target ? `${letter} ${target.words}` : letter;
      document.body.append(ghost);
      ghost.style.left = `${Math.min(Math.max(event.x - ghost.offsetWidth / 2, 0), innerWidth - ghost.offsetWidth)}px`;
      ghost.style.top = `${event.y}px`;
    });
    listen("pointerup", (event) => {
      if (!event.isPrimary) return;
      const target = ghost.isConnected && targetAt(letter, event);
      end();
      if (target) drop(letter, Number(target.slot.dataset.rank) + SHIFTS[target.where]);
    });
    listen("pointercancel", end);
    listen("keydown", ({ key }) => key === "Escape" && end());
  });
}
