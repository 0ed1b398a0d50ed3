// A board on which responses are ordered by dragging or by keys. The radio buttons of each response hold the answer.
import { enableDragging } from "./dragging.js";

// A response with less than this in sight is scrolled to when its turn comes.
const READABLE_PX = 160;

const all = (selector) => [...document.querySelectorAll(selector)];
const letters = () => all(".response .letter").map((letter) => letter.textContent);
const chips = () => letters().map((letter) => document.querySelector(`.chip[data-letter=${letter}]`));
// 0 is not ranked yet.
const ranks = () => all(".ranks").map((group) => Number(group.querySelector(":checked")?.value ?? 0));
const announce = (news) => (document.querySelector("#live").textContent = news);
// The response that the keys rank, as an index in the order shown.
let current = 0;

function draw() {
  const [given, focused] = [ranks(), document.activeElement];
  chips().forEach((chip, index) => {
    document.querySelector(given[index] ? `.slot[data-rank="${given[index]}"]` : ".tray").append(chip);
    chip.ariaLabel = `${chip.dataset.letter}, ${standing(index)}`;
    chip.ariaCurrent = index === current ? "true" : null;
  });
  if (focused.matches(".chip")) focused.focus({ preventScroll: true });
  all(".response").forEach((response, index) => response.classList.toggle("current", index === current));
  // One key edits the best response, or while none is ranked the current one.
  const best = given.some(Boolean) ? given.indexOf(Math.min(...given.filter(Boolean))) : current;
  for (const summary of all(".rewrite summary")) {
    if (all(".response")[best].contains(summary)) summary.dataset.key = "i";
    else delete summary.dataset.key;
  }
}

function standing(index) {
  const given = ranks();
  const tied = letters().filter((_, other) => other !== index && given[other] === given[index]);
  return given[index] ? `rank ${given[index]}${tied.length ? `, tied with ${tied.join(" and ")}` : ""}` : "not ranked";
}

function order() {
  const given = ranks();
  const tiers = all(".slot").map((_, slot) => letters().filter((_, index) => given[index] === slot + 1).join(" and "));
  return tiers.filter(Boolean).join(", then ");
}

// A rank such as 2.5 goes between two others, which move as little as they must to make room.
function place(index, rank) {
  const wanted = ranks().with(index, rank);
  const tiers = [...new Set(wanted.filter(Boolean))].sort((a, b) => a - b);
  const slots = [];
  tiers.forEach((tier, n) => {
    const [earliest, latest] = [(slots[n - 1] ?? 0) + 1, wanted.length - (tiers.length - 1 - n)];
    slots[n] = Math.min(Math.max(Math.floor(tier), earliest), latest);
  });
  all(".ranks").forEach((group, n) => {
    const radio = group.querySelector(`[value="${slots[tiers.indexOf(wanted[n])]}"]`);
    if (!radio) return;
    radio.checked = true;
    radio.dispatchEvent(new Event("input", { bubbles: true }));
  });
  current = index;
  draw();
  return `${letters()[index]}: ${standing(index)}. The order is ${order()}.`;
}

// One step joins the next rank as a tie, and another passes it.
function move(step) {
  const given = ranks();
  const rank = given[current];
  if (!rank) return place(current, step < 0 ? 1 : given.length);
  const isTied = given.filter((other) => other === rank).length > 1;
  return place(current, isTied ? rank + step / 2 : Math.min(Math.max(rank + step, 1), given.length));
}

function turnTo(index) {
  current = index;
  draw();
  const response = all(".response")[index];
  const { top } = response.getBoundingClientRect();
  const floor = Math.min(document.querySelector(".controls").getBoundingClientRect().top, innerHeight);
  if (top < 0 || top > floor - READABLE_PX) response.scrollIntoView();
  return `${letters()[index]}, ${standing(index)}.`;
}

function rankAndGoOn(rank) {
  const news = place(current, rank);
  const next = [ranks().indexOf(0, current), ranks().indexOf(0)].find((index) => index >= 0);
  return next === undefined ? `${news} All are ranked.` : `${news} Next: ${turnTo(next)}`;
}

document.addEventListener("tiebreak:shown", () => {
  if (!document.querySelector(".board")) return;
  current = Math.max(ranks().indexOf(0), 0);
  draw();
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest(".board button");
  if (!button) return;
  const { letter, step, move: direction } = button.dataset;
  if (letter) announce(turnTo(letters().indexOf(letter)));
  else if (step) announce(turnTo((current + Number(step) + letters().length) % letters().length));
  else if (direction) announce(move(Number(direction)));
  else announce(rankAndGoOn(Number(button.parentElement.dataset.rank)));
});

document.addEventListener("change", ({ target }) => {
  const index = all(".ranks").indexOf(target.closest(".ranks"));
  if (index >= 0) announce(place(index, Number(target.value)));
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (!step || event.altKey || !event.target.matches(".chip")) return;
  event.preventDefault();
  current = letters().indexOf(event.target.dataset.letter);
  announce(move(step));
});

enableDragging((letter, rank) => announce(place(letters().indexOf(letter), rank)));
