// A key clicks the element whose data-key names it, so keys and pointers share one path.
const TYPING = "textarea, select, input:not([type=radio], [type=checkbox])";
let held = null;

function keyOf(event) {
  const key = event.key.toLowerCase();
  if (/^[a-z0-9?]$/.test(key)) return key;
  // On AZERTY, Cyrillic or Arabic layouts, go by the key's position.
  return event.shiftKey ? null : /^(?:Digit|Key)(\w)$/.exec(event.code)?.[1].toLowerCase();
}

export function pressShortcut(event) {
  if (event.isComposing) return;
  if (event.target.matches(TYPING)) {
    if (event.key === "Escape") event.target.form?.querySelector(".scale, .board")?.focus();
    if (event.repeat && event.code === held) event.preventDefault();
    else held = null;
    return;
  }
  // A held Enter would otherwise click a focused button again and again.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = keyOf(event);
  if (!key || !document.documentElement.classList.contains("keys")) return;
  // A number pressed twice was meant for the task before, not for this one's first question.
  if (/\d/.test(key) && document.documentElement.hasAttribute("data-busy")) return;

  // An open panel takes the keys: only its own, and the one that closes it, work.
  const panel = document.querySelector(":popover-open, dialog[open]");
  const target = [...document.querySelectorAll(`[data-key="${key}"]`)].find(
    (element) => element.closest("[popover], dialog") === panel || (panel && element.popoverTargetElement === panel),
  );
  if (!target) return;
  event.preventDefault();
  held = event.code; // If this moves focus to the reason box, its repeats must not type there.
  // Clicking a radio's label would focus it, and the arrow keys would stop scrolling the page.
  (target.control?.type === "radio" ? target.control : target).click();
}
