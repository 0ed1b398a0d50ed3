// Choices that belong to this browser. Storage can be forbidden; they then last for the page.
const remembered = new Map();

export function recall(name) {
  try {
    return remembered.get(name) ?? localStorage.getItem(`tiebreak.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  remembered.set(name, value);
  try {
    localStorage.setItem(`tiebreak.${name}`, value);
  } catch {
    // The map above still holds it.
  }
}
