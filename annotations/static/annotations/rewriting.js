// Shows the changes to a response while it is edited, as `rewrite_changes` does for the curator.
import { sharedWords, wordsOf } from "./words.js";

// A text box turns every line end into "\n", which is no edit.
const tidy = (text) => text.replace(/\r\n?/g, "\n").trim();
const originalOf = (editor) => tidy(editor.dataset.original);
// An empty box is no rewrite.
const rewriteOf = (editor) => tidy(editor.querySelector("textarea").value) || originalOf(editor);
const editors = () => [...document.querySelectorAll(".rewrite")];
let frame;

function replacement(old, added) {
  if (old === added) return [old];
  // A space that both start or end with stays outside the marks.
  const before = /^\s/.test(old) && old[0] === added[0] ? old[0] : "";
  [old, added] = [old.slice(before.length), added.slice(before.length)];
  const after = /\s$/.test(old) && old.at(-1) === added.at(-1) ? old.at(-1) : "";
  const marks = Object.entries({ del: old, ins: added }).map(([tag, text]) =>
    Object.assign(document.createElement(tag), { textContent: text.slice(0, text.length - after.length) }),
  );
  return [before, ...marks.filter((mark) => mark.textContent), after];
}

function changes(original, rewrite) {
  const [old, added] = [wordsOf(original), wordsOf(rewrite)];
  const pieces = [];
  let [from, to] = [0, 0];
  for (const [i, j] of sharedWords(old, added) ?? []) {
    pieces.push(...replacement(original.slice(from, old[i].start), rewrite.slice(to, added[j].start)), old[i].word);
    [from, to] = [old[i].end, added[j].end];
  }
  return [...pieces, ...replacement(original.slice(from), rewrite.slice(to))];
}

function draw(editor) {
  const [original, rewrite] = [originalOf(editor), rewriteOf(editor)];
  const shown = editor.querySelector(".changes");
  editor.classList.toggle("edited", rewrite !== original);
  shown.replaceChildren(...(rewrite === original ? [] : changes(original, rewrite)));
  shown.normalize();
  // Keeps the changes near the caret in sight.
  const { selectionStart, textLength } = editor.querySelector("textarea");
  shown.scrollTop = (shown.scrollHeight * selectionStart) / textLength - shown.clientHeight / 2;
}

document.addEventListener("tiebreak:shown", () => {
  for (const editor of editors()) {
    editor.open ||= rewriteOf(editor) !== originalOf(editor);
    draw(editor);
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches(".rewrite textarea")) return;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => draw(target.closest(".rewrite")));
});

document.addEventListener("click", (event) => {
  const editor = event.target.closest(".rewrite");
  const box = editor?.querySelector("textarea");
  if (event.target.matches(".rewrite .undo")) {
    box.value = editor.dataset.original;
    box.dispatchEvent(new Event("input", { bubbles: true }));
    box.focus();
  }
  // The shortcut, whose click is not a trusted one, always leads into the box.
  if (event.target.closest(".rewrite summary") && (!editor.open || !event.isTrusted)) {
    event.preventDefault();
    editor.open = true;
    box.focus({ preventScroll: true });
    editor.closest(".response").scrollIntoView();
  }
});

// Eight long responses that nobody edited could make a request too large.
document.addEventListener("formdata", ({ formData }) => {
  for (const editor of editors()) {
    if (rewriteOf(editor) === originalOf(editor)) formData.delete(editor.querySelector("textarea").name);
  }
});
