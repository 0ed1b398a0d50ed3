// Finds the words that two texts share, by the rules of annotations/rendering/diff.py.
const MAX_WORDS = 10_000;
// Chinese and Japanese have no spaces, so each character is a word, as is each punctuation mark.
const WORD = /[[\p{L}\p{M}\p{N}_]--[\u3040-\u30ff\u3400-\u9fff]]+|\S/gv;

export function wordsOf(text) {
  return Array.from(text.matchAll(WORD), ({ 0: word, index }) => ({ word, start: index, end: index + word.length }));
}

// Returns the index pairs of the shared words, or null if there are too many to compare.
export function sharedWords(left, right) {
  if (Math.max(left.length, right.length) > MAX_WORDS) return null;
  const texts = [left, right].map((words) => words.map(({ word }) => word));
  const pairs = joinRuns(commonSubsequence(...texts), ...texts);
  const padded = [[-1, -1], ...pairs, [left.length, right.length]];
  const gap = (first, second) => Math.max(second[0] - first[0], second[1] - first[1]) - 1;
  // A lone shared "the" or comma amid long changes matches by chance, and only breaks up the marks.
  return pairs.filter((pair, n) => Math.min(gap(padded[n], pair), gap(pair, padded[n + 2])) < 3);
}

// Hyyrö's bit-parallel method. Bit i of a row is clear where left[i] lengthens the subsequence.
export function commonSubsequence(left, right) {
  // Setting a shared start aside keeps typing quick.
  let start = 0;
  while (start < left.length && left[start] === right[start]) start++;
  [left, right] = [left.slice(start), right.slice(start)];
  const places = new Map();
  left.forEach((word, i) => places.set(word, (places.get(word) ?? 0n) | (1n << BigInt(i))));
  const rows = [(1n << BigInt(left.length)) - 1n];
  for (const word of right) {
    const row = rows.at(-1);
    const matches = row & (places.get(word) ?? 0n);
    rows.push(((row + matches) | (row - matches)) & rows[0]);
  }
  const pairs = [];
  for (let [i, j] = [left.length - 1, right.length - 1]; i >= 0 && j >= 0; ) {
    if (left[i] === right[j]) pairs.push([start + i--, start + j--]);
    else if ((rows[j + 1] >> BigInt(i)) & 1n) i--;
    else j--;
  }
  return [...Array.from({ length: start }, (_, i) => [i, i]), ...pairs.reverse()];
}

// Of two copies of a word, the one that continues a shared passage is the shared one.
function joinRuns(pairs, left, right) {
  let [i, j] = [-1, -1];
  return pairs.map((pair) => ([i, j] = left[i + 1] === right[j + 1] && left[i + 1] === left[pair[0]] ? [i + 1, j + 1] : pair));
}
