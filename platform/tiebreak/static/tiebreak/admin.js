// The second half of a double click can land on the next page, whose button is in the same place. The server would
// take that for a new form.
addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("button, input")?.type === "submit") event.preventDefault();
  },
  true,
);
