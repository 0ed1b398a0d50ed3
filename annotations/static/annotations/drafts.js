// What has been entered for a comparison and not yet saved, so that revising another or reloading loses nothing.
// Drafts belong to this tab. Storage can be forbidden; they then last for the page.
const FIELDS = "form[data-swap] :is(textarea, input:not([type=hidden])), [form=ballot]";
const STORE = "tiebreak.drafts";
const drafts = read();

// Ranks and edits hold only for the texts that were shown.
const task = () => ["assignment", "shown"].map((name) => document.querySelector(`input[name=${name}]`)?.value).join("/");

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
  // Only what was touched, with the rest of its radio group: responses that may be edited can be long.
  const draft = (drafts[task()] ??= {});
  for (const field of target.form.elements) if (field.name === target.name) draft[field.id] = field[valueOf(field)];
  write();
}

export function restoreDraft() {
  for (const [id, value] of Object.entries(drafts[task()] ?? {})) {
    const field = document.getElementById(id);
    if (field) field[valueOf(field)] = value;
  }
}

export function dropDraft() {
  delete drafts[task()];
  write();
}

function valueOf(field) {
  return field.type === "radio" ? "checked" : "value";
}
