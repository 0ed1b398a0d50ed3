// What has been entered for a comparison and not yet saved, so that revising another or reloading loses nothing.
// Drafts belong to this tab. Storage can be forbidden; they then last for the page.
const FIELDS = "form[data-swap] :is(textarea, input:not([type=hidden]))";
const STORE = "tiebreak.drafts";
const drafts = read();

const assignment = () => document.querySelector("input[name=assignment]")?.value;

function read() {
  try {
    return JSON.parse(sessionStorage.getItem(STORE)) ?? {};
  } catch {
    return {};
  }
}

function write() {
  try {
    sessionStorage.setItem(STORE, JSON.stringify(drafts));
  } catch {
    // The object above still holds them.
  }
}

export function keepDraft({ target }) {
  if (!target.matches(FIELDS)) return;
  const fields = [...document.querySelectorAll(FIELDS)];
  drafts[assignment()] = Object.fromEntries(fields.map((field) => [field.id, field[valueOf(field)]]));
  write();
}

export function restoreDraft() {
  for (const [id, value] of Object.entries(drafts[assignment()] ?? {})) {
    const field = document.getElementById(id);
    if (field) field[valueOf(field)] = value;
  }
}

export function dropDraft() {
  delete drafts[assignment()];
  write();
}

function valueOf(field) {
  return field.type === "radio" ? "checked" : "value";
}
