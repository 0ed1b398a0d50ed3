// The number keys answer one question after another, and the overall one last.
const questions = () => [...document.querySelectorAll(".criterion, .overall")];
const isOpen = (question) => question.matches(".criterion:not(:has(:checked))");
const textOf = (question) => question.querySelector(".question").textContent;

// A key clicks the first element that names it, and the criteria come before the vote's buttons.
function turnTo(current) {
  for (const question of questions()) {
    question.classList.toggle("current", question === current);
    for (const label of question.querySelectorAll("label")) {
      if (question === current) label.dataset.key = label.querySelector("kbd").textContent;
      else delete label.dataset.key;
    }
  }
  const open = questions().filter(isOpen);
  const link = document.querySelector(".overall a");
  link.hidden = !open.length;
  link.textContent = `Answer ${open.length} first`;
}

function moveTo(question, news = "") {
  turnTo(question);
  question.scrollIntoView({ block: "nearest" });
  document.querySelector("#live").textContent = `${news} ${textOf(question)}`;
}

// Returns the first unanswered criterion from this place on, or from the top, or else the overall question.
function nextOpen(place = 0) {
  return [...questions().slice(place), ...questions()].find(isOpen) ?? questions().at(-1);
}

document.addEventListener("tiebreak:shown", () => questions().length && turnTo(nextOpen()));

document.addEventListener("click", ({ target, isTrusted, detail }) => {
  // Not on "change": the same answer again must move on too. The arrow keys, which also click, stay in their question.
  if (target.matches(".criterion input") && (detail || !isTrusted)) {
    const place = questions().indexOf(target.closest(".criterion"));
    moveTo(nextOpen(place), `${target.labels[0].querySelector("span").textContent}. Next:`);
  }
  if (target.matches(".criteria [data-step]")) {
    const place = questions().findIndex((question) => question.matches(".current"));
    moveTo(questions()[place + Number(target.dataset.step)] ?? questions()[place]);
  }
});

document.addEventListener("focusin", ({ target }) => {
  if (target.matches(".criterion input")) turnTo(target.closest(".criterion"));
  if (target.closest(".scale") && questions().length) turnTo(nextOpen());
});
