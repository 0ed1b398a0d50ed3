// Marks the words that differ between similar responses, and leaves their formatting as it is.
import { sharedWords, wordsOf } from "./words.js";

// With a smaller share of the shorter response's words in common, nearly everything would be marked.
const SIMILAR = 0.3;
// The page's own words are no part of a response.
const CAPTIONS = ".remark, .step-caption";

// Returns what it has done, in words.
export function markDifferences() {
  const note = document.querySelector(".marks-note");
  if (!note || note.textContent) return note?.textContent;
  const responses = [...document.querySelectorAll(".response")].map(read);
  const matches = responses.map(() => null);
  let tooLong = false;
  responses.forEach((one, i) => {
    responses.slice(0, i).forEach((other, j) => {
      const pairs = sharedWords(one.words, other.words);
      tooLong ||= !pairs;
      if (!pairs?.length || pairs.length < SIMILAR * Math.min(one.words.length, other.words.length)) return;
      const likeness = pairs.length / (one.words.length + other.words.length);
      for (const [own, partner, side] of [[i, other, 0], [j, one, 1]]) {
        if (likeness > (matches[own]?.likeness ?? 0)) matches[own] = { likeness, partner, shared: pairs.map((pair) => pair[side]) };
      }
    });
  });
  responses.forEach((one, i) => matches[i] && mark(one.words, new Set(matches[i].shared)));
  note.textContent = explain(responses, matches, tooLong);
  return note.textContent;
}

function explain(responses, matches, tooLong) {
  if (!matches.some(Boolean)) return `These responses are too ${tooLong ? "long" : "different"} to mark.`;
  if (!document.querySelector(".formatted mark")) return "No words differ between similar responses.";
  if (responses.length === 2) return "Marked words differ from the other response.";
  const against = matches.flatMap((match, i) => (match ? `${responses[i].letter} against ${match.partner.letter}` : []));
  return `Marked: ${against.join(", ")}.`;
}

function read(response) {
  const walker = document.createTreeWalker(response.querySelector(".formatted"), NodeFilter.SHOW_TEXT);
  const words = [];
  for (let node; (node = walker.nextNode()); ) {
    if (!node.parentElement.closest(CAPTIONS)) for (const word of wordsOf(node.data)) words.push({ ...word, node });
  }
  return { words, letter: response.querySelector(".letter").textContent };
}

// From the last word to the first, because a mark splits its text node and would move the words after it.
function mark(words, shared) {
  for (let last = words.length - 1; last >= 0; last--) {
    if (shared.has(last)) continue;
    const { node, end } = words[last];
    while (last && !shared.has(last - 1) && words[last - 1].node === node) last--;
    const range = new Range();
    range.setStart(node, words[last].start);
    range.setEnd(node, end);
    range.surroundContents(document.createElement("mark"));
  }
}
