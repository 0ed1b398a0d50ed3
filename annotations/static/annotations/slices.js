// Adds and removes the filters of admin/annotations/slices.html. A form that only asks for a page is sent at once.
for (const control of document.querySelectorAll("[data-slices]")) {
  const form = control.closest("form");
  const [field, add, chips] = ["[data-field]", "[data-add]", ".sl-chips"].map((one) => control.querySelector(one));

  const showValues = () => {
    for (const part of control.querySelectorAll("[data-of]")) {
      part.hidden = part.dataset.of !== field.value;
      part.querySelector("select, input").value = "";
    }
    add.hidden = !field.value;
  };

  // Returns whether a value had been chosen or typed.
  const addFilter = () => {
    const [list, text] = control.querySelectorAll("[data-of]:not([hidden]) :is(select, input)");
    const typed = text?.value.trim();
    const filter = typed ? `${field.value}=${typed}` : list?.value;
    if (!filter) return false;
    if (![...chips.querySelectorAll("input")].some((input) => input.value === filter)) {
      const chip = control.querySelector("template").content.cloneNode(true);
      const [name, value] = chip.querySelectorAll("bdi");
      name.textContent = field.value;
      value.textContent = typed || list.selectedOptions[0].text;
      chip.querySelector("input").value = filter;
      chip.querySelector("button").setAttribute("aria-label", `Remove the filter ${filter}`);
      chips.append(chip);
    }
    field.value = "";
    showValues();
    return true;
  };

  const changed = () => (form.method === "get" ? form.requestSubmit() : field.focus());

  field.addEventListener("change", showValues);
  add.addEventListener("click", () => {
    if (addFilter()) changed();
    else control.querySelector("[data-of]:not([hidden]) select").focus();
  });
  chips.addEventListener("click", (event) => {
    if (!event.target.matches("[data-remove]")) return;
    event.target.closest("li").remove();
    changed();
  });
  // A value that was chosen counts, even if "Add filter" was not pressed.
  form.addEventListener("submit", addFilter);
}
